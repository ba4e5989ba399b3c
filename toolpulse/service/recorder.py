"""The child that `--record` adds to `run` and `capture`."""

import os
import time
from pathlib import Path

from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.monitor.recording import follow_spool, open_log
from toolpulse.service.child import Control
from toolpulse.service.roles import BEHIND_TRAFFIC
from toolpulse.service.supervisor import Child
from toolpulse.spool import folder as spool_folder


def recorder(settings: Settings, file: Path) -> Child:
    """Call it before the others start, so that none deletes a record that the child has yet to read."""
    spool = settings.data_dir / "spool"
    try:
        open_log(file).close()
        spool_folder.make_private(spool)
        spool_folder.write_hold(spool, spool_folder.read_note(spool).cursors or {})
    except OSError as error:
        raise ToolPulseError(f"cannot record to {file}: {error.strerror}") from None
    return Child("recorder", _record, settings, file.absolute(), time.time())


def _record(control: Control, settings: Settings, file: Path, since: float) -> None:
    os.nice(BEHIND_TRAFFIC)
    follow_spool(settings, file, since, control.stop)
