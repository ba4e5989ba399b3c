"""JSON-RPC over HTTP: one tool per method, and one call per request in a batch."""

from collections.abc import Iterator
from typing import Any

from toolpulse.calls import UNKNOWN, Call
from toolpulse.decode.content.bodies import Body
from toolpulse.decode.context import Context
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.http.operations import Outcome, as_batch, operation_calls
from toolpulse.decode.interfaces import HttpProtocol


class JsonRpc(HttpProtocol):
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context

    def claims(self, exchange: Exchange) -> bool:
        if exchange.method != "POST" or exchange.is_stream:
            return False
        requests = as_batch(exchange.request.value)
        return bool(requests) and all(map(_is_request, requests))

    def answer(self, exchange: Exchange) -> Iterator[Call]:
        replies = {
            _id(reply): reply
            for reply in as_batch(exchange.response.value)
            if isinstance(reply, dict) and ("result" in reply or "error" in reply)
        }
        requests = as_batch(exchange.request.value)
        if len(requests) == len(replies) == 1:
            # Some servers echo the id as another type, or not at all.
            replies = {_id(requests[0]): next(iter(replies.values()))}
        outcomes = (_outcome(exchange, request, replies) for request in requests)
        return operation_calls(self._context, exchange, outcomes, len(requests))


def _is_request(message: Any) -> bool:
    return (
        isinstance(message, dict)
        and isinstance(message.get("method"), str)
        and ("jsonrpc" in message or message.keys() == {"method", "params", "id"})
    )


def _id(message: dict[str, Any]) -> str:
    return repr(message.get("id"))


def _outcome(exchange: Exchange, request: dict[str, Any], replies: dict[str, dict[str, Any]]) -> Outcome:
    method, arguments = request["method"], Body(request.get("params", UNKNOWN))
    if request.get("id") is None:
        return Outcome(method, arguments, Body())  # a notification, which gets no reply
    if not replies:
        # Not JSON-RPC at all, such as a gateway's page. That is what the agent got.
        return Outcome(method, arguments, exchange.response)
    # An error with a null id refuses the whole batch.
    reply = replies.get(_id(request)) or replies.get(repr(None))
    if reply is None:
        return Outcome(method, arguments, Body(), "no reply in the batch")
    if reply.get("error") is not None:
        return Outcome(method, arguments, Body({"error": reply["error"]}), reply["error"] or "error")
    return Outcome(method, arguments, Body(reply.get("result")))
