"""Where things lie in the data folder."""

import os
from pathlib import Path
from typing import Final

from toolpulse.errors import ToolPulseError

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
        self.turn_lock = self.root / "turn.lock"
        self.files_lock = self.root / "files.lock"
        self.fleet_marker = self.root / "fleet"

    @property
    def exists(self) -> bool:
        return self.state.exists()

    @property
    def is_view(self) -> bool:
        """Whether it only mirrors a fleet, whose partitions hold the real data."""
        return self.fleet_marker.exists()

    def refuse_view(self) -> None:
        if self.is_view:
            raise ToolPulseError(
                f"{self.root} only mirrors a fleet, and this needs a single machine's data folder. "
                "Choose another --data-dir, or give the fleet's --config. See docs/fleet.md."
            )


def sync(path: Path) -> None:
    """Makes a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
