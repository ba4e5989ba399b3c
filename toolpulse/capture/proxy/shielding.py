"""The shield in the proxy. Only the answers of a tool that has a rule are held; all others stream as ever."""

import logging
import re
import weakref
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, Final
from urllib.parse import urljoin, urlsplit

from mitmproxy import http

from toolpulse.capture.proxy.exchange import EventTap, Exchange, Tap
from toolpulse.compression import Inflater, UnreadableError
from toolpulse.errors import ToolPulseError
from toolpulse.redact import scrub_url
from toolpulse.shield import outcomes
from toolpulse.shield.book import Book, BookWatch
from toolpulse.shield.http import BLOCKED_STATUS, HEADER, PROBLEM_TYPE, Judged, Request, is_readable
from toolpulse.shield.mcp import Conversation
from toolpulse.shield.streams import Events

Stream = Callable[[bytes], Any]

_WHOLE_ANSWERS: Final = (200, 201, 202, 203)
_OPENING_BYTES: Final = 4096
_ENDPOINT = re.compile(rb"event: ?endpoint[\r\n]+data: ?(\S+)[\r\n]")
# They vouch for the original's bytes, or say how those are packed and how long they may be kept.
_OF_THE_ORIGINAL = re.compile(
    rb"content-(?:length|encoding|md5|digest|range)|transfer-encoding|trailer|etag|last-modified|accept-ranges"
    rb"|(?:repr-)?digest|signature(?:-input)?|x-amz-checksum-.*|x-amz-crc32|x-goog-hash|cache-control|expires",
    re.IGNORECASE,
)

logger = logging.getLogger(__name__)


class Shield:
    def __init__(self, data_dir: Path) -> None:
        self._watch = BookWatch(data_dir)
        # MCP's older HTTP+SSE answers on a GET stream, which has said where its requests are to be posted.
        self._listeners: weakref.WeakValueDictionary[str, _Listener] = weakref.WeakValueDictionary()

    def cover(self, exchange: Exchange, meta: dict[str, Any]) -> "ShieldedExchange | None":
        """None unless a rule may turn out to be about this request."""
        if not (book := self._watch.current()) or meta.get("model_api"):
            return None
        with suppress(Exception):  # such as an address that cannot be taken apart
            listener = self._listeners.get(_posting_place(meta["url"])) if meta["method"] == "POST" else None
            about = listener.meta if listener else meta
            request = Request(meta["method"], about["url"], about.get("tool"), about.get("environment"), book)
            if request.may_be_covered:
                return ShieldedExchange(exchange, request, book, listener.conversation if listener else None)
        return None

    def stand_before(self, stream: Stream, flow: http.HTTPFlow, exchange: Exchange) -> Stream:
        """The stream callback to use in place of the recorder's own."""
        assert flow.response
        if exchange.events and flow.request.method == "GET" and _is_editable(flow.response):
            return _Listener(stream, exchange.events, exchange.meta, self._listeners)
        return exchange.shield.stand_before(stream, flow.response) if exchange.shield else stream


