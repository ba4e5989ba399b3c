"""Copies bytes between an MCP client and its server, and each line to the spool. Standard library only.

A record of kind `mcp_stdio` holds one line: the client's as its request, or the server's as its response.
Its meta has the labels, `server`, `connection`, a `number` that shows a lost record, and perhaps `skipped`
(only the line's two ends were kept), `closed` (which side ended the connection) or the shield's marks.
"""

import contextlib
import os
import select
import threading
import time
from typing import TYPE_CHECKING, Any, Final, Literal

from toolpulse.shield import outcomes
from toolpulse.spool.records import Record

if TYPE_CHECKING:
    from toolpulse.capture.stdio.copying import Copier
    from toolpulse.capture.stdio.shielding import Shield
    from toolpulse.spool.writer import SpoolWriter

KIND: Final = "mcp_stdio"
MAX_LINE_BYTES: Final = 8 * 1024**2
END_BYTES: Final = 512  # of a longer line: enough to hold its id, wherever the SDK puts it
READ_BYTES: Final = 64 * 1024
_ID_BYTES: Final = 8

Speaker = Literal["client", "server"]


class _Line:
    def __init__(self) -> None:
        self.kept = bytearray()
        self.cut = False

    def extend(self, piece: bytes) -> None:
        self.kept += piece
        if self.cut or len(self.kept) > MAX_LINE_BYTES:
            self.cut = True
            del self.kept[END_BYTES:-END_BYTES]


class Recorder:
    def __init__(
        self,
        writer: "SpoolWriter",
        labels: dict[str, Any],
        copier: "Copier | None" = None,
        shield: "Shield | None" = None,
    ) -> None:
        self._writer, self._copier, self._shield = writer, copier, shield
        self._marks: dict[str, str] = {}  # what the shield did with the server's lines that are yet to end
        self._connection = os.urandom(_ID_BYTES).hex()
        self._labels = labels
        self._lines: dict[Speaker, _Line] = {"client": _Line(), "server": _Line()}
        self._number = 0
        self._lock = threading.Lock()
        self._first_to_end: Speaker | None = None

    def heard(self, speaker: Speaker, data: bytes) -> bytes:
        """Returns what to pass on. No data means that the speaker has ended. Never raises."""
        passed = data
        if self._shield and speaker == "server":
            passed = self._shield.received(data)
            self._marks |= self._shield.take_marks()
        try:
            *whole, rest = (data or b"\n").split(b"\n")
            for piece in whole:
                self._lines[speaker].extend(piece)
                self._end_line(speaker)
            self._lines[speaker].extend(rest)
            if whole and speaker == "server":
                self._marks = {}
            if not data:
                self._first_to_end = self._first_to_end or speaker
        except Exception:
            self._writer.count_loss("capture_error")
        return passed

    def close(self) -> None:
        self._append({"closed": self._first_to_end or "client"})
        self._writer.flush()
        if self._copier:
            self._copier.close()

    def _end_line(self, speaker: Speaker) -> None:
        line, self._lines[speaker] = self._lines[speaker], _Line()
        if data := bytes(line.kept).strip():
            bodies = (data, b"") if speaker == "client" else (b"", data)
            more: dict[str, Any] = {"skipped": "too_large"} if line.cut else {}
            if speaker == "server" and self._marks:
                more[outcomes.META_KEY] = self._marks
            self._append(more, *bodies)
            if speaker == "client" and self._shield:
                self._shield.sent(data)

    def _append(self, more: dict[str, Any], request: bytes = b"", response: bytes = b"") -> None:
        with self._lock:
            place = {"connection": self._connection, "number": self._number}
            meta = {"id": f"{self._connection}-{self._number}", "time": time.time(), **self._labels}
            self._number += 1
            self._writer.append(record := Record(KIND, meta | place | more, request, response))
            if self._copier:
                self._copier.append(record)


def relay(
    from_client: int, to_server: int, from_server: int, to_client: int, recorder: Recorder | None
) -> None:
    """Returns once both directions have ended, and the records are written."""
    requests = threading.Thread(target=_copy, args=(from_client, to_server, "client", recorder))
    requests.start()
    _copy(from_server, to_client, "server", recorder)
    requests.join()
    if recorder:
        recorder.close()


def _copy(source: int, sink: int, speaker: Speaker, recorder: Recorder | None) -> None:
    """When either end closes, so does the other, as if the two were one pipe."""
    with contextlib.suppress(OSError):
        while (data := _read(source, sink)) is not None:
            # Recorded first, so that no reply is recorded before its request.
            _write(sink, recorder.heard(speaker, data) if recorder else data)
            if not data:
                break
    # Not closed: the spool's next file would take the number of a standard stream.
    with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), source)
        os.dup2(nothing.fileno(), sink)


def _read(source: int, sink: int) -> bytes | None:
    """The next bytes, or None once nobody reads from `sink`."""
    watch = select.poll()
    watch.register(source, select.POLLIN)
    watch.register(sink, select.POLLHUP)
    while True:
        ready = dict(watch.poll())
        if ready.get(sink, 0) & (select.POLLERR | select.POLLHUP):
            return None
        if ready.get(sink, 0) & select.POLLNVAL:  # macOS cannot poll a device
            watch.unregister(sink)
        if source in ready:
            with contextlib.suppress(BlockingIOError):
                return os.read(source, READ_BYTES)


def _write(sink: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(sink, rest) :]
        except BlockingIOError:
            select.select([], [sink], [])
