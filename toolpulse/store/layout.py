"""Where things lie in the data folder."""

import os
from pathlib import Path
from typing import Final

OWNER_ONLY_FOLDER: Final = 0o700
OWNER_ONLY_FILE: Final = 0o600


class Layout:
    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir.expanduser().resolve()
        self.state = self.root / "state.sqlite"
        self.views = self.root / "toolpulse.duckdb"
        self.tables = self.root / "tables"
        self.published = self.root / "published"
        self.staging = self.root / "staging"
        self.damaged = self.root / "damaged"
        self.snapshots = self.root / "snapshots"
        self.writer_lock = self.root / "writer.lock"
        self.files_lock = self.root / "files.lock"

    @property
    def exists(self) -> bool:
        return self.state.exists()


def sync(path: Path) -> None:
    """Makes a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
