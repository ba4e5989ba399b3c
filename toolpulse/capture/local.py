"""The way to the spool for capture that runs inside, or beside, an agent. Standard library only."""

import os
from pathlib import Path
from typing import Final

from toolpulse.spool.writer import SpoolWriter

DATA_DIR_VARIABLE: Final = "TOOLPULSE_DATA_DIR"
LABEL_VARIABLES: Final = {
    "agent": "TOOLPULSE_AGENT",
    "session": "TOOLPULSE_SESSION",
    "release": "TOOLPULSE_RELEASE",
    "environment": "TOOLPULSE_ENVIRONMENT",
}

_writers: dict[Path, SpoolWriter] = {}


def find_data_dir(given: str | os.PathLike[str] | None = None) -> Path:
    """The folder that was given, or that TOOLPULSE_DATA_DIR names, or ~/.toolpulse."""
    named = given or os.environ.get(DATA_DIR_VARIABLE) or "~/.toolpulse"
    return Path(os.path.expanduser(named)).absolute()  # noqa: PTH111 (Path's raises without a home)


def spool_writer(data_dir: str | os.PathLike[str] | None = None) -> SpoolWriter:
    """This process's writer for a data folder. It is shared, so flush it but never close it."""
    folder = find_data_dir(data_dir) / "spool"
    if folder not in _writers:
        # No lock, which a fork could leave held: the loser of a race is closed unused.
        writer = SpoolWriter(folder)
        if _writers.setdefault(folder, writer) is not writer:
            writer.close()
    return _writers[folder]


def process_labels() -> dict[str, str]:
    """The agent, session, release and environment that the process's variables name."""
    return {label: value for label, name in LABEL_VARIABLES.items() if (value := os.environ.get(name))}
