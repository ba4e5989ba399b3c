"""Says what differs between two definitions of a tool, and how much each difference matters."""

from collections.abc import Iterator
from typing import Final, NamedTuple

from toolpulse.calls import Severity
from toolpulse.decode.mcp.definitions import Aspect, Definition, Fact
from toolpulse.paths import WHOLE_BODY

ABSENT: Final = "absent"


class Difference(NamedTuple):
    aspect: Aspect
    field: str
    old: Fact | None
    new: Fact | None
    successor: str | None = None  # of a tool that has left the listing


class Assessment(NamedTuple):
    kind: str
    severity: Severity
    summary: str
    before: str
    after: str


def differences(old: Definition | None, new: Definition | None) -> Iterator[Difference]:
    if old is None or new is None:
        if old is not new:
            yield Difference("listing", WHOLE_BODY, Fact() if old else None, Fact() if new else None)
        return
    if old.id == new.id:
        return
    for aspect, before in old.facts.items():
        after = new.facts[aspect]
        for field, fact in (before | after).items():
            # What lies within a field that came or went is no news of its own.
            visible = fact.parent is None or (fact.parent in before and fact.parent in after)
            if visible and before.get(field) != after.get(field):
                yield Difference(aspect, field, before.get(field), after.get(field))


def assess(difference: Difference) -> Assessment:
    aspect, field, old, new, successor = difference
    if aspect == "listing":
        if successor:
            return Assessment(
                "tool_removed", "page", f"the tool was renamed to `{successor}`", "listed", successor
            )
        if new is None:
            return Assessment(
                "tool_removed", "page", "the server no longer lists this tool", "listed", ABSENT
            )
        return Assessment("tool_added", "notice", "the server now lists this tool", ABSENT, "listed")
    if aspect == "description":
        before, after = (fact.excerpt if fact else "" for fact in (old, new))
        return Assessment("description", "warning", "the tool's description changed", before, after)

    sent = aspect == "request"
    kind = "input_schema" if sent else "output_schema"
    if field == WHOLE_BODY:
        subject = "the inputSchema" if sent else "the outputSchema"
    else:
        subject = f"the {'declared argument' if sent else 'declared field'} `{field}`"
    breaks, change = _input_change(old, new) if sent else _output_change(old, new)
    if sent and new and new.required and not (old and old.required):
        kind, breaks, change = "required_argument", True, "is now required"
    return Assessment(kind, "page" if breaks else "warning", f"{subject} {change}", _shown(old), _shown(new))


def _input_change(old: Fact | None, new: Fact | None) -> tuple[bool, str]:
    if old is None or new is None:
        return False, "is new" if new else "is gone"
    if _kinds(old) and _kinds(new) and not _kinds(old) & _kinds(new):
        return True, f"changed from {_types(old)} to {_types(new)}"
    return False, _lesser_change(old, new)


def _output_change(old: Fact | None, new: Fact | None) -> tuple[bool, str]:
    if old and old.required and new is None:
        return True, "is gone, and was required"
    return _input_change(old, new)


def _lesser_change(old: Fact, new: Fact) -> str:
    changes = (
        (old.types != new.types, f"changed from {_types(old)} to {_types(new)}"),
        (old.required != new.required, "is now required" if new.required else "is no longer required"),
        (old.values != new.values, "allows other values"),
        (old.constraints != new.constraints, "has other constraints or another default"),
        (old.words != new.words, "has another description"),
    )
    return ", and ".join(change for differs, change in changes if differs)


def _kinds(fact: Fact) -> set[str]:
    """Two optional types have null in common, which helps no caller."""
    return {"number" if name == "integer" else name for name in fact.types} - {"null"}


def _types(fact: Fact) -> str:
    return " or ".join(fact.types) or "any type"


def _shown(fact: Fact | None) -> str:
    return ABSENT if fact is None else f"{_types(fact)}{', required' if fact.required else ''}"
