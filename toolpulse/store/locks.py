"""Locks between processes. The kernel drops them when their holder dies, so none is ever stale."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from toolpulse.errors import ToolPulseError
from toolpulse.store.layout import Layout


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


@contextmanager
def files_lock(layout: Layout) -> Iterator[None]:
    """Held briefly by whoever adds, replaces or publishes files. Take it before any SQLite transaction."""
    with layout.files_lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
