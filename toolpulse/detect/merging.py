"""Makes one finding of alarms that are one change: a rename, a new envelope, fifty fields gone at once."""

from collections import defaultdict
from itertools import takewhile
from typing import Final

from toolpulse.baseline.comparison import ALIKE_NAMES, name_likeness
from toolpulse.calls import MINUTE
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import ToolView
from toolpulse.detect.phrases import listed, subject
from toolpulse.findings import RANK, Finding
from toolpulse.paths import Path, contains, render
from toolpulse.profile.arrays import Array
from toolpulse.profile.statuses import FAILURES
from toolpulse.profile.vocabulary import Aspect, Field

MANY: Final = 4
TOGETHER: Final = 30 * MINUTE
FRESH_SHARE: Final = 0.25  # of the missing field's calls in the baseline, for a field to be its successor

_VALUE_KINDS: Final = ("distribution", "stuck", "enum")
_SHAPE_KINDS: Final = {"type", "missing", "renamed", "moved", "envelope", "format"}
_OF_ANSWERS: Final = {*_SHAPE_KINDS, "column_moved", "error_body", "empty_rate"}
_TEXT_KINDS: Final = {"takeover", "label", "garbled", "script"}
_FOLLOW_FROM_A_REPLY: Final = {
    *_SHAPE_KINDS,
    *_TEXT_KINDS,
    *_VALUE_KINDS,
    "same_answer",
    "relation",
    "error_body",
    "empty_rate",
}
_GROUP_KINDS: Final = ("missing", "envelope", "type", "format")


def merge(view: ToolView, new: list[Alarm], call: Array | None) -> None:
    """Set `lead` on the new alarms that another one speaks for. `call` is the counts of their call."""
    new.sort(key=lambda alarm: (alarm.finding.kind != "takeover", alarm.finding.kind != "same_answer"))
    leads = [alarm for alarm in view.alarms if alarm.lead is None]
    for alarm in new:
        lead = next((lead for lead in leads if _speaks_for(view, lead, alarm)), None)
        if lead is None:
            leads.append(alarm)
        else:
            _put_under(lead, alarm)
    if call is not None:
        alike: dict[tuple[object, ...], list[Alarm]] = defaultdict(list)
        for alarm in new:
            found = alarm.finding
            if alarm.lead is None and found.kind in _GROUP_KINDS and found.field:
                parent = view.field(alarm).parent if found.kind == "missing" else None
                alike[found.kind, found.side, found.before, found.after, found.severity, parent].append(alarm)
        for group in alike.values():
            if group[0].finding.kind == "missing":
                _explain_missing(view, group, call)
            elif len(group) >= MANY:
                found = group[0].finding
                _gather(view, group, f"changed from {found.before} to {found.after}")


def _speaks_for(view: ToolView, lead: Alarm, alarm: Alarm) -> bool:
    first, second = lead.finding, alarm.finding
    if first.side != second.side or RANK[second.severity] > RANK[first.severity] or lead.over or alarm.over:
        return False
    if second.onset > first.detected_at + TOGETHER:
        return "reply" in first.evidence and "reply" in second.evidence
    if "reply" in first.evidence and second.kind in _FOLLOW_FROM_A_REPLY:
        return True
    if {first.kind, second.kind} & _TEXT_KINDS and {first.kind, second.kind} <= _TEXT_KINDS | _OF_ANSWERS:
        return second.onset >= first.onset - (first.detected_at - first.onset) - TOGETHER
    if {first.kind, second.kind} == {"status", "error_rate"}:
        return first.after in FAILURES or second.after in FAILURES
    if second.kind in _VALUE_KINDS:
        if first.kind == "distribution" and first.field == second.field and _is_of_precision(view, alarm):
            return True  # as when prices turn into cents
        return first.kind == "same_answer" or (
            first.field == second.field and first.kind in ("enum", "stuck", "format")
        )
    if second.kind == "column_moved" and first.kind in ("column_moved", "missing"):
        return True  # one column that comes or goes moves all those after it
    if _is_of_whole_format(first) and (_is_of_whole_format(second) or second.kind == "same_answer"):
        return True
    gathered = first.evidence.get("gathers") == [second.kind, second.after]
    return gathered and contains(_common_path(view, lead), view.field(alarm).path)


def _is_of_precision(view: ToolView, alarm: Alarm) -> bool:
    return view.signal(alarm).aspect is Aspect.PRECISION


