"""The shield between a decorated function and its caller."""

import json
from decimal import Decimal
from typing import Any

from toolpulse.capture.sdk.hooks import NO_RESULT, Blocked, ToolCall
from toolpulse.capture.sdk.snapshot import Snapshot, snapshot
from toolpulse.shield import exact, outcomes
from toolpulse.shield.book import Book
from toolpulse.shield.rules import Rule


def shield(
    book: Book, call: ToolCall, environment: str | None, request: Snapshot, response: Snapshot
) -> dict[str, str]:
    """Replaces the call's result if its tool's rule says so, and returns the mark for its record."""
    if (rule := book.rule(call.tool, environment)) is None:
        return {}
    try:
        outcome = outcomes.EXPIRED if book.has_expired else _judge(rule, call, request, response)
    except (exact.AmbiguousError, RecursionError):
        outcome = outcomes.UNREADABLE
    except Exception:
        outcome = outcomes.FAULT
    return {outcomes.META_KEY: outcome} if outcome else {}


def _judge(rule: Rule, call: ToolCall, request: Snapshot, response: Snapshot) -> str | None:
    """It judges the snapshot, which is what the monitor sees."""
    if response.skipped == "too_large" or len(response.data) > outcomes.MAX_ANSWER_BYTES:
        return outcomes.TOO_LARGE
    if response.skipped:
        return outcomes.UNREADABLE

    def arguments() -> Any:
        return json.loads(request.data or b"null")

    returned, may_block = exact.loads(response.data.decode()), rule.may_block("function")
    answer = exact.read(returned) if type(returned) is str else returned
    if (verdict := rule.judge(answer, arguments, may_block)) is None:
        return None
    if verdict.outcome == outcomes.REPAIRED:
        if (result := _as_result(rule, call.result, verdict.answer)) is NO_RESULT:
            verdict = rule.refuse(rule.shown(answer, arguments), may_block)
        else:
            call.result = result
    if verdict.outcome == outcomes.BLOCKED:
        call._result, call.error = NO_RESULT, Blocked(outcomes.refusal(call.tool))
    return verdict.outcome


def _as_result(rule: Rule, original: Any, repaired: Any) -> Any:
    """JSON text for text. Otherwise the steps run on a copy of the original, whose other objects stay the
    same.

    That fails where a step would have to reach into a model or a dataclass, or a float would round a number.
    """
    if type(original) is str:
        return exact.dumps(repaired, original)
    try:
        result = _native(rule.apply(original))
    except ArithmeticError:
        return NO_RESULT
    return result if json.loads(snapshot(result).data) == json.loads(exact.dumps(repaired)) else NO_RESULT


def _native(value: Any) -> Any:
    if type(value) is dict:
        return {key: _native(item) for key, item in value.items()}
    if type(value) is list:
        return [_native(item) for item in value]
    if type(value) is not exact.Number:
        return value
    number = json.loads(value)
    if Decimal(repr(number)) != Decimal(value):
        raise ArithmeticError
    return number
