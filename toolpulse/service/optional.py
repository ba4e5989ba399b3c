"""The children that exist only where they have work: the probes' scheduler and the transcripts' follower."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable

from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.probes.definitions.files import needs_scheduler
from toolpulse.service import roles
from toolpulse.service.supervisor import Child
from toolpulse.store.layout import Layout
from toolpulse.store.sqlite import health
from toolpulse.store.state import connect

LOOK_EVERY_SECONDS = 2.0


def optional_children(settings: Settings) -> list[Child]:
    return [
        _OptionalChild("probe scheduler", roles.probes, settings, _wait_for_probes),
        _OptionalChild("transcript follower", roles.transcripts, settings, _has_transcripts),
    ]


class _OptionalChild(Child):
    def __init__(
        self, name: str, work: Callable[..., None], settings: Settings, is_needed: Callable[[Settings], bool]
    ) -> None:
        super().__init__(name, work, settings)
        self._needed = False

        def ask() -> None:
            self._needed = is_needed(settings)

        # A thread asks, so that a stuck folder or a busy database never delays the restart of a proxy.
        threading.Thread(target=ask, daemon=True).start()

    def keep_running(self) -> None:
        if self._needed:
            super().keep_running()


def _wait_for_probes(settings: Settings) -> bool:
    while settings.probes.scheduled and not settings.fleet.servers:  # a fleet runs them under a lease
        with contextlib.suppress(OSError):
            if needs_scheduler(settings):
                return True
        time.sleep(LOOK_EVERY_SECONDS)
    return False


def _has_transcripts(settings: Settings) -> bool:
    """After the last folder is taken out of the settings, one more run ends its incidents."""
    with contextlib.suppress(ToolPulseError, sqlite3.Error, OSError):
        if not settings.health.is_on and Layout(settings.data_dir).exists:
            with contextlib.closing(connect(settings.data_dir)) as db:
                return health.has_leftovers(db)
    return settings.health.is_on