def _is_of_whole_format(finding: Finding) -> bool:
    return finding.kind in ("type", "format") and finding.field is None and "gathers" not in finding.evidence


def _put_under(lead: Alarm, alarm: Alarm) -> None:
    alarm.lead = lead.finding.id
    if alarm.finding.kind == "takeover":
        lead.finding.evidence.setdefault("reply", alarm.finding.evidence["reply"])
    field = alarm.finding.field
    if field and field != lead.finding.field and field not in lead.finding.covers:
        lead.finding.covers.append(field)


def _common_path(view: ToolView, lead: Alarm) -> Path:
    return view.field(lead).path[: lead.finding.evidence["depth"]]


def _gather(view: ToolView, group: list[Alarm], change: str) -> None:
    """Restate the first alarm as being about the path above them all."""
    lead, finding = group[0], group[0].finding
    names = [alarm.finding.field or "" for alarm in group]
    levels = zip(*(view.field(alarm).path for alarm in group), strict=False)
    path = tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))
    finding.evidence |= {"gathers": [finding.kind, finding.after], "depth": len(path)}
    finding.field, finding.covers = render(path), names[:1]
    for alarm in group[1:]:
        _put_under(lead, alarm)
    lead.headline = f"{len(group)} fields of {subject(finding)} {change} ({listed(names)})"


def _explain_missing(view: ToolView, group: list[Alarm], call: Array) -> None:
    missing = [view.field(alarm) for alarm in group]
    fresh = _fresh_fields(view, missing[0], call, group[0].finding.onset)
    moves = {field.id: _same_name_elsewhere(field, fresh) for field in missing}
    homes = {moved.path[:-1] for moved in moves.values() if moved}
    if len(group) > 1 and len(homes) == 1 and all(moves.values()):
        _gather(view, group, "")
        finding = group[0].finding
        finding.kind, finding.before, finding.after = (
            "envelope",
            finding.field or "the top",
            render(*homes) or "the top",
        )
        place = f"into `{finding.after}`" if render(*homes) else "to the top"
        group[0].headline = f"the fields of {subject(finding)} moved {place} ({listed(finding.covers)})"
        return
    successors = {
        field.id: moves[field.id] or _renamed(view, field, missing, fresh, call) for field in missing
    }
    if len(group) >= MANY:
        renames = [successor for successor in successors.values() if successor]
        _gather(view, group, "were renamed" if len(renames) > len(group) / 2 else "are missing")
        return
    for alarm, field in zip(group, missing, strict=True):
        if successor := successors[field.id]:
            finding = alarm.finding
            finding.kind = "moved" if moves[field.id] else "renamed"
            finding.before, finding.after = finding.field or "", successor.name or ""
            verb = "moved" if moves[field.id] else "was renamed"
            alarm.headline = f"{subject(finding)} {verb} to `{successor.name}`"


def _fresh_fields(view: ToolView, missing: Field, call: Array, onset: float) -> list[Field]:
    """The fields in this call that the baseline hardly knows."""
    limit = FRESH_SHARE * view.baseline.seen(missing.signals.get(Aspect.TYPE))
    fresh = [
        field
        for field in view.layout.vocabulary.root(missing.root).descendants()
        if (types := field.signals.get(Aspect.TYPE))
        and call[types.seen]
        and (view.baseline.seen(types) < limit or field.born >= onset)
    ]
    return sorted(fresh, key=lambda field: (len(field.path), field.name))


def _same_name_elsewhere(missing: Field, fresh: list[Field]) -> Field | None:
    return next((field for field in fresh if field.path[-1] == missing.path[-1]), None)


def _renamed(
    view: ToolView, field: Field, missing: list[Field], fresh: list[Field], call: Array
) -> Field | None:
    """A new sibling of the same type: the only one, or else the one with the most similar name."""
    usual_types = view.baseline.shares(field.signals.get(Aspect.TYPE))
    siblings = [
        other
        for other in fresh
        if other.parent == field.parent
        and any(call[cell] and name in usual_types for name, cell in other.signals[Aspect.TYPE].cells.items())
    ]
    if len(siblings) == len(missing) == 1:
        return siblings[0]

    def likeness(other: Field) -> float:
        return name_likeness(field.path[-1], other.path[-1])

    best = max(siblings, key=likeness, default=None)
    return best if best and likeness(best) >= ALIKE_NAMES else None
