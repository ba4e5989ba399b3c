"""What GraphQL and JSON-RPC share: several named operations behind one address."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Final, NamedTuple

from toolpulse.calls import Call
from toolpulse.decode.content.bodies import Body
from toolpulse.decode.context import Context
from toolpulse.decode.http.exchange import Exchange

MAX_BATCH: Final = 1000


class Outcome(NamedTuple):
    operation: str
    request: Body
    response: Body
    error: Any = None


def as_batch(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def operation_calls(
    context: Context, exchange: Exchange, outcomes: Iterable[Outcome], total: int
) -> Iterator[Call]:
    if total > MAX_BATCH:
        context.counts["dropped", "batch_too_long"] += total - MAX_BATCH
    named = exchange.meta.get("tool")
    for position, outcome in enumerate(islice(outcomes, MAX_BATCH)):
        # One name can't stand for a whole batch, whose answers differ in shape.
        tool = named if named and total == 1 else f"{named or exchange.endpoint} {outcome.operation}"
        yield exchange.call(
            tool,
            outcome.request,
            outcome.response,
            id=f"{exchange.id}.{position}" if position else exchange.id,
            error=exchange.error or outcome.error,
        )
