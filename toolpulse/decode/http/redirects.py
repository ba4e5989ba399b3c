"""Joins a redirect to the request that follows it, since to the agent the two are one call."""

from collections.abc import Iterator
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl, unquote, urljoin

from toolpulse.calls import MINUTE
from toolpulse.decode.context import Context
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.naming.namer import Address, parse_address, shown_address
from toolpulse.decode.recent import Recent
from toolpulse.redact import URL_REDACTED
from toolpulse.redact.fingerprints import META_KEY
from toolpulse.spool.records import Record

FOLLOWED_WITHIN: Final = 10.0  # seconds from the redirect's end to the next request's start
EARLY_SECONDS: Final = 0.25  # a client may go on before the redirect's body has ended
WAIT_SECONDS: Final = MINUTE  # the next request is recorded only when it ends
MAX_HOPS: Final = 20
MAX_WAITING_BYTES: Final = 16 * 1024**2
LEAST_WAITING_BYTES: Final = 16 * 1024  # what a redirect counts for, however short
REMEMBERED_REQUESTS: Final = 1000

_REDIRECTS: Final = frozenset({301, 302, 303, 307, 308})
# What the last exchange says of the whole call. The id is that which the chunks of its stream name.
_OF_THE_ANSWER: Final = ("id", "status", "error", "streaming", "response_headers", "response_skipped")
_CALLER: Final = ("agent", "session", "environment", "trace_id", "parent_id")

_Place = tuple[bool, str, str]  # whether it is HTTPS, the host and the path


class _Waiting(NamedTuple):
    exchange: Exchange
    place: _Place
    parameters: set[tuple[str, str]]
    ended_at: float


class Redirects:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._crowded_out: list[_Waiting] = []
        self._waiting: Recent[_Waiting] = Recent(
            MAX_WAITING_BYTES,
            weight=lambda each: max(len(each.exchange.record.request), LEAST_WAITING_BYTES),
            evicted=self._crowded_out.append,
        )
        self._awaited: dict[_Place, list[_Waiting]] = {}
        self._requested_at: dict[_Place, float] = {}

    def take(self, exchange: Exchange) -> Iterator[Exchange]:
        """The exchanges that are now whole: this one unless it redirects, and any that nobody followed."""
        yield from self.expire(exchange.time)
        place, began = _place(exchange.address), exchange.time
        if redirect := self._followed_by(exchange, place):
            self._stop_waiting(redirect)
            exchange = Exchange(self._context, _joined(redirect.exchange, exchange))
        if not self._wait(exchange):
            yield exchange
        while self._crowded_out:
            yield self._stop_waiting(self._crowded_out.pop())
        if len(self._requested_at) >= REMEMBERED_REQUESTS:
            del self._requested_at[next(iter(self._requested_at))]
        self._requested_at[place] = began

    def expire(self, now: float) -> Iterator[Exchange]:
        while self._awaited and (oldest := self._waiting.get(next(iter(self._waiting), ""))):
            if now - oldest.ended_at <= WAIT_SECONDS:
                return
            yield self._stop_waiting(oldest)

    def waiting(self) -> list[Exchange]:
        return [each.exchange for _, each in self._waiting.items()]

    def resume(self, exchange: Exchange) -> None:
        """Takes back one that was waiting before a restart."""
        self._wait(exchange)

    def _wait(self, exchange: Exchange) -> bool:
        target, meta = _target(exchange), exchange.meta
        if target is None or exchange.id in self._waiting:
            return False
        meta["location"], meta["followed"] = shown_address(target), False
        ended_at = exchange.time + (exchange.duration_ms or 0) / 1000
        waiting = _Waiting(exchange, _place(target), _parameters(target), ended_at)
        # Two proxy workers may write the two exchanges in the wrong order.
        if self._requested_at.get(waiting.place, 0) > ended_at:
            meta["followed"] = True
            return False
        if meta.get("hops", 0) >= MAX_HOPS:
            return False
        self._awaited.setdefault(waiting.place, []).append(waiting)
        self._waiting.put(exchange.id, waiting)
        return True

    def _followed_by(self, exchange: Exchange, place: _Place) -> _Waiting | None:
        if place not in self._awaited:
            return None
        parameters = _parameters(exchange.address)
        fitting = (
            each
            for each in self._awaited[place]
            if max(each.ended_at - EARLY_SECONDS, each.exchange.time) <= exchange.time
            and exchange.time <= each.ended_at + FOLLOWED_WITHIN
            and each.parameters <= parameters
            and exchange.id != each.exchange.id
            and exchange.method in ("GET", each.exchange.method)
            and _same_caller(each.exchange.meta, exchange.meta)
        )
        return max(fitting, key=lambda each: len(each.parameters), default=None)

    def _stop_waiting(self, waiting: _Waiting) -> Exchange:
        self._waiting.pop(waiting.exchange.id)
        if others := [each for each in self._awaited.pop(waiting.place) if each is not waiting]:
            self._awaited[waiting.place] = others
        return waiting.exchange


def _target(exchange: Exchange) -> Address | None:
    if exchange.status not in _REDIRECTS or exchange.error or exchange.is_stream:
        return None
    # After an earlier hop, the exchange's own address is no longer the one that answered.
    base = exchange.meta.get("answered_by") or exchange.address.url
    try:
        location = exchange.response_headers.get("location")
        return parse_address(urljoin(base, location)) if location else None
    except ValueError:
        return None


def _place(address: Address) -> _Place:
    return address.url[:6].lower() == "https:", address.host, unquote(address.path) or "/"


def _parameters(address: Address) -> set[tuple[str, str]]:
    """A scrubbed value depends on how the client spelled it, so only its name counts."""
    pairs = parse_qsl(address.query, keep_blank_values=True)
    return {(name, "" if URL_REDACTED in value else value) for name, value in pairs}


def _same_caller(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return all(first[key] == second[key] for key in _CALLER if key in first and key in second)


def _joined(redirect: Exchange, answer: Exchange) -> Record:
    """The first request, with the last answer."""
    meta = {key: value for key, value in redirect.meta.items() if key not in _OF_THE_ANSWER}
    meta |= {key: answer.meta[key] for key in (*_OF_THE_ANSWER, "model_api") if key in answer.meta}
    meta |= {"followed": True, "answered_by": answer.address.url, "hops": meta.get("hops", 0) + 1}
    meta[META_KEY] = [
        *(meta.get(META_KEY) or ()),
        *answer.meta.get(META_KEY, ()),
    ]  # either's secret may be echoed
    if answer.duration_ms is not None:
        meta["duration_ms"] = (answer.time - redirect.time) * 1000 + answer.duration_ms
    # An old address often announces its own end as it redirects.
    notices = {k: v for k, v in redirect.response_headers.items() if k in ("deprecation", "sunset")}
    meta["response_headers"] = answer.response_headers | notices
    return Record("http", meta, redirect.record.request, answer.record.response)
