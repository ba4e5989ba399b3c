"""The probes' scheduler as a child that exists only where there are probes."""

import contextlib
import threading
import time

from toolpulse.config import Settings
from toolpulse.probes.definitions.files import needs_scheduler
from toolpulse.service import roles
from toolpulse.service.supervisor import Child

LOOK_EVERY_SECONDS = 2.0


class ProbeChild(Child):
    def __init__(self, settings: Settings) -> None:
        super().__init__("probe scheduler", roles.probes, settings)
        self._needed = threading.Event()
        # A thread looks, so that a large or stuck folder never delays the restart of a proxy.
        if settings.probes.scheduled and not settings.fleet.servers:  # a fleet runs them under a lease
            threading.Thread(target=self._look_for_probes, args=(settings,), daemon=True).start()

    def keep_running(self) -> None:
        if self._needed.is_set():
            super().keep_running()

    def _look_for_probes(self, settings: Settings) -> None:
        while True:
            with contextlib.suppress(OSError):
                if needs_scheduler(settings):
                    return self._needed.set()
            time.sleep(LOOK_EVERY_SECONDS)
