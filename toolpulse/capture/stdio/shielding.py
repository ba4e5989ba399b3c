"""The shield between an MCP client and its server's standard output. Standard library only."""

from pathlib import Path
from typing import TYPE_CHECKING

from toolpulse.shield.book import BookWatch

if TYPE_CHECKING:
    from toolpulse.shield.mcp import Conversation
    from toolpulse.shield.streams import Lines


class Shield:
    """One thread tells it what was sent, and another what was received. It never raises."""

    def __init__(self, data_dir: Path, server: str, environment: str | None) -> None:
        self._watch, self._server, self._environment = BookWatch(data_dir), server, environment
        self._conversation: Conversation | None = None
        self._lines: Lines | None = None
        self._is_mid_line = False

    def sent(self, line: bytes) -> None:
        book = self._watch.current()
        if not book and self._conversation is None:
            return
        try:
            from toolpulse.shield import exact, mcp, streams  # most processes never need them

            self._new_lines = streams.Lines
            conversation = self._conversation = self._conversation or mcp.Conversation()
            if book or conversation.is_waiting:
                request = exact.read(line.decode("utf-8-sig", "replace"))
                conversation.sent(
                    request,
                    lambda name: book.rule(f"{self._server}/{name}", self._environment),
                    book.has_expired,
                )
        except Exception:  # such as a request that is nested too deeply; its reply goes through
            return

    def received(self, data: bytes) -> bytes:
        """The bytes to pass on now."""
        if self._lines is None:
            if self._conversation is None:
                self._is_mid_line = not data.endswith(b"\n")
                return data
            self._lines = self._new_lines(self._conversation, self._is_mid_line)
        return self._lines.feed(data)

    def take_marks(self) -> dict[str, str]:
        return self._conversation.take_marks() if self._conversation else {}
