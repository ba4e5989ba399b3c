"""Notices when a server names another version of itself, so that an incident can say what it began with."""

from collections.abc import Iterator
from typing import Any, Final

import msgspec

from toolpulse.calls import DAY, Condition
from toolpulse.decode.context import Context
from toolpulse.decode.digests import digest
from toolpulse.decode.labels import label
from toolpulse.decode.mcp.messages import Message, Peer, part
from toolpulse.decode.recent import Recent
from toolpulse.redact import excerpt

MAX_SERVERS: Final = 2000
MAX_VERSIONS: Final = 8  # of one server
MAX_VERSION_LENGTH: Final = 60
SIDE_BY_SIDE: Final = DAY  # a version that was seen this lately is still running beside the newer one

_META_SERVER: Final = "io.modelcontextprotocol/serverInfo"


class _Server(msgspec.Struct):
    name: str
    last_seen: dict[str, float] = {}  # by version, the latest last


class Versions:
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context
        servers = msgspec.convert(saved or {}, dict[str, _Server])
        self._servers: Recent[_Server] = Recent(MAX_SERVERS, servers.items())

    def note(self, peer: Peer, result: Message, time: float) -> Iterator[Condition]:
        """Takes any result. The handshake names the version, and since 2026 every result may."""
        named = (part(result, "serverInfo") or part(result, "_meta", _META_SERVER)).get("version")
        if not isinstance(named, str) or not (version := excerpt(named, MAX_VERSION_LENGTH)):
            return
        environment = peer.environment(self._context)
        key = digest(peer.server, peer.place, environment)
        server = self._servers.get(key) or _Server(label(peer.server) or "")
        before, seen_at = (
            next(reversed(server.last_seen), version),
            server.last_seen.pop(version, -SIDE_BY_SIDE),
        )
        server.last_seen = dict([*server.last_seen.items(), (version, time)][-MAX_VERSIONS:])
        self._servers.put(key, server)
        if before != version and time - seen_at > SIDE_BY_SIDE:
            yield Condition(
                time=time,
                tool=server.name,
                environment=environment,
                host=label(peer.labels.get("host")),
                kind="server_version",
                severity="notice",
                summary=f"the server went from version {before} to {version}",
                before=before,
                after=version,
                lapses=True,
            )

    def dump(self) -> Any:
        return msgspec.to_builtins(dict(self._servers.items()))

    def forget(self, tool: str) -> None:
        self._servers.take(lambda server: server.name == tool)
