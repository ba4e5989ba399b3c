"""Changes that break a parser: a field's type, its presence, or the format of its text."""

from typing import ClassVar, Final

from toolpulse.calls import DAY, Severity
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.course import SEEN
from toolpulse.detect.phrases import subject
from toolpulse.detect.scene import Scene, Stretch, counts_of
from toolpulse.detect.surge import SurgeDetector
from toolpulse.paths import ITEM
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import SHAPE, Aspect, Field

WATCHED_BELOW: Final = 0.10
PAGES_BELOW: Final = 0.01
KNOWN_TYPE_CALLS: Final = 20  # a field that was null in all but this many calls has no type yet
ODD_ITEM_SHARE: Final = 0.10
CHURNING_KEYS: Final = 3
TAKEOVER_SHARE: Final = 0.5

_STRING_HOLDS: Final = {"json": "JSON in a string", "html": "HTML", "number": "a number in a string"}


class ShapeDetector(SurgeDetector):
    name: ClassVar[str] = "shape"

    def watched(self, scene: Scene) -> Array:
        layout = scene.layout
        mask: Array = layout.cells_with(*SHAPE) & ~layout.cells_named("present")
        return mask & (scene.baseline.rates < WATCHED_BELOW)

    def explain(self, scene: Scene, stretch: Stretch, alarm: Alarm) -> bool:
        finding, field, outcome = alarm.finding, scene.field(alarm), str(alarm.course.outcome)
        usual = [str(name) for name, share in alarm.course.normal.items() if share >= WATCHED_BELOW]
        finding.before, finding.after = " or ".join(usual), outcome
        aspect, who = scene.signal(alarm).aspect, subject(finding)
        if field.root == "carrier":
            finding.kind, finding.before = "carrier", str(field.path[-1])
            alarm.headline = f"the answer is no longer in `{finding.before}`"
        elif aspect is Aspect.PRESENCE:
            finding.kind, alarm.headline = "missing", f"{who} is missing"
        elif aspect is Aspect.FORMAT:
            finding.kind = "format"
            alarm.headline = f"{who} changed format from {finding.before} to {outcome}"
        else:
            finding.kind = "type"
            alarm.headline = f"{who} changed from {finding.before} to {outcome}"
            if outcome == "string" and (holds := _what_it_holds(stretch, alarm, field)):
                alarm.headline += f" ({holds})"
        return True

    def grade(self, scene: Scene, alarm: Alarm) -> Severity:
        field, aspect, course = scene.field(alarm), scene.signal(alarm).aspect, alarm.course
        outcome = course.outcome or SEEN
        if aspect is Aspect.TYPE and outcome != "null" and not _has_a_type(scene, alarm):
            return "notice"
        if aspect is Aspect.PRESENCE and scene.is_young(field, alarm.finding.onset):
            return "warning" if scene.memory.came_with_a_change(field.born) else "notice"
        if field.root == "request" or course.normal.get(outcome, 0) >= PAGES_BELOW:
            return "warning"
        if not scene.baseline.pinned[alarm.signal] and _may_be_harmless(scene, alarm):
            return "warning"
        return "page"


def _what_it_holds(stretch: Stretch, alarm: Alarm, field: Field) -> str | None:
    formats = counts_of(field.signals[Aspect.FORMAT], stretch.profile.counts[:, alarm.position])
    return next((phrase for name, phrase in _STRING_HOLDS.items() if name in formats), None)


def _has_a_type(scene: Scene, alarm: Alarm) -> bool:
    """Not so a field that has only ever been null: its first value is news, but breaks nothing."""
    course = alarm.course
    typed = sum(share for name, share in course.normal.items() if name not in ("null", course.outcome))
    return "null" not in course.normal or typed * scene.baseline.seen(scene.signal(alarm)) >= KNOWN_TYPE_CALLS


def _may_be_harmless(scene: Scene, alarm: Alarm) -> bool:
    field, aspect, course = scene.field(alarm), scene.signal(alarm).aspect, alarm.course
    if scene.memory.was_normal(alarm.signal, course.outcome):
        return True  # a revert
    if aspect is Aspect.PRESENCE and (
        scene.memory.came_with_a_change(field.born) or _keys_churn(scene, field)
    ):
        return True
    if aspect is Aspect.FORMAT and course.normal.get("text", 0) >= WATCHED_BELOW:
        # Free text can look like anything, so only a wholesale change counts.
        sign_in_page = not field.path and course.outcome == "html"
        taken_over = min(course.rate(course.current), alarm.item_share) >= TAKEOVER_SHARE
        return not sign_in_page and (course.outcome == "empty" or not taken_over)
    # One odd record in a list that is fetched again and again is in every call, and is still one record.
    gap = aspect is not Aspect.TYPE or course.outcome == "null"
    return gap and ITEM in field.path and scene.rhythm.repetitive and alarm.item_share < ODD_ITEM_SHARE


def _keys_churn(scene: Scene, field: Field) -> bool:
    """Whether the field's siblings are all of one type and keep arriving, like the entries of a small map."""
    assert field.parent is not None
    parent = scene.layout.vocabulary.fields[field.parent]
    known = [
        (sibling, next(iter(types)))
        for sibling in parent.children.values()
        if (types := scene.baseline.shares(sibling.signals.get(Aspect.TYPE)))
    ]
    arrivals = {
        sibling.born // DAY for sibling, _ in known if sibling.born > max(parent.born, scene.first_seen)
    }
    return len(arrivals) >= CHURNING_KEYS and len({kind for _, kind in known}) == 1
