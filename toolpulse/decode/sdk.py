"""Records of kind `sdk`: one call of a decorated function.

Besides the labels, the meta may hold `request_skipped` and `response_skipped`, and what `expect=` adds: a
JSON `schema` as text, a pydantic model's `problems`, or the exception that left the result `unchecked`.
"""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Final

from toolpulse.calls import UNKNOWN, Breach, Call, Condition
from toolpulse.contracts import Check, model_breaches, schema_check
from toolpulse.decode.content.bodies import Body, read_text
from toolpulse.decode.context import Context
from toolpulse.decode.interfaces import Decoded, RecordDecoder
from toolpulse.decode.labels import MAX_ERROR, label
from toolpulse.errors import ToolPulseError
from toolpulse.redact import excerpt
from toolpulse.spool.records import Record

SOURCE: Final = "sdk"
UNUSABLE: Final = "unusable_contract"
REMEMBERED_SCHEMAS: Final = 512


class SdkDecoder(RecordDecoder):
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context
        self._unusable: set[tuple[str, str]] = {(environment, tool) for environment, tool in saved or ()}

    def decode(self, record: Record) -> Iterator[Decoded]:
        meta = record.meta
        returned = _body(record.response, meta.get("response_skipped"))
        # Tools often return their JSON as text, for the model to read.
        answer = read_text(returned.value) if isinstance(returned.value, str) else returned
        request = _body(record.request, meta.get("request_skipped"))
        call = self._context.call(meta, source=SOURCE, request=request, response=answer)
        fault = None
        try:
            if call.response is not UNKNOWN:
                call.breaches = _breaches(meta, returned.value, answer.value)
        except ToolPulseError as error:
            fault = excerpt(str(error), MAX_ERROR)
        yield call
        if call.response is not UNKNOWN:
            yield from self._report(call, fault)

    def dump(self) -> Any:
        return sorted(self._unusable) or None

    def forget(self, tool: str) -> None:
        self._unusable = {key for key in self._unusable if key[1] != tool}

    def _report(self, call: Call, fault: str | None) -> Iterator[Condition]:
        """Says when `expect=` can't be checked, and when it can again."""
        key = (call.environment, call.tool)
        if (key in self._unusable) != (fault is not None):
            self._unusable ^= {key}
            yield Condition(
                time=call.time,
                tool=call.tool,
                environment=call.environment,
                kind=UNUSABLE,
                holds=fault is not None,
                summary=f"`expect=` can't be checked: {fault}" if fault else "",
                lapses=True,
            )


def _body(data: bytes, skipped: Any) -> Body:
    if not data:
        return Body(skipped=label(skipped))
    text = data.decode()
    return read_text(text, text)


def _breaches(meta: Mapping[str, Any], returned: Any, answer: Any) -> tuple[Breach, ...]:
    if "unchecked" in meta:
        raise ToolPulseError(f"the model raised {meta['unchecked']}")
    if "schema" not in meta:
        return model_breaches(answer, meta["problems"]) if "problems" in meta else ()
    check = _compiled(meta["schema"])
    if isinstance(check, str):
        raise ToolPulseError(check)
    try:
        breaches = check(answer)
        return () if breaches and answer is not returned and not check(returned) else breaches
    except Exception as error:  # such as a $ref that leads back to itself
        raise ToolPulseError(f"the schema raised {type(error).__name__}") from None


@lru_cache(REMEMBERED_SCHEMAS)
def _compiled(schema: str) -> Check | str:
    """The check, or else what is wrong with the schema."""
    try:
        return schema_check(json.loads(schema))
    except ToolPulseError as error:
        return str(error)
