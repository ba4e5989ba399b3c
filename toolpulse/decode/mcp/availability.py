"""Notices a server that no client can connect to. None of its tools is called then, so none can fail."""

from collections.abc import Iterator
from typing import Any, Final

import msgspec

from toolpulse.calls import MINUTE, Condition
from toolpulse.decode.context import Context
from toolpulse.decode.digests import digest
from toolpulse.decode.labels import error_text, label
from toolpulse.decode.mcp.messages import Peer
from toolpulse.decode.recent import Recent

HANDSHAKES: Final = ("initialize", "server/discover")
# Enough to outlast a deploy.
LEAST_FAILURES: Final = 5
LEAST_SECONDS: Final = 5 * MINUTE
# Failures further apart than this may be separate blips.
LONGEST_GAP_SECONDS: Final = 30 * MINUTE
MAX_SERVERS: Final = 2000


class _Server(msgspec.Struct):
    """One that has answered before."""

    name: str
    failures: int = 0
    first: float = 0.0
    last: float = 0.0
    is_down: bool = False


class Availability:
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context
        self._servers: Recent[_Server] = Recent(
            MAX_SERVERS, msgspec.convert(saved or {}, dict[str, _Server]).items()
        )

    def answered(self, peer: Peer, time: float) -> Iterator[Condition]:
        key = self._key(peer)
        server = self._servers.get(key)
        self._servers.put(key, _Server(label(peer.server) or ""))
        if server and server.is_down:
            yield self._condition(peer, server, time, holds=False)

    def refused(self, peer: Peer, time: float, error: str) -> Iterator[Condition]:
        server = self._servers.get(self._key(peer))
        if server is None or server.is_down:
            return
        if time - server.last > LONGEST_GAP_SECONDS:
            server.failures, server.first = 0, time
        server.failures, server.last = server.failures + 1, time
        if server.failures >= LEAST_FAILURES and time - server.first >= LEAST_SECONDS:
            server.is_down = True
            yield self._condition(peer, server, time, holds=True, error=error_text(error) or "")

    def dump(self) -> Any:
        return msgspec.to_builtins(dict(self._servers.items()))

    def forget(self, tool: str) -> None:
        self._servers.take(lambda server: server.name == tool)

    def _key(self, peer: Peer) -> str:
        return digest(peer.server, peer.environment(self._context))

    def _condition(self, peer: Peer, server: _Server, time: float, holds: bool, error: str = "") -> Condition:
        return Condition(
            time=time,
            tool=server.name,
            kind="server_down",
            holds=holds,
            environment=peer.environment(self._context),
            host=label(peer.labels.get("host")),
            severity="page",
            summary=f"{server.failures} tries in a row to connect to this MCP server failed ({error})",
            before="answering",
            after=error,
            lapses=True,
        )
