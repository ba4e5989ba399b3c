"""What a decoder of records and a protocol over HTTP must do.

Subclass one of them to inherit the defaults, and add a line to `registry`. A method that raises loses
only the record at hand, which is counted.
"""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from toolpulse.calls import Call, Condition
from toolpulse.decode.content.sse import Event
from toolpulse.decode.context import Context
from toolpulse.decode.http.exchange import Exchange
from toolpulse.probe_runs import ProbeRun
from toolpulse.spool.records import Record

Decoded = Call | Condition | ProbeRun


class Stateful(Protocol):
    def expire(self, now: float) -> Iterable[Decoded]:
        """Give up on whatever has waited too long."""
        return ()

    def dump(self) -> Any:
        """JSON for the constructor to get back after a restart. Never raw bodies or secrets."""
        return None

    def forget(self, tool: str) -> None:
        """Drop all that is known about a purged tool."""
        return


class RecordDecoder(Stateful, Protocol):
    """Decodes the records of one kind."""

    def decode(self, record: Record) -> Iterable[Decoded]: ...


class HttpProtocol(Stateful, Protocol):
    """Decodes the HTTP exchanges that it claims.

    An exchange gets either one `answer`, or, if `is_stream`, an `open`, any number of `event`s and a
    `close`. A stream stays with its protocol over a restart, keeping only its meta and `notes`.
    """

    def claims(self, exchange: Exchange) -> bool: ...

    def answer(self, exchange: Exchange) -> Iterable[Decoded]: ...

    def open(self, exchange: Exchange) -> Iterable[Decoded]:
        return ()

    def event(self, exchange: Exchange, event: Event) -> Iterable[Decoded]:
        return ()

    def close(self, exchange: Exchange) -> Iterable[Decoded]:
        return ()


# Each is built from the shared context and what it last dumped, or None.
DecoderFactory = Callable[[Context, Any], RecordDecoder]
ProtocolFactory = Callable[[Context, Any], HttpProtocol]
