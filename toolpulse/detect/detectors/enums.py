"""A value that an enum didn't have, or the same values in another case."""

from typing import ClassVar, Final

from toolpulse.baseline.counts import counts_of, shares
from toolpulse.baseline.movement import Motion, motion
from toolpulse.calls import DAY
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.fast_test import FastTestDetector
from toolpulse.detect.interface import CallRange, ToolView
from toolpulse.detect.phrases import listed, subject
from toolpulse.profile.vocabulary import OTHER, Aspect

WATCHED_BELOW: Final = 0.01
OPEN_ENDED_FROM: Final = 2  # values that came after the baseline's first day, or were the main one before it
COMMON_VALUE_SHARE: Final = 0.1
MAIN_VALUE_SHARE: Final = 0.5


class EnumDetector(FastTestDetector):
    name: ClassVar[str] = "enums"
    aspects: ClassVar[tuple[Aspect, ...]] = (Aspect.VALUE,)
    watched_below: ClassVar[float] = WATCHED_BELOW

    def explain(self, view: ToolView, call_range: CallRange, alarm: Alarm) -> bool:
        finding, value = alarm.finding, str(alarm.recovery.outcome)
        usual = {name: share for name, share in alarm.recovery.normal.items() if name != value}
        if not usual:
            return False
        earlier = other_spelling(alarm)
        shown = counts_of(view.signal(alarm), call_range.profile.counts[:, alarm.position])
        is_respelled = earlier is not None and earlier not in shown and usual[earlier] >= COMMON_VALUE_SHARE
        if not (view.baseline.pinned[alarm.signal] or is_respelled) and (
            OTHER in usual
            or motion(view.baseline, view.signal(alarm), shares(usual)) is Motion.MOVING
            or _is_open_ended(view, alarm)
        ):
            return False
        finding.kind, finding.before, finding.after = "enum", listed(list(map(str, usual)), '"'), f'"{value}"'
        if earlier is not None:
            finding.before = f'"{earlier}"'
            alarm.headline = f"{subject(finding)} changed spelling from {finding.before} to {finding.after}"
        elif value == OTHER:
            finding.after = "other values"
            alarm.headline = f"{subject(finding)} has values unlike its usual {finding.before}"
        else:
            is_known = value in alarm.recovery.normal or view.known.peak(view.signal(alarm), value)
            age = "rare" if is_known else "new"
            alarm.headline = f"{subject(finding)} has the {age} value {finding.after}"
        return True


def other_spelling(alarm: Alarm) -> str | None:
    """The usual value, if there is one, of which the alarm's value is another spelling."""
    value, usual = str(alarm.recovery.outcome), map(str, alarm.recovery.normal)
    return next((name for name in usual if name != value and _folded(name) == _folded(value)), None)


def _folded(value: str) -> str:
    return "".join(filter(str.isalnum, value.casefold()))


def _is_open_ended(view: ToolView, alarm: Alarm) -> bool:
    """Whether new values keep turning up anyway, as with cities or headlines."""
    history, signal = view.history, view.signal(alarm)
    replaced = [
        name
        for name in signal.cells
        if name not in alarm.recovery.normal and view.known.peak(signal, name) >= MAIN_VALUE_SHARE
    ]
    if len(replaced) >= OPEN_ENDED_FROM:
        return True
    earlier = history.ends <= alarm.finding.onset
    seen = history.columns(list(signal.cells.values()))[earlier] > 0
    if not seen.any():
        return False
    firsts = history.starts[earlier][seen.argmax(axis=0)][seen.any(axis=0)]
    return bool((firsts > firsts.min() + DAY).sum() >= OPEN_ENDED_FROM)
