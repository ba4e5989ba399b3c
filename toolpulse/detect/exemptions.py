"""Why a finding may be quieter than its kind. A finding names the exemption that lowered it."""

from collections.abc import Callable
from typing import Final, NamedTuple

from toolpulse.baseline.counts import SEEN
from toolpulse.calls import DAY, HOUR, MINUTE, Severity
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.blame import new_agents
from toolpulse.detect.detectors import slices
from toolpulse.detect.detectors.enums import EnumDetector
from toolpulse.detect.detectors.formats import FormatDetector
from toolpulse.detect.detectors.rates import RateDetector
from toolpulse.detect.detectors.relations import RelationDetector
from toolpulse.detect.detectors.seldom import SeldomDetector, owner
from toolpulse.detect.detectors.shape import ShapeDetector, was_free_text
from toolpulse.detect.feed_exemptions import has_run_out, is_new_record, is_odd_record, was_seen_before
from toolpulse.detect.interface import ToolView
from toolpulse.findings import RANK
from toolpulse.kinds import KINDS
from toolpulse.profile.vocabulary import Aspect
from toolpulse.readers.registry import READERS

PAGES_BELOW: Final = 0.01
ONCE_COMMON: Final = 0.05  # of one day's calls, which chance takes further than a week's
KNOWN_TYPE_CALLS: Final = 20  # a field that was null in all but this many calls has no type yet
CHURNING_KEYS: Final = 3
TAKEOVER_SHARE: Final = 0.5
OWN_FORMAT_SHARE: Final = 0.8
CLEAN_SETTLED_CALLS: Final = 5
RECURRING_PERIODS: Final = (DAY, 7 * DAY)
RECURRING_LEEWAY: Final = 90 * MINUTE


class Exemption(NamedTuple):
    name: str
    applies: Callable[[ToolView, Alarm], bool]
    to: Severity = "warning"
    detectors: tuple[str, ...] = (ShapeDetector.name,)  # whose alarms it lowers; none means everyone's
    loudest: Severity = "page"  # that it lowers
    when_pinned: bool = True  # a reviewed baseline leaves less room for doubt


def grade(view: ToolView, alarm: Alarm) -> tuple[Severity, str]:
    """The alarm's severity, and the name of the exemption that lowered it, if any did."""
    severity, lowered_by = KINDS[alarm.finding.kind].severity, ""
    if alarm.doubt and severity == "page":
        severity, lowered_by = "warning", alarm.doubt
    for exemption in EXEMPTIONS:
        if (
            RANK[exemption.to] < RANK[severity] <= RANK[exemption.loudest]
            and (not exemption.detectors or _worded_by(view, alarm) in exemption.detectors)
            and (exemption.when_pinned or not view.baseline.pinned[alarm.signal])
            and exemption.applies(view, alarm)
        ):
            severity, lowered_by = exemption.to, exemption.name
    return severity, lowered_by


def _worded_by(view: ToolView, alarm: Alarm) -> str:
    if alarm.detector == slices.SliceDetector.name and alarm.recovery.outcome is not None:
        return slices.owner(view, alarm).name
    return owner(view.signal(alarm)).name if alarm.detector == SeldomDetector.name else alarm.detector


def _is_first_value(view: ToolView, alarm: Alarm) -> bool:
    """The first value of a field that has only ever been null is news, but breaks nothing."""
    signal, normal, outcome = view.signal(alarm), alarm.recovery.normal, alarm.recovery.outcome
    if signal.aspect is not Aspect.TYPE or outcome == "null" or "null" not in normal:
        return False
    typed = sum(share for name, share in normal.items() if name not in ("null", outcome))
    return typed * view.baseline.seen(signal) < KNOWN_TYPE_CALLS


def _is_young_field(view: ToolView, alarm: Alarm) -> bool:
    field, is_gone = view.field(alarm), view.signal(alarm).aspect is Aspect.PRESENCE
    is_young = view.is_young(field, alarm.finding.onset)
    return is_gone and is_young and not view.past.came_with_a_change(field.born)


def _is_argument(view: ToolView, alarm: Alarm) -> bool:
    return alarm.finding.side == "request"


def _was_common(view: ToolView, alarm: Alarm) -> bool:
    outcome = alarm.recovery.outcome or SEEN
    is_own = view.baseline.pinned[alarm.signal] or alarm.scope
    earlier = 0.0 if is_own else view.known.peak(view.signal(alarm), outcome)
    return alarm.recovery.normal.get(outcome, 0) >= PAGES_BELOW or earlier >= ONCE_COMMON


