"""What runs inside a supervised process, around its real work."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from toolpulse.errors import ToolPulseError

HURRY_SIGNAL = signal.SIGUSR1
SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, HURRY_SIGNAL}
ORPHAN_DRAIN_SECONDS = 2.0
ORPHAN_EXIT_SECONDS = 3.0


@dataclass
class Control:
    """A child's link to its supervisor. The pipe carries None for "ready", or an error's text."""

    pipe: Connection
    stop: threading.Event = field(default_factory=threading.Event)
    hurry: threading.Event = field(default_factory=threading.Event)

    def ready(self) -> None:
        self.pipe.send(None)


def set_on_signal(number: int, event: threading.Event) -> None:
    """Sets it from a thread, since the handler may interrupt code that holds the event's lock."""
    signal.signal(number, lambda *_: threading.Thread(target=event.set, daemon=True).start())


def main(work: Callable[..., None], arguments: tuple[Any, ...], pipe: Connection) -> None:
    control = Control(pipe)
    logging.basicConfig(format="toolpulse: %(processName)s: %(message)s")
    # A terminal signals the whole group, but the supervisor decides who stops when.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    set_on_signal(signal.SIGTERM, control.stop)
    set_on_signal(HURRY_SIGNAL, control.hurry)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    threading.Thread(target=_end_with_supervisor, args=(control,), daemon=True).start()
    try:
        work(control, *arguments)
    except ToolPulseError as error:
        pipe.send(str(error))
        sys.exit(1)


def _end_with_supervisor(control: Control) -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor
    supervisor.join()
    control.stop.set()
    time.sleep(ORPHAN_DRAIN_SECONDS)
    control.hurry.set()
    time.sleep(ORPHAN_EXIT_SECONDS)
    os._exit(1)
