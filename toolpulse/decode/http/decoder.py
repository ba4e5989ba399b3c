"""Offers each HTTP exchange to the protocols, and follows event streams from chunk to chunk."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final

from toolpulse.calls import DAY, Call
from toolpulse.compression import Inflater, UnreadableError
from toolpulse.decode.content.sse import EventParser
from toolpulse.decode.context import Context
from toolpulse.decode.http.deprecation import read_deprecation
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.http.redirects import Redirects
from toolpulse.decode.interfaces import Decoded, HttpProtocol, RecordDecoder
from toolpulse.decode.labels import CALLER_LABELS, label
from toolpulse.redact.fingerprints import META_KEY
from toolpulse.shield import outcomes
from toolpulse.spool.records import Record

KINDS: Final = ("http", "http_chunk")
MAX_STREAMS: Final = 2000
MAX_HELD_BYTES: Final = 64 * 1024 * 1024
# Capture marks the end of each stream, so this only clears up after a capture that was killed.
MAX_IDLE_SECONDS: Final = DAY

_SAVED_FACTS: Final = ("id", "time", "source", "probe", "method", "status", "streaming", "model_api")
_REDIRECT_FACTS: Final = ("duration_ms", "answered_by", "hops")


class _Stream:
    def __init__(self, exchange: Exchange, protocol: str, limit: int) -> None:
        self.exchange = exchange
        self.protocol = protocol
        self.inflater = Inflater(exchange.response_headers.get("content-encoding", ""))
        self.parser = EventParser(limit)
        self.next_chunk = 0
        self.last_heard = exchange.time
        self.charged = 0  # its part of the bytes that all streams hold


class HttpDecoder(RecordDecoder):
    def __init__(self, context: Context, protocols: Mapping[str, HttpProtocol], saved: Any) -> None:
        self._context = context
        self._protocols = protocols
        self._limit = context.settings.decode.max_body_bytes
        self._streams: dict[str, _Stream] = {}  # least recently heard first
        self._held = 0
        self._redirects = Redirects(context)
        for entry in saved or ():
            if "redirect" in entry:
                self._redirects.resume(Exchange(context, Record("http", entry["redirect"])))
            elif entry["protocol"] in protocols:
                self._resume(entry)

    def decode(self, record: Record) -> Iterator[Decoded]:
        if record.kind == "http_chunk":
            yield from self._chunk(record)
        else:
            for exchange in self._redirects.take(Exchange(self._context, record)):
                yield from self._exchange(exchange)
        while len(self._streams) > MAX_STREAMS:
            yield from self._abandon(next(iter(self._streams.values())), "too_many_streams")
        while self._held > MAX_HELD_BYTES:
            yield from self._abandon(max(self._streams.values(), key=lambda each: each.charged), "too_large")

    def expire(self, now: float) -> Iterator[Decoded]:
        for exchange in self._redirects.expire(now):
            yield from self._exchange(exchange)
        for stream in list(self._streams.values()):
            self._charge(stream)
            if now - stream.last_heard > MAX_IDLE_SECONDS:
                yield from self._abandon(stream, "stream_never_ended")

    def dump(self) -> Any:
        return [
            *map(_saved, self._streams.values()),
            *map(_saved_redirect, self._redirects.waiting()),
        ] or None

    def _exchange(self, exchange: Exchange) -> Iterator[Decoded]:
        record = exchange.record
        name, protocol = next(each for each in self._protocols.items() if each[1].claims(exchange))
        if not exchange.is_stream:
            yield from _with_news(exchange, protocol.answer(exchange))
            return
        if exchange.id in self._streams:
            return
        stream = self._streams[exchange.id] = _Stream(exchange, name, self._limit)
        yield from protocol.open(exchange)
        if record.meta.get("streaming"):
            self._charge(stream)
            return
        try:  # a recording holds the whole stream as one body
            yield from self._feed(stream, record.response, exchange.time + (exchange.duration_ms or 0) / 1000)
        finally:
            closing = list(self._close(stream))
        yield from closing

    def _chunk(self, record: Record) -> Iterator[Decoded]:
        meta = record.meta
        time, number = float(meta["time"]), int(meta["number"])
        stream = self._streams.get(meta["stream"])
        if stream is None:
            self._context.count("dropped", "orphan_chunk")
            return
        exchange = stream.exchange
        if number < stream.next_chunk:
            return
        self._streams[exchange.id] = self._streams.pop(exchange.id)
        if number > stream.next_chunk:
            self._context.count("dropped", "lost_chunk")
            exchange.lost = "interrupted"
            stream.parser.resync()
        stream.next_chunk, stream.last_heard = number + 1, time
        exchange.duration_ms = (time - exchange.time) * 1000
        exchange.meta[outcomes.META_KEY] = meta.get(outcomes.META_KEY)  # of the events that end in this chunk
        yield from self._feed(stream, record.response, time)
        if meta.get("last"):
            exchange.error = meta.get("error") or exchange.error
            yield from self._close(stream)
        else:
            self._charge(stream)

    def _feed(self, stream: _Stream, data: bytes, time: float) -> Iterator[Decoded]:
        exchange = stream.exchange
        try:
            data = stream.inflater.feed(data, max(self._limit, len(data)))
        except UnreadableError as error:
            self._context.count("dropped", "unreadable_chunk")
            exchange.lost = error.reason
            stream.parser.resync()
            return
        for event in stream.parser.feed(data, time):
            if event.skipped:
                self._context.count("dropped", "event_too_large")
                exchange.lost = event.skipped
            yield from _with_news(exchange, self._protocols[stream.protocol].event(exchange, event))

    def _charge(self, stream: _Stream) -> None:
        held = stream.parser.held + stream.exchange.held + len(stream.exchange.record.request)
        self._held += held - stream.charged
        stream.charged = held

    def _abandon(self, stream: _Stream, reason: str) -> Iterator[Decoded]:
        self._context.count("dropped", "stream_abandoned")
        stream.exchange.lost, stream.exchange.duration_ms = reason, None
        return self._close(stream)

    def _close(self, stream: _Stream) -> Iterator[Decoded]:
        del self._streams[stream.exchange.id]
        self._held -= stream.charged
        yield from _with_news(stream.exchange, self._protocols[stream.protocol].close(stream.exchange))

    def _resume(self, saved: dict[str, Any]) -> None:
        exchange = Exchange(self._context, Record("http", saved["meta"]))
        exchange.notes, exchange.lost = saved["notes"], "interrupted"
        stream = self._streams[exchange.id] = _Stream(exchange, saved["protocol"], self._limit)
        stream.next_chunk, stream.last_heard = saved["next_chunk"], saved["last_heard"]
        if saved["mid_event"]:
            stream.parser.resync()


def _with_news(exchange: Exchange, items: Iterable[Decoded]) -> Iterable[Decoded]:
    """Adds what the server says of its address: that it has moved, or will go."""
    deprecation, location = read_deprecation(exchange.response_headers), exchange.meta.get("location")
    if not (deprecation or location):
        return items
    items = list(items)
    for call in items:
        if isinstance(call, Call) and call.host:  # a result in a model's conversation has none
            call.deprecation, call.redirect = deprecation, location
            call.followed = exchange.meta.get("followed", False)
    return items


def _saved_meta(exchange: Exchange) -> dict[str, Any]:
    meta: dict[str, Any] = {key: exchange.meta[key] for key in _SAVED_FACTS if key in exchange.meta}
    meta |= {key: label(exchange.meta[key]) for key in ("tool", *CALLER_LABELS) if key in exchange.meta}
    meta[META_KEY] = exchange.meta.get(META_KEY)
    meta["url"] = exchange.address.url
    meta["response_headers"] = {
        "content-encoding": label(exchange.response_headers.get("content-encoding")) or ""
    }
    if exchange.record.request or exchange.meta.get("request_skipped"):
        meta["request_skipped"] = "interrupted"
    return meta


def _saved_redirect(exchange: Exchange) -> dict[str, Any]:
    meta = _saved_meta(exchange) | {
        key: exchange.meta[key] for key in _REDIRECT_FACTS if key in exchange.meta
    }
    return {"redirect": meta | {"response_headers": {"location": exchange.response_headers["location"]}}}


def _saved(stream: _Stream) -> dict[str, Any]:
    return {
        "protocol": stream.protocol,
        "meta": _saved_meta(stream.exchange),
        "notes": stream.exchange.notes,
        "next_chunk": stream.next_chunk,
        "last_heard": stream.last_heard,
        "mid_event": stream.parser.mid_event,
    }
