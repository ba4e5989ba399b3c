"""Records of kind `otlp`: one tool span, whose bodies are its attributes' values as JSON."""

import re
from collections.abc import Iterator
from typing import Any, Final

from toolpulse.calls import UNKNOWN, Call
from toolpulse.decode.content.bodies import Body, read_text
from toolpulse.decode.context import Context
from toolpulse.decode.interfaces import RecordDecoder
from toolpulse.decode.labels import label
from toolpulse.decode.mcp.result_forms import ResultForms, with_addition
from toolpulse.decode.mcp.results import STRUCTURED
from toolpulse.decode.otlp.attempts import Attempts
from toolpulse.decode.otlp.wrappers import own_answer, own_arguments
from toolpulse.spool.records import Record

SOURCE: Final = "otlp"

_JSON_START = re.compile(r'\s*(?:\[\s*)*(?:\{\s*)?"')
_MCP_RESULT_KEYS: Final = frozenset({"content", STRUCTURED, "isError", "_meta", "resultType"})


class SpanDecoder(RecordDecoder):
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context
        self._attempts = Attempts()
        self._forms = ResultForms(saved)

    def decode(self, record: Record) -> Iterator[Call]:
        meta = record.meta
        request = own_arguments(_body(record.request, meta.get("request_skipped")))
        body = _body(record.response, meta.get("response_skipped"), "response_is_json" in meta)
        is_result = _is_mcp_result(body.value)
        answer = self._forms.read(str(label(meta["tool"])), body.value) if is_result else own_answer(body)
        error = meta.get("error") or answer.error
        call = self._context.call(meta, source=SOURCE, request=request, response=answer.body, error=error)
        if call.request is UNKNOWN:
            call.first_attempt = self._attempts.first_of(call)
        return with_addition(call, answer)

    def dump(self) -> Any:
        return self._forms.dump() or None

    def forget(self, tool: str) -> None:
        self._forms.forget(tool)


def _body(data: bytes, skipped: str | None, is_json: bool = False) -> Body:
    if not data:
        return Body(skipped=skipped)
    attribute = data.decode()
    body = read_text(attribute, attribute)
    text = body.value
    if not isinstance(text, str):
        return body
    if is_json or text.startswith('"'):
        body = read_text(text, text)
    if isinstance(body.value, str):
        body = read_text(body.value)
    # SDKs cut long attributes without saying so, which must not pass for an answer that stopped being JSON.
    if body.value is text and _JSON_START.match(text) and not text.lstrip().startswith('"'):
        return Body(skipped="truncated")
    return body


def _is_mcp_result(value: Any) -> bool:
    if not isinstance(value, dict) or not value.keys() <= _MCP_RESULT_KEYS:
        return False
    parts = value.get("content")
    has_parts = isinstance(parts, list) and all(isinstance(part, dict) and "type" in part for part in parts)
    return has_parts or STRUCTURED in value