class ShieldedExchange:
    def __init__(
        self, exchange: Exchange, request: Request, book: Book, session: Conversation | None
    ) -> None:
        self._exchange, self._request, self._book, self._session = (
            weakref.proxy(exchange),
            request,
            book,
            session,
        )
        self._conversation: Conversation | None = None
        self._is_covered = self._is_due = False

    def sent(self, flow: http.HTTPFlow) -> None:
        """The request is whole, so it is known which tool it calls."""
        request, body = self._request, flow.request.raw_content or self._exchange.request.kept
        if (
            body is None
            or len(body) > outcomes.MAX_ANSWER_BYTES
            or "content-encoding" in flow.request.headers
        ):
            return
        request.body = bytes(body)
        with suppress(Exception):  # a request that cannot be read is not known to be the tool's
            if not request.is_mcp:
                self._is_covered = request.rule is not None
            elif self._session:
                self._session.sent(request.content, request.mcp_rule, self._book.has_expired)
            else:
                self._conversation = Conversation()
                self._conversation.sent(request.content, request.mcp_rule, self._book.has_expired)
                self._is_covered = self._conversation.is_waiting

    def stand_before(self, stream: Stream, response: http.Response) -> Stream:
        events, length = self._exchange.events, response.headers.get("content-length", "")
        if not self._is_covered or response.status_code not in _WHOLE_ANSWERS:
            return stream
        if events and self._conversation and _is_editable(response):
            return _EventFilter(stream, events, self._conversation)
        if self._book.has_expired:
            self._give_up(outcomes.EXPIRED)
        elif not is_readable(response.headers.get("content-type", "")) or (events and not self._conversation):
            self._give_up(outcomes.UNREADABLE)
        elif length.isdecimal() and float(length) > outcomes.MAX_ANSWER_BYTES:
            self._give_up(outcomes.TOO_LARGE)
        elif events:
            return self._hold_events(stream, events, response) if length else stream
        else:
            self._is_due = True
            return self._hold(stream, lambda body: self._judge(response, body))
        return stream

    def judge_unsent(self, flow: http.HTTPFlow) -> http.Response | None:
        """For an answer that was never held, because it has no body or another addon has buffered it."""
        assert flow.response
        if not self._is_due or flow.request.method == "HEAD" or flow.response.raw_content is None:
            return None
        is_unsent = not flow.response.stream or not flow.response.raw_content
        return self._judge(flow.response, flow.response.raw_content) if is_unsent else None

    def _hold(self, stream: Stream, judge: Callable[[bytes], http.Response | None]) -> Stream:
        try:
            from toolpulse.capture.proxy.repairs.holding import Hold
        except (ToolPulseError, ImportError):  # someone's own mitmdump, of a release that was never tested
            self._give_up(outcomes.FAULT)
            return stream
        return Hold(
            stream, lambda: not isinstance(stream, Tap) or stream.kept is not None, judge, self._give_up
        )

    def _hold_events(self, stream: Stream, events: EventTap, response: http.Response) -> Stream:
        """A stream with a length is whole already, and can be edited only together with that length."""
        assert self._conversation
        edits, edited = _EventFilter(stream, events, self._conversation), bytearray()
        is_held = True

        def tap(data: bytes) -> Any:
            if not is_held:
                return stream(data)
            edited.extend(b"".join(edits(data)))
            return data

        def judge(body: bytes) -> http.Response | None:
            nonlocal is_held
            tap(b"")
            is_held = False
            outcome = next((each for each in edits.outcomes if each in outcomes.ALTERED), None)
            return _replaced(response, Judged(outcome, bytes(edited)), is_failure=False) if outcome else None

        return stream if "content-encoding" in response.headers else self._hold(tap, judge)

    def _give_up(self, reason: str) -> None:
        self._is_due = False
        with suppress(ReferenceError):
            self._exchange.mark(reason)

    def _judge(self, response: http.Response, body: bytes) -> http.Response | None:
        self._is_due = False
        try:
            content = Inflater(response.headers.get("content-encoding", "")).feed(
                body, outcomes.MAX_ANSWER_BYTES
            )
            if self._conversation:
                return self._judge_mcp(self._conversation, response, content)
            if (judged := self._request.judge(content, response.headers.get("content-type", ""))) is None:
                return None
            is_failure = judged.outcome == outcomes.BLOCKED
            replacement = (
                _replaced(response, judged, is_failure) if judged.outcome in outcomes.ALTERED else None
            )
            self._exchange.mark(judged.outcome)
        except UnreadableError as error:
            self._give_up(outcomes.TOO_LARGE if error.reason == "too_large" else outcomes.UNREADABLE)
        except Exception as error:
            self._give_up(outcomes.FAULT)
            logger.warning("An answer was passed on without the shield (%s).", type(error).__name__)
        else:
            return replacement
        return None

    def _judge_mcp(
        self, conversation: Conversation, response: http.Response, content: bytes
    ) -> http.Response | None:
        edited = conversation.received(content.decode("utf-8-sig"))
        if marks := conversation.take_marks():
            self._exchange.mark(marks)
        if edited is None:
            return None
        outcome = outcomes.BLOCKED if outcomes.BLOCKED in marks.values() else outcomes.REPAIRED
        return _replaced(response, Judged(outcome, edited.encode()), is_failure=False)


class _EventFilter:
    """A stream callback that edits MCP's events, while the recorder gets the originals."""

    def __init__(self, record: Stream, tap: EventTap, conversation: Conversation) -> None:
        self.conversation = conversation
        self.outcomes: set[str] = set()
        self._record, self._tap, self._events = record, tap, Events(conversation)

    def __call__(self, data: bytes) -> list[bytes]:
        passed = self._events.feed(data)
        self._tap.marks = self.conversation.take_marks()
        self.outcomes.update(self._tap.marks.values())
        self._record(data)
        return [passed] if passed else []  # an empty chunk would end an HTTP/1 stream


class _Listener(_EventFilter):
    def __init__(
        self,
        record: Stream,
        tap: EventTap,
        meta: dict[str, Any],
        listeners: "weakref.WeakValueDictionary[str, _Listener]",
    ) -> None:
        super().__init__(record, tap, Conversation())
        self.meta, self._listeners, self._opening = meta, listeners, b""

    def __call__(self, data: bytes) -> list[bytes]:
        if len(self._opening) < _OPENING_BYTES:
            self._opening += data[:_OPENING_BYTES]
            if found := _ENDPOINT.search(self._opening):
                with suppress(ValueError):
                    place = scrub_url(urljoin(self.meta["url"], found[1].decode()))
                    self._listeners[_posting_place(place)] = self
                self._opening = self._opening.ljust(_OPENING_BYTES)
        return super().__call__(data)


def _posting_place(url: str) -> str:
    """Without the host if there is a query, since a reverse proxy changes it."""
    parts = urlsplit(url)
    return f"{parts.path}?{parts.query}" if parts.query else f"{parts.netloc}{parts.path}"


def _is_editable(response: http.Response) -> bool:
    return "content-length" not in response.headers and "content-encoding" not in response.headers


def _replaced(response: http.Response, judged: Judged, is_failure: bool) -> http.Response:
    """A copy, since mitmproxy still needs the original's framing for its connection to the tool."""
    replacement = response.copy()
    headers = replacement.headers
    headers.fields = tuple(field for field in headers.fields if not _OF_THE_ORIGINAL.fullmatch(field[0]))
    if is_failure:
        replacement.status_code = BLOCKED_STATUS
        replacement.reason = HTTPStatus(BLOCKED_STATUS).phrase
        headers["content-type"] = PROBLEM_TYPE
    headers["content-length"], headers["cache-control"] = str(len(judged.body)), "no-store"
    headers[HEADER.lower()] = judged.outcome
    replacement.raw_content = judged.body
    return replacement
