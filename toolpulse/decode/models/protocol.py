"""Claims all traffic to models, so that no prompt is ever taken for a tool's arguments."""

import re
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Final
from urllib.parse import urlsplit

from toolpulse.calls import Call
from toolpulse.capture.proxy.hosts import HostList
from toolpulse.config.proxy import MODEL_PROVIDERS
from toolpulse.decode.content.bodies import Body, read_body
from toolpulse.decode.content.jsontext import parse_json
from toolpulse.decode.content.sse import Event
from toolpulse.decode.context import Context
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.interfaces import HttpProtocol
from toolpulse.decode.mcp.addresses import speaks_mcp
from toolpulse.decode.mcp.messages import part
from toolpulse.decode.models.anthropic import Messages
from toolpulse.decode.models.chat import ChatCompletions
from toolpulse.decode.models.pairing import ResultPairing
from toolpulse.decode.models.responses import Responses
from toolpulse.decode.models.steps import Api
from toolpulse.decode.models.turns import conversations, is_turn

# By the end of the path.
APIS: Final[dict[re.Pattern[str], Api]] = {
    re.compile(r"/chat/completions/?$"): ChatCompletions(),
    re.compile(r"/responses(?:/resp_[^/]+)?/?$"): Responses(),
    re.compile(r"/messages/?$"): Messages(),
}

_WITHHELD: Final = Body(skipped="model_traffic")
_ONLY_MODELS = re.compile(
    r"/chat/completions|/v1/(?:completions|embeddings|messages/(?:count_tokens|batches))"
    r"|/responses/(?:resp_|compact|input_tokens)|/conversations/conv_|/threads/thread_"
    r"|(?::|%3A)(?:stream)?(?:generateContent|rawPredict)|/model/.+/(?:converse|invoke)",
    re.IGNORECASE,
)
_OFTEN_MODELS = re.compile(r"/(?:v1/(?:messages|responses)|api/(?:chat|generate|embed))/?$")
_MODEL_VERB = re.compile(r"/(?:responses|completions|messages|embed\w*|chat|generate\w*)/?$")
_PROMPT_KEYS: Final = frozenset({"input", "prompt", "messages", "instructions", "previous_response_id"})
_GENERATION_KEYS: Final = frozenset(
    {"model", "max_tokens", "max_new_tokens", "temperature", "generationConfig", "inferenceConfig"}
)
_COMPLETION_KEYS: Final = frozenset({"choices", "candidates", "completion", "generated_text"})
_PORTS: Final = {"http": 80, "https": 443}


class ModelApis(HttpProtocol):
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context
        self._pairing = ResultPairing(context, saved)
        self._opted_in = HostList(context.settings.proxy.model_hosts)
        self._providers = HostList(MODEL_PROVIDERS)

    def claims(self, exchange: Exchange) -> bool:
        if self._is_opted_in(exchange) or _is_among(exchange, self._providers):
            return not speaks_mcp(exchange)
        return _looks_like_a_model(exchange)

    def answer(self, exchange: Exchange) -> Iterator[Call]:
        api = self._api(exchange)
        if api is None:
            yield self._without_bodies(exchange)
            return
        yield from self._history(api, exchange)
        if exchange.response.skipped:
            self._context.count("dropped", "model_response_unread")
        elif exchange.succeeded:
            yield from self._pairing.read(
                exchange, api.output(part(exchange.response.value)), is_history=False
            )

    def open(self, exchange: Exchange) -> Iterator[Call]:
        if api := self._api(exchange):
            exchange.notes["read"], exchange.scratch = True, {}
            yield from self._history(api, exchange)

    def event(self, exchange: Exchange, event: Event) -> Iterator[Call]:
        api = _api_at(exchange)
        if api and exchange.scratch is not None:
            with suppress(ValueError):  # such as `[DONE]`
                if api.gather(exchange.scratch, part(parse_json(event.data))):
                    exchange.held += len(event.data)
            if exchange.held > self._context.settings.decode.max_body_bytes:
                exchange.scratch, exchange.held = None, 0
        return iter(())

    def close(self, exchange: Exchange) -> Iterator[Call]:
        api = _api_at(exchange)
        if not (api and exchange.notes.get("read")):
            yield self._without_bodies(exchange)
        elif exchange.scratch is None or exchange.lost:
            self._context.count("dropped", "model_response_unread")
        else:
            yield from self._pairing.read(
                exchange, api.output(api.assemble(exchange.scratch)), is_history=False
            )

    def expire(self, now: float) -> tuple[()]:
        self._pairing.expire(now)
        return ()

    def dump(self) -> Any:
        return self._pairing.dump()

    def forget(self, tool: str) -> None:
        self._pairing.forget(tool)

    def _is_opted_in(self, exchange: Exchange) -> bool:
        """A recording has no mark from the proxy, so the settings decide."""
        return exchange.meta.get("model_api") is True or _is_among(exchange, self._opted_in)

    def _api(self, exchange: Exchange) -> Api | None:
        upgraded = exchange.status == HTTPStatus.SWITCHING_PROTOCOLS
        return _api_at(exchange) if self._is_opted_in(exchange) and not upgraded else None

    def _history(self, api: Api, exchange: Exchange) -> Iterator[Call]:
        request = exchange.request
        if (
            request.skipped == "too_large" and exchange.record.request
        ):  # a conversation has a limit of its own
            limit = self._context.settings.proxy.max_model_request_bytes
            request = read_body(exchange.record.request, exchange.request_headers, limit)
        if request.skipped:
            self._context.count("dropped", "model_request_unread")
        return self._pairing.read(exchange, api.history(part(request.value)), is_history=True)

    def _without_bodies(self, exchange: Exchange) -> Call:
        """The exchange itself as a call, good for errors and latency."""
        tool = exchange.meta.get("tool") or f"{exchange.method} {exchange.endpoint}"
        return exchange.call(tool, response=_WITHHELD, url=exchange.address.url.partition("?")[0])


def _api_at(exchange: Exchange) -> Api | None:
    return next((api for path, api in APIS.items() if path.search(exchange.address.path)), None)


def _is_among(exchange: Exchange, hosts: HostList) -> bool:
    try:
        url = urlsplit(exchange.address.url)
        return hosts.has(url.hostname or "", url.port or _PORTS.get(url.scheme, 0))
    except ValueError:
        return False


def _looks_like_a_model(exchange: Exchange) -> bool:
    path = exchange.address.path
    if _ONLY_MODELS.search(path):
        return True
    if exchange.method != "POST":
        return False
    request = exchange.request.value
    if not isinstance(request, dict):
        return bool(_OFTEN_MODELS.search(path))
    if not conversations(request):
        return "model" in request and not _PROMPT_KEYS.isdisjoint(request) and bool(_MODEL_VERB.search(path))
    if exchange.is_stream or _OFTEN_MODELS.search(path) or not _GENERATION_KEYS.isdisjoint(request):
        return True
    # Tools take conversations too, but don't answer with the next turn.
    answer = part(exchange.response.value)
    return is_turn(answer) or is_turn(answer.get("message")) or not _COMPLETION_KEYS.isdisjoint(answer)
