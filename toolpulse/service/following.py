"""The follower of transcripts, as a child that exists only where it has work."""

import contextlib
import sqlite3
import threading

from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.service import roles
from toolpulse.service.supervisor import Child
from toolpulse.store.layout import Layout
from toolpulse.store.sqlite import health
from toolpulse.store.state import connect


class FollowerChild(Child):
    def __init__(self, settings: Settings) -> None:
        super().__init__("transcript follower", roles.transcripts, settings)
        self._needed = settings.health.is_on
        if not self._needed:  # a thread looks, so that a busy or damaged database never delays the proxy
            threading.Thread(target=self._look_for_leftovers, args=(settings,), daemon=True).start()

    def keep_running(self) -> None:
        if self._needed:
            super().keep_running()

    def _look_for_leftovers(self, settings: Settings) -> None:
        """After the last folder is taken out of the settings, one more run ends its incidents."""
        with contextlib.suppress(ToolPulseError, sqlite3.Error, OSError):
            if Layout(settings.data_dir).exists:
                with contextlib.closing(connect(settings.data_dir)) as db:
                    self._needed = health.has_leftovers(db)
