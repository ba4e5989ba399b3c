"""Sees a logged action through: by waiting for the running monitor, or else by standing in for it."""

import time
from contextlib import closing
from typing import Final

import msgspec

from toolpulse.alerts import queue
from toolpulse.alerts.dispatcher import Dispatcher
from toolpulse.config import Settings
from toolpulse.monitor import checkpoint
from toolpulse.monitor.monitor import open_monitor
from toolpulse.store import state
from toolpulse.store.layout import Layout
from toolpulse.store.locks import has_writer
from toolpulse.store.sqlite import actions, checkpoints

LONGEST_WAIT: Final = 10.0


class _Progress(msgspec.Struct):
    last_action: int = 0


def carry_out_actions(settings: Settings) -> bool:
    """True once the latest action has taken effect. False if a busy monitor has yet to get to it."""
    layout = Layout(settings.data_dir)
    if not (layout.is_view or has_writer(layout)):
        with open_monitor(settings, sends=False) as monitor:
            monitor.follow_actions()
            waiting = queue.newest_id(monitor.store.db)
            monitor.commit()
            if queue.newest_id(monitor.store.db) > waiting:
                Dispatcher(settings).flush(LONGEST_WAIT)
            queue.forget(monitor.store.db)
            monitor.store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the log may hold what was purged
        return True
    deadline = time.monotonic() + LONGEST_WAIT
    with closing(state.connect(settings.data_dir)) as db:
        wanted = actions.last_id(db)
        while time.monotonic() < deadline:
            saved = checkpoints.get(db, checkpoint.MONITOR, checkpoint.PIPELINE)
            if saved and checkpoint.decode(saved, _Progress).last_action >= wanted:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return True
            time.sleep(0.1)
    return False
