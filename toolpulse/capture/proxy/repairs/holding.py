"""Keeps one answer back until it is whole, or until it proves too large or too slow, and then streams the
rest.

mitmproxy's addons must choose between buffering without a limit and sending the head at once. This is put in
place with the first answer that is held, and changes nothing for any other.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Final

from mitmproxy import http as messages
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http

from toolpulse.shield import outcomes

LONGEST_HOLD_SECONDS: Final = 5.0


class Hold:
    """Set it as a response's `stream`. Once the answer streams, it is the callback that it was given."""

    def __init__(
        self,
        tap: Callable[[bytes], Any],
        has_room: Callable[[], bool],
        judge: Callable[[bytes], messages.Response | None],
        give_up: Callable[[str], None],
    ) -> None:
        """`tap` sees every byte once, `judge` may replace the whole answer, and `give_up` is told why not."""
        _install()
        self.tap, self.has_room, self.judge, self.give_up = tap, has_room, judge, give_up

    def __call__(self, data: bytes) -> Any:
        return self.tap(data)


@cache
def _install() -> None:
    start_streaming = http.HttpStream.start_response_stream

    def start_response_stream(stream: http.HttpStream) -> CommandGenerator[None]:
        assert stream.flow.response
        hold = stream.flow.response.stream
        return (
            _Held(stream, hold, start_streaming).start()
            if isinstance(hold, Hold)
            else start_streaming(stream)
        )

    http.HttpStream.start_response_stream = start_response_stream  # type: ignore[method-assign, assignment]


class _Held:
    def __init__(
        self,
        stream: http.HttpStream,
        hold: Hold,
        start_streaming: Callable[[http.HttpStream], CommandGenerator[None]],
    ) -> None:
        self._stream, self._hold, self._start_streaming = stream, hold, start_streaming
        self._handle = stream._handle_event
        self._body: bytearray | None = bytearray()  # None once it has been let go
        self._timer = commands.RequestWakeup(LONGEST_HOLD_SECONDS)

    def start(self) -> CommandGenerator[None]:
        self._stream._handle_event = self._handle_event
        self._stream.server_state = self._stream.state_stream_response_body
        yield self._timer

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.Wakeup) and event.command is self._timer:
            yield from self._give_up(outcomes.TOO_SLOW)
        elif self._body is None or isinstance(event, _OF_THE_REQUEST):
            yield from self._handle(event)
        elif isinstance(event, http.ResponseData):
            self._hold.tap(event.data)
            self._body += event.data
            if len(self._body) > outcomes.MAX_ANSWER_BYTES or not self._hold.has_room():
                yield from self._give_up(outcomes.TOO_LARGE)
        else:
            if isinstance(event, http.ResponseEndOfMessage):
                yield from self._send(self._hold.judge(bytes(self._body)))
            else:  # trailers, or a failure, which the agent meets after the same bytes as it would have
                yield from self._give_up(outcomes.UNREADABLE)
            yield from self._handle(event)

    def _give_up(self, reason: str) -> CommandGenerator[None]:
        if self._body is not None:
            self._hold.give_up(reason)
            yield from self._send(None)

    def _send(self, replacement: messages.Response | None) -> CommandGenerator[None]:
        stream, body, self._body = self._stream, bytes(self._body or b""), None
        if replacement:
            body, replacement.raw_content, replacement.stream = replacement.raw_content or b"", None, True
            stream.flow.response = replacement
        yield from self._start_streaming(stream)
        if body:
            yield http.SendHttp(http.ResponseData(stream.stream_id, body), stream.context.client)


_OF_THE_REQUEST: Final = (http.RequestData, http.RequestTrailers, http.RequestEndOfMessage)
