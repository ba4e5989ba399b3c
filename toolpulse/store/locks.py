"""Locks between processes. The kernel drops them when their holder dies, so none is ever stale."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from toolpulse.errors import ToolPulseError
from toolpulse.store.layout import Layout

HANDOVER_SECONDS: Final = 20.0
POLL_SECONDS: Final = 0.1


@contextmanager
def writer_lock(layout: Layout, advice: str = "Stop it, or choose another --data-dir.") -> Iterator[None]:
    """Held for as long as a process is the folder's one writer."""
    with layout.writer_lock.open("a+", encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            holder = file.read().strip() or "another process"
            raise ToolPulseError(f"{layout.root} is being written by {holder}. {advice}") from None
        file.truncate(0)
        file.write(f"process {os.getpid()} on {socket.gethostname()}\n")
        file.flush()
        yield


def has_writer(layout: Layout) -> bool:
    try:
        with writer_lock(layout):
            return False
    except ToolPulseError:
        return True


@contextmanager
def turn_to_write(layout: Layout) -> Iterator[None]:
    """Asks a running monitor to give up the writer's lock, and to wait for as long as this is held."""
    with layout.turn_lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        deadline = time.monotonic() + HANDOVER_SECONDS
        while has_writer(layout) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        yield


def is_turn_wanted(layout: Layout) -> bool:
    try:
        with layout.turn_lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def files_lock(layout: Layout) -> Iterator[None]:
    """Held briefly by whoever adds, replaces or publishes files. Take it before any SQLite transaction."""
    with layout.files_lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
