"""The way to the spool for capture that runs inside, or beside, an agent. Standard library only."""

import os
from pathlib import Path
from typing import Final

from toolpulse.spool.writer import SpoolWriter

DATA_DIR_VARIABLE: Final = "TOOLPULSE_DATA_DIR"
SHIP_VARIABLE: Final = "TOOLPULSE_SHIP__URL"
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


def spool_writer(data_dir: str | os.PathLike[str] | None = None, ship_to: str | None = None) -> SpoolWriter:
    """This process's writer for a data folder. It is shared, so flush it but never close it.

    With `ship_to` or TOOLPULSE_SHIP__URL, it also ships the folder's spool to that monitor.
    """
    folder = find_data_dir(data_dir) / "spool"
    if folder not in _writers:
        # No lock, which a fork could leave held: the loser of a race is closed unused.
        writer = _new_writer(folder, ship_to or os.environ.get(SHIP_VARIABLE))
        if _writers.setdefault(folder, writer) is not writer:
            writer.close()
    return _writers[folder]


def _new_writer(folder: Path, ship_to: str | None) -> SpoolWriter:
    if not ship_to:
        return SpoolWriter(folder)
    from toolpulse.capture.ship.background import shipping_writer  # HTTP and TLS are slow to load

    return shipping_writer(folder.parent, ship_to)


def process_labels() -> dict[str, str]:
    """The agent, session, release and environment that the process's variables name."""
    return {label: value for label, name in LABEL_VARIABLES.items() if (value := os.environ.get(name))}