def _is_revert(view: ToolView, alarm: Alarm) -> bool:
    is_gone = view.signal(alarm).aspect is Aspect.PRESENCE
    return view.past.was_normal(alarm.signal, alarm.recovery.outcome) or (
        is_gone and view.past.came_with_a_change(view.field(alarm).born)
    )


def _is_map_entry(view: ToolView, alarm: Alarm) -> bool:
    """Whether the field's siblings are all of one type and keep arriving, like the entries of a small map."""
    if view.signal(alarm).aspect is not Aspect.PRESENCE:
        return False
    parent = view.layout.vocabulary.fields[view.field(alarm).parent or 0]
    known = [
        (sibling, next(iter(types)))
        for sibling in parent.children.values()
        if (types := view.baseline.shares(sibling.signals.get(Aspect.TYPE)))
    ]
    arrivals = {
        sibling.born // DAY for sibling, _ in known if sibling.born > max(parent.born, view.first_seen)
    }
    return len(arrivals) >= CHURNING_KEYS and len({kind for _, kind in known}) == 1


def _is_some_free_text(view: ToolView, alarm: Alarm) -> bool:
    """Free text can look like anything, so only a wholesale change counts."""
    recovery = alarm.recovery
    sign_in_page = not view.field(alarm).path and recovery.outcome == "html"
    taken_over = min(recovery.rate(recovery.current), alarm.item_share) >= TAKEOVER_SHARE
    return was_free_text(view, alarm) and not sign_in_page and (recovery.outcome == "empty" or not taken_over)


def _has_loose_format(view: ToolView, alarm: Alarm) -> bool:
    """Whether so many of the tool's texts are plain that its callers can't be relying on a format."""
    is_format = view.signal(alarm).aspect is Aspect.TEXT_FORMAT
    return is_format and all(alarm.recovery.normal.get(name, 0) < OWN_FORMAT_SHARE for name in READERS)


def _is_own_job(view: ToolView, alarm: Alarm) -> bool:
    """A new job that gets different answers, while the known agents get theirs, is no break."""
    if new_agents(view, alarm) and alarm.settled_calls >= CLEAN_SETTLED_CALLS:
        return True
    earlier = view.past.healed_before(alarm.signal, alarm.recovery.outcome)
    hit = set(alarm.hit_agents)
    return bool(hit) and any(not each.paged and hit <= set(each.agents) for each in earlier)


def _is_recurring(view: ToolView, alarm: Alarm) -> bool:
    """Whether the same thing began a day or a week before, and this time has not lasted much longer."""
    onset, now = alarm.finding.onset, max(view.last_call, alarm.finding.detected_at)
    return any(
        not each.paged
        and any(abs(onset - each.onset - period) <= RECURRING_LEEWAY for period in RECURRING_PERIODS)
        and now - onset <= 2 * each.duration + HOUR
        for each in view.past.healed_before(alarm.signal, alarm.recovery.outcome)
    )


_SHAPE_OR_FORMAT: Final = (ShapeDetector.name, FormatDetector.name)
_SHAPE_OR_ENUM: Final = (ShapeDetector.name, EnumDetector.name)
EXEMPTIONS: Final = (
    Exemption("first_value", _is_first_value, to="notice"),
    Exemption("young_field", _is_young_field, to="notice"),
    Exemption("seen_before", was_seen_before, to="notice", detectors=_SHAPE_OR_ENUM, when_pinned=False),
    Exemption("new_record", is_new_record, to="notice", detectors=_SHAPE_OR_ENUM, when_pinned=False),
    Exemption("ran_out", has_run_out, to="notice", detectors=(RateDetector.name,)),
    Exemption("argument", _is_argument),
    Exemption("was_common", _was_common, detectors=_SHAPE_OR_FORMAT),
    Exemption("revert", _is_revert, detectors=_SHAPE_OR_FORMAT, when_pinned=False),
    Exemption("loose_format", _has_loose_format, detectors=(FormatDetector.name,)),
    Exemption("map_entry", _is_map_entry, when_pinned=False),
    Exemption("free_text", _is_some_free_text, when_pinned=False),
    Exemption("odd_record", is_odd_record, when_pinned=False),
    Exemption("own_job", _is_own_job, detectors=_SHAPE_OR_FORMAT),
    Exemption("own_job", _is_own_job, to="notice", detectors=(RelationDetector.name,), when_pinned=False),
    Exemption("recurring", _is_recurring, to="notice", detectors=(), loudest="warning"),
)
