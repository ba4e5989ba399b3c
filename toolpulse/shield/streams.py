"""Finds MCP's messages in a stream of bytes, and passes on at once whatever no rule is waiting for."""

import re
from typing import Final

from toolpulse.shield import outcomes
from toolpulse.shield.mcp import Conversation

_LONGEST_END: Final = 4
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)")


class Lines:
    """One message on each line, as on standard output."""

    _end = re.compile(rb"\n")

    def __init__(self, conversation: Conversation, is_mid_message: bool = False) -> None:
        self._conversation = conversation
        self._held = bytearray()
        self._passed = b" " * is_mid_message  # the last bytes of a message whose start has gone through

    def feed(self, data: bytes) -> bytes:
        """The bytes to pass on now. No data means that the stream has ended."""
        if not data:
            rest, self._held = bytes(self._held), bytearray()
            return rest
        if not self._held and not self._conversation.is_waiting:
            self._note_passed(data)
            return data
        ready = b""
        if self._passed:
            end = self._end.search(self._passed + data)
            cut = end.end() - len(self._passed) if end else len(data)
            ready, data = data[:cut], data[cut:]
            self._note_passed(ready)
        return ready + self._take(data)

    def _take(self, data: bytes) -> bytes:
        searched = max(len(self._held) - _LONGEST_END, 0)
        self._held += data
        ready, start = [], 0
        for stop in [end.end() for end in self._end.finditer(self._held, searched)]:
            ready.append(self._judged(bytes(self._held[start:stop])))
            start = stop
        del self._held[:start]
        if len(self._held) > outcomes.MAX_ANSWER_BYTES:
            self._conversation.give_up(outcomes.TOO_LARGE)
        if self._held and not self._conversation.is_waiting:
            ready.append(rest := self.feed(b""))
            self._note_passed(rest)
        return b"".join(ready)

    def _note_passed(self, data: bytes) -> None:
        tail = (self._passed + data[-_LONGEST_END:])[-_LONGEST_END:]
        self._passed = tail[max((end.end() for end in self._end.finditer(tail)), default=0) :]

    def _judged(self, message: bytes) -> bytes:
        if len(message) > outcomes.MAX_ANSWER_BYTES:
            self._conversation.give_up(outcomes.TOO_LARGE)
        try:
            return self._edited(message) if self._conversation.is_waiting else message
        except UnicodeDecodeError:
            self._conversation.give_up(outcomes.UNREADABLE)
            return message

    def _edited(self, message: bytes) -> bytes:
        text = message.rstrip()
        edited = self._conversation.received(text.decode())
        return message if edited is None else edited.encode() + message[len(text) :]


class Events(Lines):
    """One message in each event of a `text/event-stream`."""

    _end = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")

    def _edited(self, message: bytes) -> bytes:
        lines = _LINE.findall(message)
        places = [at for at, line in enumerate(lines) if line.startswith(b"data:")]
        data = b"\n".join(lines[at].removeprefix(b"data:").rstrip(b"\r\n") for at in places)
        if (edited := self._conversation.received(data.decode())) is None:
            return message
        last = lines[places[-1]]
        lines[places[-1]] = b"data: " + edited.encode() + last[len(last.rstrip(b"\r\n")) :]
        return b"".join(line for at, line in enumerate(lines) if at not in places[:-1])
