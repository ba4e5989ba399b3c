"""MCP over Streamable HTTP, and over the older HTTP+SSE."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, Final, NamedTuple
from urllib.parse import urljoin

import msgspec

from toolpulse.decode.content.bodies import Body
from toolpulse.decode.content.sse import Event
from toolpulse.decode.context import Context
from toolpulse.decode.digests import digest
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.http.operations import MAX_BATCH
from toolpulse.decode.interfaces import Decoded, HttpProtocol
from toolpulse.decode.mcp.addresses import peer_of, post_key, speaks_mcp
from toolpulse.decode.mcp.availability import HANDSHAKES, Availability
from toolpulse.decode.mcp.listeners import Listeners
from toolpulse.decode.mcp.messages import (
    Message,
    Peer,
    is_reply,
    messages_in,
    parse_messages,
    request_key,
    shield_mark,
)
from toolpulse.decode.mcp.pairing import (
    CALL,
    LEAST_REQUEST_BYTES,
    MAX_SESSIONS,
    MAX_WAIT_SECONDS,
    MAX_WAITING_BYTES,
    NO_REPLY,
    RequestPairing,
)
from toolpulse.decode.mcp.results import Answer
from toolpulse.decode.naming.namer import parse_address
from toolpulse.decode.recent import Recent

STREAM_CLOSED: Final = "stream closed"


class _Early(NamedTuple):
    """A reply that was recorded before its request, as one on another connection can be."""

    heard_at: float
    time: float | None = None
    reply: Message | None = None  # None after a restart
    size: int = 0
    mark: dict[str, str] = {}  # the shield's


class _Link(msgspec.Struct):
    """An HTTP+SSE session."""

    peer: Peer
    lossy: bool = False


class _Saved(msgspec.Struct):
    pairing: Any = msgspec.field(default=None, name="dialogue")
    links: dict[str, _Link] = {}
    servers: list[str] = []
    resumable: dict[str, str] = {}
    early: dict[str, float] = {}
    availability: Any = None


class McpHttp(HttpProtocol):
    """A stream's notes hold its `peer` and `channel`, the `keys` of its requests, and `resumable`."""

    def __init__(self, context: Context, saved: Any) -> None:
        state = msgspec.convert(saved or {}, _Saved)
        self._context = context
        self._pairing = RequestPairing(context, state.pairing)
        self._availability = Availability(context, state.availability)
        self._listeners = Listeners(context)
        self._links: Recent[_Link] = Recent(MAX_SESSIONS, state.links.items())
        self._servers: Recent[None] = Recent(MAX_SESSIONS, dict.fromkeys(state.servers).items())
        self._resumable: Recent[str] = Recent(
            MAX_SESSIONS, state.resumable.items()
        )  # channels, by last event
        self._early: Recent[_Early] = Recent(
            MAX_WAITING_BYTES,
            ((key, _Early(time)) for key, time in state.early.items()),
            lambda early: max(early.size, LEAST_REQUEST_BYTES),
        )

    def claims(self, exchange: Exchange) -> bool:
        return (exchange.method == "GET" and exchange.is_stream) or self._is_mcp(exchange)

    def answer(self, exchange: Exchange) -> Iterator[Decoded]:
        peer, channel = self._identify(exchange)
        keys: list[str] = []
        yield from self._send(exchange, peer, channel, keys)
        if exchange.status == HTTPStatus.ACCEPTED and not exchange.error:
            yield from self._accepted(channel, keys)
            return
        end, status = _end(exchange), exchange.status
        replies = [message for message in messages_in(exchange.response.value) if is_reply(message)]
        for reply in replies:
            # A refusal of the whole request has no id, or one of the server's making.
            own = request_key(channel, reply.get("id"))
            for key in [own] if own in keys else keys if len(replies) == 1 else []:
                yield from self._pairing.replied(
                    key, reply, end, status=status, **shield_mark(exchange.meta, reply)
                )
        if channel in self._links and exchange.succeeded:  # some servers acknowledge with 200
            yield from self._accepted(channel, keys)
            return
        # Whatever came instead, such as a gateway's page, is what the agent got.
        instead = Answer(Body(), NO_REPLY) if replies else Answer(exchange.response, exchange.error)
        for key in keys:
            yield from self._pairing.fail(key, instead, end, status=status)

    def open(self, exchange: Exchange) -> Iterator[Decoded]:
        if exchange.method == "GET" and not self._is_mcp(exchange):
            self._listeners.open(exchange)
            return
        peer, channel = self._identify(exchange)
        exchange.notes.update(peer=msgspec.to_builtins(peer), channel=channel, keys=[])
        yield from self._send(exchange, peer, channel, exchange.notes["keys"])

    def event(self, exchange: Exchange, event: Event) -> Iterator[Decoded]:
        notes = exchange.notes
        if exchange.method == "GET" and self._listeners.announces_mcp(exchange, event):
            self._link(exchange, event.data.strip())
            return
        if "channel" not in notes:
            yield from self._listeners.event(exchange, event)
            return
        channel, peer = notes["channel"], msgspec.convert(notes["peer"], Peer)
        if event.id and not peer.session:
            self._resumable.put(digest(peer.place, event.id), channel)
        if event.id:
            notes["resumable"] = True
        self._note_losses(exchange)
        # A recording has no time for each event, only for the stream's end.
        time = event.time if exchange.meta.get("streaming") else _end(exchange) if notes["keys"] else None
        for message in parse_messages(event.data):
            key = request_key(channel, message.get("id"))
            mark = shield_mark(exchange.meta, message)
            if channel in self._links and is_reply(message) and not self._pairing.is_waiting(key):
                self._early.put(key, _Early(event.time, time, message, len(event.data), mark))
            else:
                facts = {"status": exchange.status} if notes["keys"] else {}
                yield from self._pairing.received(peer, channel, message, time, **facts, **mark)

    def close(self, exchange: Exchange) -> Iterator[Decoded]:
        notes, end = exchange.notes, _end(exchange)
        if "channel" not in notes:
            yield from self._listeners.close(exchange)
            return
        self._note_losses(exchange)
        if notes["channel"] in self._links and exchange.method == "GET":
            yield from self._pairing.close(notes["channel"], end or exchange.time, exchange.error)
        for key in notes["keys"]:
            if exchange.lost:
                unread = Answer(Body(skipped=exchange.lost))
                yield from self._pairing.fail(key, unread, end, status=exchange.status)
            elif not notes.get("resumable"):  # or else its reply may come on a later GET
                broken = Answer(Body(), exchange.error or STREAM_CLOSED)
                yield from self._pairing.fail(key, broken, end, status=exchange.status)

    def expire(self, now: float) -> Iterator[Decoded]:
        self._early.take(lambda early: now - early.heard_at > MAX_WAIT_SECONDS)
        yield from self._pairing.expire(now)
        yield from self._listeners.expire(now)

    def dump(self) -> Any:
        early = {key: each.heard_at for key, each in self._early.items()}
        links, resumable = dict(self._links.items()), dict(self._resumable.items())
        return msgspec.to_builtins(
            _Saved(
                self._pairing.dump(), links, list(self._servers), resumable, early, self._availability.dump()
            )
        )

    def forget(self, tool: str) -> None:
        self._pairing.forget(tool)
        self._availability.forget(tool)

    def _is_mcp(self, exchange: Exchange) -> bool:
        address = exchange.address
        if speaks_mcp(exchange):
            return True
        if (
            exchange.method == "POST"
            and not exchange.request.skipped
            and not messages_in(exchange.request.value)
        ):
            return False
        # Before 2025-06-18, a ping or a GET need carry no sign of MCP but its address.
        return digest(address.host, address.path) in self._servers or (
            exchange.method == "POST" and post_key(address) in self._links
        )

    def _identify(self, exchange: Exchange) -> tuple[Peer, str]:
        """The exchange's peer and channel."""
        address, peer = exchange.address, peer_of(self._context, exchange)
        key = post_key(address)
        if exchange.method == "POST" and (link := self._links.get(key)):
            self._links.put(key, link)
            labels = peer.labels | link.peer.labels | _own_labels(exchange, peer)
            return msgspec.structs.replace(link.peer, labels=labels), key
        self._servers.put(digest(address.host, address.path), None)
        if peer.session:
            requests = (each for each in messages_in(exchange.request.value) if "method" in each)
            # Careless clients give every request the same id.
            clash = any(
                self._pairing.is_waiting(request_key(peer.session, each.get("id"))) for each in requests
            )
            return peer, exchange.id if clash else peer.session
        resumed = self._resumable.get(digest(peer.place, exchange.request_headers.get("last-event-id")))
        return peer, resumed or exchange.id

    def _link(self, exchange: Exchange, endpoint: str) -> None:
        key = post_key(parse_address(urljoin(exchange.address.url, endpoint)))
        peer = peer_of(self._context, exchange)
        peer.session = digest(key, exchange.id)
        peer.labels.setdefault("session", peer.session)
        self._links.put(key, _Link(peer))
        exchange.notes.update(peer=msgspec.to_builtins(peer), channel=key, keys=[])

    def _send(self, exchange: Exchange, peer: Peer, channel: str, keys: list[str]) -> Iterator[Decoded]:
        """Takes the exchange's requests, and adds the keys of those that wait for a reply to `keys`."""
        if exchange.request.skipped:
            yield from self._unread_request(exchange, peer)
        messages = messages_in(exchange.request.value)
        if messages and exchange.succeeded:
            yield from self._availability.answered(peer, exchange.time)
        elif _is_refusal(exchange) and any(message.get("method") in HANDSHAKES for message in messages):
            error = exchange.error or f"HTTP {exchange.status}"
            yield from self._availability.refused(peer, exchange.time, error)
        if len(messages) > MAX_BATCH:
            self._context.counts["dropped", "batch_too_long"] += len(messages) - MAX_BATCH
        for position, message in enumerate(messages[:MAX_BATCH]):
            call_id = f"{exchange.id}.{position}" if position else exchange.id
            yield from self._pairing.sent(peer, channel, message, call_id, exchange.time)
            if "method" in message and message.get("id") is not None:
                keys.append(request_key(channel, message["id"]))

    def _unread_request(self, exchange: Exchange, peer: Peer) -> Iterator[Decoded]:
        """Since 2026-07-28, headers say which tool is called."""
        headers = exchange.request_headers
        name = headers.get("mcp-name", "")
        if headers.get("mcp-method") == CALL and name and not name.startswith("=?"):
            unpaired = Body(skipped=exchange.request.skipped)
            yield exchange.call(peer.tool(name), exchange.request, unpaired, source=peer.source)
        else:
            self._context.count("dropped", "mcp_request_unread")

    def _accepted(self, channel: str, keys: list[str]) -> Iterator[Decoded]:
        """The replies come on the session's GET stream, or have already."""
        for key in keys:
            if (early := self._early.pop(key)) is None:
                continue
            if early.reply is None:
                yield from self._pairing.fail(key, Answer(Body(skipped="interrupted")), None)
            else:
                yield from self._pairing.replied(key, early.reply, early.time, **early.mark)
        link = self._links.get(channel)
        if keys and (link is None or link.lossy):
            self._pairing.doubt(channel)

    def _note_losses(self, exchange: Exchange) -> None:
        if exchange.lost and exchange.method == "GET":
            self._pairing.doubt(exchange.notes["channel"])
            if link := self._links.get(exchange.notes["channel"]):
                link.lossy = True


def _is_refusal(exchange: Exchange) -> bool:
    """Not a 4xx, which is how clients negotiate a revision and learn to sign in."""
    return bool(exchange.error) or (exchange.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR


def _own_labels(exchange: Exchange, peer: Peer) -> dict[str, Any]:
    return {key: value for key, value in peer.labels.items() if key in exchange.meta and key != "url"}


def _end(exchange: Exchange) -> float | None:
    return None if exchange.duration_ms is None else exchange.time + exchange.duration_ms / 1000
