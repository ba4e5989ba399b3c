"""Where this process's calls go."""

import os
import sys
from functools import cached_property
from typing import Final

from toolpulse.capture.local import find_data_dir, spool_writer
from toolpulse.capture.sdk.peer import ProxyFinder
from toolpulse.shield.book import BookWatch
from toolpulse.spool.writer import SpoolWriter

RECORD_VARIABLE: Final = "TOOLPULSE_RECORD"
_NO: Final = ("0", "false", "no", "off")


class Destination:
    def __init__(self, data_dir: str | os.PathLike[str] | None, record: bool | None, link: bool) -> None:
        self.data_dir = find_data_dir(data_dir)
        self.record = os.environ.get(RECORD_VARIABLE, "").lower() not in _NO if record is None else record
        self.link = link and self.record
        self.proxy = ProxyFinder(self.data_dir)
        self.shield = BookWatch(self.data_dir)

    @cached_property
    def writer(self) -> SpoolWriter:
        return spool_writer(self.data_dir)


_destination: Destination | None = None


def configure(
    *, data_dir: str | os.PathLike[str] | None = None, record: bool | None = None, link: bool = True
) -> None:
    """Replaces the defaults, which come from TOOLPULSE_DATA_DIR and TOOLPULSE_RECORD at the first call.

    With `record` off nothing is written, though hooks still run. With `link` off, no headers are added.
    """
    global _destination
    _destination = Destination(data_dir, record, link)


def destination() -> Destination:
    if _destination is None:
        configure()
    assert _destination
    return _destination


def may_be_terminated() -> bool:
    """Whether this is a child of `multiprocessing`. A pool kills its workers once it has their results."""
    process = sys.modules.get("multiprocessing.process")
    return process is not None and process.parent_process() is not None


def flush() -> bool:
    """Waits up to two seconds for recorded calls to reach the disk. A normal exit does this by itself."""
    return not destination().record or destination().writer.flush()
