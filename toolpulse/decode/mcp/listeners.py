"""GET streams whose purpose is not yet known.

Nothing in an HTTP+SSE client's GET says MCP: only the stream's first event does. So every GET stream waits
here, and goes on as plain HTTP unless that event is `endpoint`.
"""

from collections.abc import Iterator
from typing import Final

from toolpulse.calls import Call
from toolpulse.decode.content.sse import Event
from toolpulse.decode.context import Context
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.http.rest import Rest

MAX_SILENCE_SECONDS: Final = 60
_PLAIN: Final = "plain"


class Listeners:
    def __init__(self, context: Context) -> None:
        self._rest = Rest(context, None)
        self._undecided: dict[str, Exchange] = {}

    def open(self, exchange: Exchange) -> None:
        self._undecided[exchange.id] = exchange

    def announces_mcp(self, exchange: Exchange, event: Event) -> bool:
        is_url = event.data.strip().startswith(("/", "?", "http")) or "?" in event.data.partition(" ")[0]
        if exchange.notes.get(_PLAIN) or event.name != "endpoint" or not is_url:
            return False
        self._undecided.pop(exchange.id, None)
        return True

    def event(self, exchange: Exchange, event: Event) -> Iterator[Call]:
        yield from self._hand_over(exchange)
        yield from self._rest.event(exchange, event)

    def close(self, exchange: Exchange) -> Iterator[Call]:
        yield from self._hand_over(exchange)
        yield from self._rest.close(exchange)

    def expire(self, now: float) -> Iterator[Call]:
        for exchange in list(self._undecided.values()):
            if now - exchange.time > MAX_SILENCE_SECONDS:
                yield from self._hand_over(exchange)
        yield from self._rest.expire(now)

    def _hand_over(self, exchange: Exchange) -> Iterator[Call]:
        if not exchange.notes.get(_PLAIN):
            exchange.notes[_PLAIN] = True
            self._undecided.pop(exchange.id, None)
            yield from self._rest.open(exchange)
