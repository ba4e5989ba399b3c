"""Recognises MCP among HTTP exchanges, and names its servers."""

import re
from typing import Final

from toolpulse.decode.context import Context
from toolpulse.decode.digests import digest
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.labels import label
from toolpulse.decode.mcp.messages import Message, Peer, labels_of, messages_in, part
from toolpulse.decode.naming.namer import Address

SOURCE: Final = "mcp"
SESSION_HEADER: Final = "mcp-session-id"

_HEADERS: Final = frozenset({SESSION_HEADER, "mcp-protocol-version", "mcp-method"})
# Not `tasks/get` or `ping`, which other protocols have too.
_OWN_METHOD = re.compile(
    r"tools/(?:call|list)|server/discover|subscriptions/listen|notifications/(?:initialized|cancelled)"
    r"|resources/(?:list|read|templates/list)|prompts/(?:list|get)"
)
_TRANSPORT_PATH = re.compile(r"(?:/(?:mcp|sse|messages?))+$")


def speaks_mcp(exchange: Exchange) -> bool:
    if not _HEADERS.isdisjoint(exchange.request_headers):
        return True
    return exchange.method == "POST" and any(map(_is_mcp, messages_in(exchange.request.value)))


def peer_of(context: Context, exchange: Exchange) -> Peer:
    address = exchange.address
    server = label(exchange.meta.get("tool")) or server_at(context, address)
    token = exchange.request_headers.get(SESSION_HEADER) or exchange.response_headers.get(SESSION_HEADER)
    session = digest(address.host, address.path, token) if token else ""
    where = {"host": address.host, "url": address.url, "method": "POST"}
    return Peer(
        server=server,
        place=digest(address.host, _TRANSPORT_PATH.sub("", address.path.rstrip("/")), address.query),
        session=session,
        source=SOURCE,
        labels=labels_of(exchange.meta, session) | where,
    )


def server_at(context: Context, address: Address) -> str:
    # By one method, so that a rule names a server's GET stream as it does its POSTs.
    named = context.namer.by_rule("POST", address)
    return named or _TRANSPORT_PATH.sub("", context.namer.endpoint("POST", address))


def post_key(address: Address) -> str:
    """Where an HTTP+SSE client posts. Without the host, which a reverse proxy changes."""
    return digest(address.path, address.query) if address.query else digest(address.host, address.path)


def _is_mcp(message: Message) -> bool:
    method = str(message.get("method"))
    return "jsonrpc" in message and (
        bool(_OWN_METHOD.fullmatch(method))
        or (method == "initialize" and {"protocolVersion", "clientInfo"} <= part(message, "params").keys())
    )
