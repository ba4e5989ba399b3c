"""Keeps children running from a thread, for a process that has no supervisor."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

from toolpulse.service.supervisor import EXIT_SECONDS, Child

_TEND_EVERY_SECONDS = 0.25


@contextlib.contextmanager
def supervised_in_thread(*children: Child) -> Iterator[None]:
    done = threading.Event()

    def keep_running() -> None:
        while not done.wait(_TEND_EVERY_SECONDS):
            for child in children:
                child.keep_running()

    thread = threading.Thread(target=keep_running, name="children", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        for child in children:
            child.signal(signal.SIGTERM)
        deadline = time.monotonic() + EXIT_SECONDS
        while any(child.alive for child in children) and time.monotonic() < deadline:
            time.sleep(_TEND_EVERY_SECONDS)
        for child in children:
            child.signal(signal.SIGKILL)
