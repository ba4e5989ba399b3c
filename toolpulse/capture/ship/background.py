"""Ships from a thread, at no risk to the process around it."""

import contextlib
import logging
import os
import queue
import random
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final, Protocol

from toolpulse.capture.ship.shipper import Shipper
from toolpulse.capture.ship.target import Target
from toolpulse.errors import ToolPulseError
from toolpulse.spool.writer import FLUSH_TIMEOUT_SECONDS, SpoolWriter

PAUSE_SECONDS: Final = 1.0
LONGEST_PAUSE_SECONDS: Final = 15.0
_JITTER: Final = (0.75, 1.25)  # so that senders don't all return at the same moment
_LIMIT_VARIABLES: Final = {
    "max_bytes": ("TOOLPULSE_SPOOL__MAX_MEGABYTES", 1024**2),
    "max_age_seconds": ("TOOLPULSE_SPOOL__MAX_AGE_HOURS", 3600),
}

log = logging.getLogger(__name__)


class _Addressed(Protocol):
    @property
    def url(self) -> str: ...


class Ships(Protocol):
    """A `Shipper`, or a fleet's sender."""

    @property
    def target(self) -> _Addressed: ...

    def ship(self) -> None: ...


class Shipping:
    def __init__(self, shipper: Ships) -> None:
        self.problem: str | None = None  # why the last round failed
        self._shipper = shipper
        self._requests: queue.SimpleQueue[threading.Event | None] = queue.SimpleQueue()
        self._overdue: threading.Event | None = None
        threading.Thread(target=self._run, name="toolpulse-ship", daemon=True).start()

    def ship_now(self, timeout: float) -> bool:
        """Whether a round that began after this call got everything through in time."""
        if self._overdue and not self._overdue.is_set():
            return False  # a silent monitor has had its time once already
        done = threading.Event()
        self._requests.put(done)
        if not done.wait(timeout):
            self._overdue = done
            return False
        return self.problem is None

    def stop(self) -> None:
        self._requests.put(None)

    def _run(self) -> None:
        jitter = random.SystemRandom()  # the shared generator may be seeded by the agent
        pause = 0.0
        while True:
            requests = []
            with contextlib.suppress(queue.Empty):
                requests.append(self._requests.get(timeout=pause * jitter.uniform(*_JITTER)))
            requests += [self._requests.get() for _ in range(self._requests.qsize())]
            if None in requests:
                return
            self._report(self._attempt())
            for done in filter(None, requests):
                done.set()
            pause = min(max(pause * 2 if self.problem else 0, PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)

    def _attempt(self) -> str | None:
        try:
            self._shipper.ship()
        except (ToolPulseError, OSError) as error:
            return str(error)
        except Exception as error:
            return f"a fault ({type(error).__name__})"  # its message may quote a body
        return None

    def _report(self, problem: str | None) -> None:
        earlier, self.problem = self.problem, problem
        url = self._shipper.target.url
        if problem and problem != earlier:
            log.warning("ToolPulse cannot ship to %s: %s. Calls wait in the spool.", url, problem)
        elif earlier and not problem:
            log.warning("ToolPulse is shipping to %s again.", url)


class ShippingWriter(SpoolWriter):
    """A writer that ships its folder too. A flush, as at exit, spends its remaining time on that."""

    _shipping: Shipping | None

    def __init__(self, data_dir: Path, target: Target, limits: Mapping[str, Any]) -> None:
        self._route = (data_dir, target, limits)
        super().__init__(data_dir / "spool", **limits)

    def flush(self, timeout: float = FLUSH_TIMEOUT_SECONDS) -> bool:
        deadline = time.monotonic() + timeout
        written = super().flush(timeout)
        if self._shipping:
            self._shipping.ship_now(max(deadline - time.monotonic(), 0))
        return written

    def close(self) -> None:
        shipping, self._shipping = self._shipping, None
        if shipping:
            shipping.stop()
        super().close()

    def _reset(self) -> None:
        super()._reset()
        self._shipping = None  # a fork has neither the thread nor a right to its connection

    def _start(self) -> None:
        super()._start()
        self._shipping = Shipping(Shipper(*self._route))


def shipping_writer(data_dir: Path, url: str) -> SpoolWriter:
    """Set up by the process's variables. With a mistake in them, it says so and only writes."""
    try:
        return ShippingWriter(data_dir, Target.from_variables(url, os.environ), _limits(os.environ))
    except ToolPulseError as error:
        log.warning("ToolPulse cannot ship: %s. Calls wait in the spool.", error)
        return SpoolWriter(data_dir / "spool")


def _limits(variables: Mapping[str, str]) -> dict[str, int]:
    limits = {}
    for field, (name, unit) in _LIMIT_VARIABLES.items():
        if value := variables.get(name):
            with contextlib.suppress(ValueError, OverflowError):
                limits[field] = int(float(value) * unit)
            if limits.get(field, 0) <= 0:
                raise ToolPulseError(f"{name} should be a number above 0")
    return limits
