"""GraphQL over HTTP: one tool per operation, and one call per operation in a batch."""

import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final, NamedTuple

from toolpulse.calls import UNKNOWN, Call
from toolpulse.decode.content.bodies import Body, media_type, read_text
from toolpulse.decode.context import Context
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.http.operations import Outcome, as_batch, operation_calls
from toolpulse.decode.interfaces import HttpProtocol

MAX_CACHED_DOCUMENT: Final = 16 * 1024
MAX_TOKENS: Final = 50_000
MAX_ROOTS_IN_NAME: Final = 3
# The first half of Apollo's handshake: the client sends the query again in full.
UNKNOWN_HASH: Final = ("PersistedQueryNotFound", "PersistedQueryNotSupported")

_MEMBERS: Final = frozenset({"query", "operationName", "variables", "extensions", "id", "documentId"})
_KINDS: Final = ("query", "mutation", "subscription")
_START = re.compile(r"(?:[\s,]|#[^\n]*+)*+(?:\{\s*[A-Za-z_.#]|(?:query|mutation|subscription|fragment)\b)")
# Inside parentheses, `$id: ID` declares a variable and `id: $id` uses one. Any other colon leads to a value.
_VARIABLE_TYPE = re.compile(r"\$\w++\s*+:")
_INLINE_VALUE = re.compile(r"\((?:[^():]++|:\s*+\$)*+:")
_TOKEN = re.compile(r'#[^\n\r]*|"""[\s\S]*?(?:"""|\Z)|"(?:[^"\\\n]++|\\.)*+"?|[@$]?\w+|\.\.\.|[{}():]')


class _Operation(NamedTuple):
    kind: str
    name: str | None
    selection: list[str]  # the tokens outside parentheses, so without arguments


class GraphQL(HttpProtocol):
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context

    def claims(self, exchange: Exchange) -> bool:
        if exchange.is_stream:
            return False
        requests = _requests(exchange)
        return bool(requests) and all(_name(request, exchange) for request in requests)

    def answer(self, exchange: Exchange) -> Iterator[Call]:
        requests, whole = _requests(exchange), exchange.response
        batched = isinstance(exchange.request.value, list) and isinstance(whole.value, list)
        replies = list(map(Body, whole.value)) if batched else [whole] * len(requests)
        outcomes = []
        for position, request in enumerate(requests):
            name = _name(request, exchange) or ""
            if position >= len(replies):
                outcomes.append(Outcome(name, _arguments(request), Body(), "no reply in the batch"))
            elif (
                outcome := _outcome(name, _arguments(request), replies[position])
            ).error not in UNKNOWN_HASH:
                outcomes.append(outcome)
        return operation_calls(self._context, exchange, outcomes, len(requests))


def _requests(exchange: Exchange) -> list[Any]:
    body = exchange.request.value
    if isinstance(body, str) and media_type(exchange.request_headers) == "application/graphql":
        return [exchange.query | {"query": body}]
    if body is UNKNOWN:
        return [exchange.query] if exchange.method == "GET" and exchange.address.query else []
    return as_batch(body)


def _member(request: dict[str, Any], key: str) -> Any:
    """In a query string or form, objects are JSON text."""
    value = request.get(key)
    return read_text(value).value if isinstance(value, str) else value


def _name(request: Any, exchange: Exchange) -> str | None:
    """The operation's name, or None if this is not GraphQL."""
    if not isinstance(request, dict):
        return None
    document, chosen = request.get("query"), request.get("operationName")
    chosen = chosen if isinstance(chosen, str) and chosen else None
    at_graphql = "graphql" in exchange.address.path.lower()
    if isinstance(document, str) and document:
        # Search APIs take a `query` too, and one that happens to look like GraphQL must stay with its tool.
        if not (_START.match(document) and (at_graphql or request.keys() <= _MEMBERS)):
            return None
        if not at_graphql and not _may_be_reply(exchange):
            return None
        return (_cached_name if len(document) <= MAX_CACHED_DOCUMENT else _document_name)(document, chosen)
    extensions = _member(request, "extensions")
    persisted = extensions.get("persistedQuery") if isinstance(extensions, dict) else None
    if isinstance(persisted, dict):
        return chosen or f"persisted#{_checksum(str(persisted.get('sha256Hash')))}"
    stored = request.get("documentId") or request.get("doc_id")
    return (chosen or (f"persisted#{_checksum(str(stored))}" if stored else None)) if at_graphql else None


def _may_be_reply(exchange: Exchange) -> bool:
    reply = exchange.response.value
    return not (exchange.succeeded and isinstance(reply, dict)) or "data" in reply or "errors" in reply


def _document_name(document: str, chosen: str | None) -> str | None:
    operations = list(_operations(document))
    runnable = [operation for operation in operations if operation.kind in _KINDS]
    if not runnable:
        return None
    operation = next((operation for operation in runnable if operation.name == chosen), runnable[0])
    if operation.name:
        return operation.name
    # Unnamed queries that select different fields get different answers, so they are different tools.
    selected = " ".join(token for each in operations for token in each.selection)
    roots = sorted(_root_fields(operation.selection))[:MAX_ROOTS_IN_NAME]
    return f"{','.join(roots) or operation.kind}#{_checksum(selected)}"


_cached_name = lru_cache(maxsize=512)(_document_name)


def _operations(document: str) -> Iterator[_Operation]:
    head: list[str] = []
    selection: list[str] = []
    braces = parentheses = 0
    for _, found in zip(range(MAX_TOKENS), _TOKEN.finditer(document), strict=False):
        token = found[0]
        if token in "()":
            parentheses += 1 if token == "(" else -1
        elif parentheses or token[0] in '#"@':
            continue
        elif not braces and token != "{":
            head.append(token)
        else:
            braces += (token == "{") - (token == "}")
            selection.append(token)
            if not braces:
                if len(head) <= 2 or head[0] == "fragment":
                    yield _Operation(head[0] if head else "query", head[1] if head[1:] else None, selection)
                head, selection = [], []


def _root_fields(selection: list[str]) -> set[str]:
    roots, depth = set(), 0
    for before, token, after in zip(["", *selection], selection, selection[1:], strict=False):
        depth += (token == "{") - (token == "}")
        if depth == 1 and token.isidentifier() and after != ":" and before not in ("...", "on"):
            roots.add(token)
    return roots


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def _arguments(request: dict[str, Any]) -> Body:
    variables = _member(request, "variables")
    arguments = dict(variables) if isinstance(variables, dict) else {}
    document = request.get("query")
    if isinstance(document, str) and _INLINE_VALUE.search(_VARIABLE_TYPE.sub("", document)):
        # Without them, different requests would look like retries. They may be secret, so only a checksum.
        arguments["$inline"] = hashlib.sha256(document.encode(errors="replace")).hexdigest()[:16]
    return Body(arguments) if arguments else Body()


def _outcome(name: str, arguments: Body, reply: Body) -> Outcome:
    if not isinstance(reply.value, dict):
        return Outcome(name, arguments, reply)
    if errors := reply.value.get("errors"):
        first = as_batch(errors)[0]
        message = first.get("message") if isinstance(first, dict) else first
        return Outcome(name, arguments, reply, message if isinstance(message, str) and message else "error")
    return Outcome(name, arguments, Body(reply.value["data"]) if "data" in reply.value else reply)
