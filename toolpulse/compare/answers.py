"""What differs between a call's old answers and its new ones: the outcome first, and then the content."""

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, Final

import msgspec
from msgspec import UNSET

from toolpulse.answers.contents import contents, is_error_body
from toolpulse.answers.templates import template
from toolpulse.compare.fields import Index, field_changes
from toolpulse.compare.records import BREAK, Answer, Change, quoted
from toolpulse.compare.replies import says_error, says_nothing
from toolpulse.compare.texts import format_of, text_changes
from toolpulse.decode.mcp.results import STRUCTURED, TEXT
from toolpulse.readers.registry import JSON, TITLES

# These tell of the caller's key, its pace or the server's health, and nothing of what the tool returns.
UNTELLING_STATUSES: Final = (401, 403, 407, 408, 429, 500, 502, 503, 504)
LONGEST_ERROR: Final = 200


def why_untelling(answers: list[Answer]) -> str | None:
    """The reason why none of these answers shows how the tool works, if none does."""
    if all(each.unanswered or each.status in UNTELLING_STATUSES for each in answers):
        return _failure(answers[0])
    return None


def answer_changes(olds: list[Answer], news: list[Answer], arguments: Any, usual: Index) -> list[Change]:
    if not {*map(_encoded, olds)}.isdisjoint(map(_encoded, news)):
        return []
    found = list(_redirects(olds, news))
    before, after = ([each for each in side if not each.failed] for side in (olds, news))
    if not after:
        failed = [old for old in olds if old.failed]
        return found + list(_errors(failed, news, arguments) if failed else _now_fails(news[0]))
    if not before:
        return [*found, _no_longer_fails(olds[0], after[0])]
    if found and all(each.redirect and (each.status or 0) >= 300 for each in after):
        return found  # it was not followed, so there is no more to compare
    return found + _contents(before, after, arguments, usual)


def _encoded(answer: Answer) -> bytes:
    """To Python, 1 equals true."""
    return msgspec.json.encode(answer, order="sorted")


def _redirects(olds: list[Answer], news: list[Answer]) -> Iterator[Change]:
    if all(new.redirect for new in news) and not any(old.redirect for old in olds):
        place = quoted(news[0].redirect)
        yield Change("redirect", BREAK, f"the address now redirects to {place}", after=place[1:-1])


def _now_fails(new: Answer) -> Iterator[Change]:
    yield Change(
        "error_rate",
        BREAK,
        f"the call worked before, and now fails: {_failure(new)}",
        None,
        "success",
        "error",
    )


def _no_longer_fails(old: Answer, new: Answer) -> Change:
    if not old.unanswered and (_is_hidden_error(new) or (new.body is not UNSET and new.body == old.body)):
        summary = f"the error {quoted(_content(new))} now comes as a success"
        return Change("error_body", BREAK, summary, None, "error", "success")
    return Change(
        "error_rate",
        "notice",
        f"the call failed before ({_failure(old)}), and now works",
        None,
        "error",
        "success",
    )


def _errors(olds: list[Answer], news: list[Answer], arguments: Any) -> Iterator[Change]:
    """Callers branch on a status, while an error's wording and fields are for the model to read."""
    summary = f"the error was {_failure(olds[0])}, and is now {_failure(news[0])}"
    if not {(old.status, old.unanswered) for old in olds} & {(new.status, new.unanswered) for new in news}:
        before, after = (str(each.status or "no answer") for each in (olds[0], news[0]))
        yield Change("status", "warning" if why_untelling(olds) else BREAK, summary, None, before, after)
        return
    bodies = [[each.body for each in side if type(each.body) in (dict, list)] for side in (olds, news)]
    if all(bodies):
        for change in field_changes(bodies[0], bodies[1], {}):
            severity = "notice" if change.severity == "notice" else "warning"
            yield change._replace(severity=severity, summary=f"in the error, {change.summary}")  # type: ignore[arg-type]
        return
    was, now = (
        {template(_failure(each).replace("`", ""), arguments) for each in side} for side in (olds, news)
    )
    if len(was) == 1 and not was & now:
        yield Change("value", "warning", summary, None, "an error", "another error")


