"""Sends a copy of each record to a process that writes the call log of `--record`. Standard library only."""

import contextlib
import importlib
import os
import pickle
import queue
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Final

from toolpulse.spool.records import Record

# By name, since it lies above this package, and the client lacks it.
WRITER: Final = "toolpulse.monitor.recording"
MAX_QUEUED_BYTES: Final = 64 * 1024**2
BEHIND_TRAFFIC: Final = 5  # niceness


class Copier:
    """Make it before any thread, since it forks. It never keeps a caller waiting."""

    def __init__(
        self, file: Path, config: Path | None, not_inherited: Iterable[int], complain: Callable[[str], None]
    ) -> None:
        theirs, self._pipe = os.pipe()
        if os.fork() == 0:
            try:
                with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
                    for descriptor in (self._pipe, *not_inherited):  # or their other ends would stay open
                        os.dup2(nothing.fileno(), descriptor)
                os.nice(BEHIND_TRAFFIC)
                importlib.import_module(WRITER).follow_pipe(os.fdopen(theirs, "rb"), file, config)
            except ImportError:
                complain(f"{file} is not written: --record needs the whole product, and not just its client")
            except Exception as error:
                is_ours = type(error).__name__ == "ToolPulseError"  # any other might quote a body
                complain(f"{file} is not written: {error if is_ours else type(error).__name__}")
            finally:
                os._exit(0)
        os.close(theirs)
        self._file, self._complain = file, complain
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued_bytes = self._sent_bytes = self._lost = 0  # one thread writes each
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    def append(self, record: Record) -> None:
        data = pickle.dumps(record)
        if self._queued_bytes - self._sent_bytes + len(data) > MAX_QUEUED_BYTES:
            self._lost += 1
        else:
            self._queued_bytes += len(data)
            self._queue.put(data)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()
        if self._lost:
            self._complain(f"{self._file} lacks {self._lost} messages, which came faster than it was written")

    def _send(self) -> None:
        with contextlib.suppress(OSError), os.fdopen(self._pipe, "wb") as pipe:
            while (data := self._queue.get()) is not None:
                pipe.write(data)
                pipe.flush()
                self._sent_bytes += len(data)
