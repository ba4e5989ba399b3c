"""Plain HTTP: each exchange is one call, and an event stream's answer is the array of its events' data."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Final

from toolpulse.calls import ANY_SITE, MINUTE, Call
from toolpulse.decode.content.bodies import Body, media_type, read_text
from toolpulse.decode.content.sse import Event
from toolpulse.decode.context import Context
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.interfaces import HttpProtocol
from toolpulse.decode.models.turns import conversations, without_words
from toolpulse.decode.naming.crawl import Crawl

# A stream may never end, so its call is made from its beginning.
MAX_EVENTS: Final = 1000
MAX_STREAM_SECONDS: Final = 5 * MINUTE
END_MARKER: Final = "[DONE]"

_HTML = re.compile(r"\s*<(?:!doctype html|html|head|body)", re.IGNORECASE)
_MEDIA_TYPE = re.compile(r"[a-z-]{1,20}/[a-z0-9.+_-]{1,80}")


class Rest(HttpProtocol):
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context
        self._unreported: dict[str, Exchange] = {}
        self._crawl = Crawl(saved)
        patterns = (name.replace("[", "[[]") for name in context.settings.tools)
        self._configured = [pattern for pattern in patterns if not fnmatchcase(ANY_SITE, pattern)]

    def claims(self, exchange: Exchange) -> bool:
        return True

    def answer(self, exchange: Exchange) -> Iterator[Call]:
        yield self._call(exchange, exchange.response)

    def open(self, exchange: Exchange) -> Iterator[Call]:
        exchange.scratch = []
        self._unreported[exchange.id] = exchange
        return iter(())

    def event(self, exchange: Exchange, event: Event) -> Iterator[Call]:
        if exchange.notes.get("reported") or exchange.lost or event.data in ("", END_MARKER):
            return
        exchange.held += len(event.data)
        body = read_text(event.data)
        exchange.scratch.append(body.value)
        if exchange.held > self._context.settings.decode.max_body_bytes:
            exchange.lost = "too_large"
        exchange.lost = exchange.lost or body.skipped
        if exchange.lost or len(exchange.scratch) >= MAX_EVENTS:
            yield self._report(exchange, ended=False)

    def close(self, exchange: Exchange) -> Iterator[Call]:
        if not exchange.notes.get("reported"):
            yield self._report(exchange, ended=True)

    def expire(self, now: float) -> list[Call]:
        overdue = [stream for stream in self._unreported.values() if now - stream.time > MAX_STREAM_SECONDS]
        return [self._report(stream, ended=False) for stream in overdue]

    def dump(self) -> Any:
        return self._crawl.dump()

    def _report(self, exchange: Exchange, ended: bool) -> Call:
        events, exchange.scratch, exchange.held = exchange.scratch, None, 0
        exchange.notes["reported"] = True
        self._unreported.pop(exchange.id, None)
        if exchange.lost:
            answer = Body(skipped=exchange.lost)
        else:
            # Silence so far is not an empty answer.
            answer = Body(events) if events or (ended and not exchange.error) else Body()
        return self._call(exchange, answer, duration_ms=exchange.duration_ms if ended else None)

    def _is_stray_fetch(self, exchange: Exchange, answer: Body) -> bool:
        if exchange.method != "GET" or exchange.meta.get("tool"):
            return False
        host, value = exchange.address.host, answer.value
        if isinstance(value, dict | list):
            self._crawl.note_api(host)
            return False
        name, is_known = self._context.namer.would_be(exchange.method, exchange.address)
        if is_known:
            self._crawl.note_return(host, name)
        if is_known or any(fnmatchcase(name, pattern) for pattern in self._configured):
            return False
        is_html = "html" in exchange.response_headers.get("content-type", "") or (
            isinstance(value, str) and _HTML.match(value) is not None
        )
        return self._crawl.is_stray_fetch(host, name, exchange.succeeded, is_html, value)

    def _call(self, exchange: Exchange, answer: Body, **overrides: Any) -> Call:
        if self._is_stray_fetch(exchange, answer):
            call = exchange.call(ANY_SITE, Body({"url": exchange.address.url}), answer, **overrides)
            return self._context.plain_http(call, exchange.address.path, answer)
        tool = exchange.meta.get("tool") or self._context.namer.tool(
            exchange.method, exchange.address, exchange.succeeded, answer.value
        )
        arguments, whole_answer = exchange.arguments, answer
        if conversations(arguments.value):  # a prompt, which the answer may echo
            arguments, answer = without_words(arguments), without_words(answer)
        call = exchange.call(tool, arguments, answer, **overrides)
        call.media_type = _plain_media_type(exchange.response_headers.get("content-type", ""))
        return self._context.plain_http(call, exchange.address.path, whole_answer)


@lru_cache(maxsize=256)
def _plain_media_type(content_type: str) -> str | None:
    """It is counted and shown, so it must be no more than a media type."""
    name = media_type({"content-type": content_type})
    return name if _MEDIA_TYPE.fullmatch(name) else None
