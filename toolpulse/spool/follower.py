"""A second reader of the spool, which goes beside its monitor or its shipper and commits nothing."""

import contextlib
from pathlib import Path

from toolpulse.spool import folder as spool_folder
from toolpulse.spool.reader import SpoolReader


class Follower(SpoolReader):
    """It begins where the first reader is, unless it is taking up its own place again."""

    def __init__(self, folder: Path) -> None:
        note = spool_folder.read_note(folder)
        super().__init__(folder, spool_folder.read_hold(folder) or note.cursors or {}, note)

    def release(self, cursors: dict[str, int]) -> None:
        """Lets the first reader delete up to here."""
        with contextlib.suppress(OSError):
            spool_folder.write_hold(self._folder, cursors)

    def close(self) -> None:
        """Deletes what was kept only for this reader, since the first may have ended already."""
        spool_folder.drop_hold(self._folder)
        self._released = spool_folder.read_note(self._folder).cursors or {}
        self._delete_released()
