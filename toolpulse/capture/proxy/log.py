"""A worker's log, which neither leaks traffic nor stalls it when nobody reads standard error."""

import contextlib
import logging
import os
import queue
import sys
import threading
import time
import traceback

from toolpulse.redact import scrub_text

REPEAT_SECONDS = 60.0
_MAX_WAITING_LINES = 256
_MAX_MESSAGE_CHARACTERS = 400


class QuietLog(logging.Handler):
    """Prints each distinct warning once a minute, from a thread."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._lines: queue.Queue[str] = queue.Queue(_MAX_WAITING_LINES)
        self._recent: set[str] = set()
        self._forget_at = 0.0
        threading.Thread(target=self._print, name="toolpulse-log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() >= self._forget_at:
            self._recent.clear()
            self._forget_at = time.monotonic() + REPEAT_SECONDS
        line = _describe(record)
        if line not in self._recent and len(self._recent) < _MAX_WAITING_LINES:
            self._recent.add(line)
            with contextlib.suppress(queue.Full):
                self._lines.put_nowait(line)

    def _print(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                os.write(sys.stderr.fileno(), f"toolpulse: proxy: {self._lines.get()}\n".encode())


def _describe(record: logging.LogRecord) -> str:
    message = scrub_text(record.getMessage().partition("\n")[0])[:_MAX_MESSAGE_CHARACTERS]
    if record.exc_info and record.exc_info[0]:  # the exception's own text may quote a request
        places = [
            f" at {frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(record.exc_info[2])
        ]
        message += f" ({record.exc_info[0].__name__}{''.join(places[-1:])})"
    return "".join(character if character.isprintable() else "?" for character in message)