def _contents(olds: list[Answer], news: list[Answer], arguments: Any, usual: Index) -> list[Change]:
    for has_become, describe in ((_is_hidden_error, _hidden_error), (_is_blank, _nothing_now)):
        if all(map(has_become, news)):
            if not any(map(has_become, olds)):
                return [describe(olds[0], news[0])]
            olds = list(filter(has_become, olds))
        elif all(map(has_become, olds)):
            summary = f"the answer was {quoted(_content(olds[0]))}, and now has content"
            return [Change("value", "notice", summary, None, "nothing", "content")]
        else:  # as with a server that does a thing only once
            olds, news = ([each for each in side if not has_become(each)] for side in (olds, news))
    found = list(_carriers(olds, news))
    for carrier in (attrgetter("body"), attrgetter("structured")):
        before, after = (
            [body for each in side if (body := carrier(each)) is not UNSET] for side in (olds, news)
        )
        if before and after:
            known = {_gist(change) for change in found}
            is_copy = any(map(_repeats_its_text, olds)) and any(map(_repeats_its_text, news))
            changes = _bodies(before, after, arguments, usual)
            found += [
                change
                for change in changes
                if _gist(change) not in known
                and not (known and is_copy and change.kind in ("value", "empty_rate"))
            ]
    if not any(change.severity == BREAK for change in found):
        found += _labels(olds, news)
    return found


def _bodies(olds: list[Any], news: list[Any], arguments: Any, usual: Index) -> list[Change]:
    before, after = ([body for body in side if type(body) is str] for side in (olds, news))
    if before and after:
        return text_changes(before, after, arguments)
    if len(before) == len(olds) or len(after) == len(news):
        was, now = (TITLES[format_of(side[0]) if type(side[0]) is str else JSON] for side in (olds, news))
        return [Change("format", BREAK, f"the answer changed format from {was} to {now}", None, was, now)]
    return field_changes(
        [body for body in olds if type(body) is not str], [b for b in news if type(b) is not str], usual
    )


def _carriers(olds: list[Answer], news: list[Answer]) -> Iterator[Change]:
    was, now = ([set(_carried_in(each)) for each in side] for side in (olds, news))
    for name in sorted(set.intersection(*was).difference(*now)):
        summary = (
            f"the answer is no longer in {quoted(name)}" if olds[0].status is None else "the body is gone"
        )
        if unread := news[0].unread:
            summary = f"the answer can no longer be read: it is {unread.replace('_', ' ')}"
        yield Change("carrier", BREAK, summary, None, name, "absent")
    for name in sorted(set.intersection(*now).difference(*was)):
        yield Change("carrier", "notice", f"the answer now also has {quoted(name)}", None, "absent", name)


def _carried_in(answer: Answer) -> Iterator[str]:
    yield from answer.parts
    if answer.body is not UNSET:
        yield TEXT
    if answer.structured is not UNSET:
        yield STRUCTURED


def _labels(olds: list[Answer], news: list[Answer]) -> Iterator[Change]:
    labels: dict[str, tuple[str, Callable[[Answer], object]]] = {
        "status": ("the status", lambda answer: answer.status),
        "content_type": ("the answer's Content-Type", lambda answer: answer.media_type),
    }
    for kind, (what, label) in labels.items():
        if not set(map(label, olds)) & set(map(label, news)):
            before, after = (quoted(str(label(each) or "none")) for each in (olds[0], news[0]))
            yield Change(
                kind, "warning", f"{what} changed from {before} to {after}", None, before[1:-1], after[1:-1]
            )


def _gist(change: Change) -> tuple[str, ...]:
    """The same for a change in an answer's text and in its structuredContent, which may wrap it."""
    last = (change.field or "").rpartition(".")[2].rpartition("]")[2]
    return change.kind, last, change.after.rpartition(".")[2]


def _repeats_its_text(answer: Answer) -> bool:
    return type(answer.structured) is dict and list(answer.structured.values()) == [answer.body]


def _content(answer: Answer) -> Any:
    return next((body for body in (answer.body, answer.structured) if body is not UNSET), "")


def _is_hidden_error(answer: Answer) -> bool:
    body = _content(answer)
    return says_error(body) if type(body) is str else is_error_body(body)


def _is_blank(answer: Answer) -> bool:
    """An object with empty lists is not: it still has fields to compare."""
    body = _content(answer)
    if answer.parts or answer.unread or (type(body) is dict and body):
        return False
    return contents(body).empty or (type(body) is str and says_nothing(body))


def _hidden_error(old: Answer, new: Answer) -> Change:
    summary = f"the call now gives an error as a success: {quoted(_content(new), LONGEST_ERROR)}"
    return Change("error_body", BREAK, summary, None, "success", "error")


def _nothing_now(old: Answer, new: Answer) -> Change:
    summary = f"the call found something before, and nothing now: {quoted(_content(new))}"
    return Change("empty_rate", BREAK, summary, None, "something", "nothing")


def _failure(answer: Answer) -> str:
    said = answer.error or (answer.body if answer.body is not UNSET and answer.body else None)
    parts = (answer.status and f"HTTP {answer.status}", said and quoted(said, LONGEST_ERROR))
    return " ".join(str(part) for part in parts if part)
