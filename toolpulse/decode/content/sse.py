"""Splits a `text/event-stream` into events, wherever its chunks are cut."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE_END = re.compile(rb"\r\n|\r|\n")
_BOM = b"\xef\xbb\xbf"


class Event(NamedTuple):
    """One event. If it was over the size limit, `skipped` says so and `data` is empty."""

    data: str
    name: str = "message"
    id: str | None = None
    time: float = 0.0  # when its last byte arrived
    skipped: str | None = None


class EventParser:
    """Holds at most `limit` bytes of an unfinished event."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._line = bytearray()
        self._line_begun = False
        self._data = bytearray()
        self._fields: dict[bytes, str] = {}
        self._after_cr = False
        self._oversized = False
        self._damaged = False

    @property
    def held(self) -> int:
        return len(self._line) + len(self._data)

    @property
    def mid_event(self) -> bool:
        return bool(self._line_begun or self._data or self._fields or self._oversized or self._damaged)

    def resync(self) -> None:
        """Bytes were lost: ignore everything up to the end of the current event."""
        self._damaged = True
        self._line.clear()
        self._data.clear()

    def feed(self, chunk: bytes, time: float) -> Iterator[Event]:
        if not chunk:
            return
        start = 1 if self._after_cr and chunk.startswith(b"\n") else 0
        self._after_cr = chunk.endswith(b"\r")
        for end in _LINE_END.finditer(chunk, start):
            self._extend(chunk[start : end.start()])
            start = end.end()
            if self._line_begun:
                self._end_line()
            elif event := self._end_event(time):
                yield event
        self._extend(chunk[start:])

    def _extend(self, piece: bytes) -> None:
        self._line_begun |= bool(piece)
        if self.held + len(piece) > self._limit:
            self._oversized = True
            self._line.clear()
            self._data.clear()
        if not (self._oversized or self._damaged):
            self._line += piece

    def _end_line(self) -> None:
        name, _, value = bytes(self._line).removeprefix(_BOM).partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value + b"\n"
        elif name in (b"event", b"id"):
            self._fields[name] = value[:1024].decode(errors="replace")
        self._line.clear()
        self._line_begun = False

    def _end_event(self, time: float) -> Event | None:
        event = None
        if (self._data or self._oversized) and not self._damaged:
            name, skipped = self._fields.get(b"event") or "message", "too_large" if self._oversized else None
            event = Event(
                self._data[:-1].decode(errors="replace"), name, self._fields.get(b"id"), time, skipped
            )
        self._data.clear()
        self._fields.clear()
        self._oversized = self._damaged = False
        return event
