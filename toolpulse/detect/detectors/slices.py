"""Tests each slice of a tool's calls against its own past, and finds where other alarms are concentrated."""

from collections.abc import Iterable, Iterator
from itertools import chain
from math import log
from typing import ClassVar, Final

import msgspec

from toolpulse.baseline.counts import SEEN, shares
from toolpulse.baseline.normal import TIME_TO_LEARN
from toolpulse.baseline.slices import RATES, THE_REST, Division, Slice, Slices, Streak
from toolpulse.calls import HOUR, MINUTE
from toolpulse.detect import concentration, slice_shifts
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.concentration import Tally
from toolpulse.detect.detectors.enums import EnumDetector
from toolpulse.detect.detectors.formats import FormatDetector
from toolpulse.detect.detectors.rates import RateDetector
from toolpulse.detect.detectors.relations import RelationDetector, is_learned
from toolpulse.detect.detectors.shape import WATCHED_BELOW, ShapeDetector
from toolpulse.detect.fast_test import DISTINCT_REQUESTS, NEW_SCORE, SEEN_SCORE, FastTestDetector
from toolpulse.detect.interface import NEARLY_ALL, CallRange, Detector, ToolView, count_items
from toolpulse.detect.session_test import DISTINCT_CALLERS, score
from toolpulse.detect.shift_wording import ShiftDetector
from toolpulse.detect.shifts import is_material
from toolpulse.findings import Slicing
from toolpulse.profile.arrays import Array, widened
from toolpulse.profile.vocabulary import STORED_AS, VOID, Aspect, Signal

BLOCK_SAMPLES: Final = 4
BLOCK_TIME: Final = 30 * MINUTE
REMEMBERED_SAMPLES: Final = 2000
FEWEST_PAST: Final = 12  # samples of a signal in a slice
RARE_BELOW: Final = 0.1  # of those
NEVER_BELOW: Final = 0.01
FEWEST_HITS: Final = 4
MOST_HITS: Final = 100
MOST_STREAKS: Final = 64
BROKEN_FROM: Final = 0.5
LENT_FACTOR: Final = (
    10  # the whole tool's past adds this much to a slice's, for an outcome that neither has seen
)
ONE_CALLER_FOR: Final = 2 * HOUR
VARIETY_MEMORY: Final = 20  # samples

_GAPS: Final = ("null", "empty", "absent")  # what the world may do to one record


class SliceDetector(Detector):
    name: ClassVar[str] = "slices"
    slices: Slices = msgspec.field(default_factory=Slices)
    # For each open alarm, by its finding's id: its signal and onset, and each dimension's tallies by slice.
    followed: dict[str, tuple[int, float, dict[str, dict[int, Tally]]]] = {}

    def on_calls(self, view: ToolView, call_range: CallRange) -> Iterator[Alarm]:
        profile, columns = call_range.profile, self.slices.columns
        if not (samples := self.slices.samples(profile, call_range.start, call_range.stop)):
            return
        columns.use(view.layout)
        alarms = [alarm for alarm in view.alarms if alarm.signal != VOID]
        followed = [a for a in alarms if a.recovery.outcome is not None and a.finding.id in self.followed]
        last, shown = -1, columns.cells
        for position, division, part in samples:
            if position != last:
                last, shown = position, profile.evidence[columns.cells, position]
            for alarm in followed:
                self._tally(view, alarm, division, part, profile.evidence[:, position])
            streaks = self._follow_streaks(view, call_range, position, division, part, shown, alarms)
            block = self._fill_block(view, call_range, position, division, part, shown, alarms)
            for alarm in chain(streaks, block):
                alarm.position = position
                alarms.append(alarm)
                yield alarm

    def on_close(self, view: ToolView, window: Array, time: float) -> Iterable[Alarm]:
        if not view.alarms and not self.followed:
            return ()
        self.slices.columns.use(view.layout)
        alarms = {a.finding.id: a for a in view.alarms if a.signal != VOID and a.finding.side == "response"}
        for ended in [name for name in self.followed if name not in alarms]:
            signal, onset, _ = self.followed.pop(ended)
            if any((normal.signal, normal.onset) == (signal, onset) for normal in view.past.normals):
                self._relearn(signal)
        for name, alarm in alarms.items():
            if name not in self.followed:
                self.followed[name] = (alarm.signal, alarm.finding.onset, {})
                self._withdraw_hits(alarm)
            if not alarm.over:
                (self._locate_shift if alarm.recovery.outcome is None else self._locate)(alarm)
        return ()

    def on_taken_as_normal(self, alarm: Alarm) -> None:
        self._relearn(alarm.signal)

    def on_purged(self, since: float, until: float) -> None:
        if any(part.born < until and part.last >= since for part in self.slices.each()):
            self.slices = Slices()  # a slice's past does not say when it saw what

    def follow(self, view: ToolView, alarm: Alarm, call_range: CallRange, after: int) -> None:
        owner(view, alarm).follow(view, alarm, call_range, after)

    def describe(self, view: ToolView, alarm: Alarm) -> None:
        owner(view, alarm).describe(view, alarm)

    def listing(self) -> tuple[list[Slicing], int]:
        """And how many arguments and signals found no room."""
        found = [
            Slicing(division.dimension.name, len(division.named), division.dropped)
            for division in self.slices.divisions
            if len(division.slices) > 1
        ]
        return found, len(self.slices.dropped) + self.slices.columns.dropped * bool(found)

    def _follow_streaks(
        self,
        view: ToolView,
        call_range: CallRange,
        position: int,
        division: Division,
        part: Slice,
        shown: Array,
        alarms: list[Alarm],
    ) -> Iterator[Alarm]:
        columns, profile = self.slices.columns, call_range.profile
        time, membership = float(profile.times[position]), profile.memberships[position]
        call = view.calls + position - call_range.start
        if part.rare is None or len(part.rare) != columns.width:
            part.past, part.block = widened(part.past, columns.width), widened(part.block, columns.width)
            known = part.past[columns.seen_of]
            part.rare = columns.is_outcome & (known >= FEWEST_PAST) & (part.past < RARE_BELOW * known)
        part.variety += ((membership.request != part.request) - part.variety) / VARIETY_MEMORY
        part.request = membership.request
        for column in (part.rare * shown).nonzero()[0].tolist():
            if column not in part.streaks and len(part.streaks) < MOST_STREAKS:
                usual = part.past[[column, columns.seen_of[column]]].tolist()
                part.streaks[column] = Streak(time, call, *usual)
        for column, streak in list(part.streaks.items()):
            if not shown[columns.seen_of[column]] and column in columns.outcomes:
                continue
            streak.seen += 1
            if shown[column]:
                streak.hits += 1
                if len(streak.requests) < DISTINCT_REQUESTS:
                    streak.requests.add(membership.request)
                if len(streak.callers) < DISTINCT_CALLERS:
                    streak.callers.add(membership.caller)
            about = columns.outcomes.get(column)
            streak.is_alarmed |= any((a.signal, a.recovery.outcome) == about for a in alarms)
            if 3 * streak.hits < 2 * streak.seen or streak.hits > MOST_HITS or not about:
                del part.streaks[column]
                if not streak.is_alarmed and streak.hits >= FEWEST_HITS - 1:
                    part.longest[column] = max(part.longest.get(column, 0), streak.hits)
            elif shown[column] and streak.hits >= FEWEST_HITS and not streak.is_alarmed:
                yield from self._test_streak(view, call_range, position, division, part, column)

    def _fill_block(
        self,
        view: ToolView,
        call_range: CallRange,
        position: int,
        division: Division,
        part: Slice,
        shown: Array,
        alarms: list[Alarm],
    ) -> Iterator[Alarm]:
        time = float(call_range.profile.times[position])
        if not part.block_samples:
            part.block_start, part.block_call = time, view.calls + position - call_range.start
        part.block += shown
        part.block_samples += 1
        if part.block_samples >= BLOCK_SAMPLES and abs(time - part.block_start) >= BLOCK_TIME:
            yield from self._close_block(view, division, part, time, alarms)

    def _test_streak(
        self,
        view: ToolView,
        call_range: CallRange,
        position: int,
        division: Division,
        part: Slice,
        column: int,
    ) -> Iterator[Alarm]:
        columns, profile, streak = self.slices.columns, call_range.profile, part.streaks[column]
        (number, outcome), time = columns.outcomes[column], float(profile.times[position])
        signal = view.layout.signals[number]
        if not _is_widespread(part, streak, time) or streak.hits <= 2 * part.longest.get(column, 0):
            return
        if not self._is_watched(view, part, signal, streak.onset):
            return
        earlier = view.history.counts_of(signal, view.history.ends <= streak.onset)
        whole = max(earlier.get(outcome, 0) / max(earlier.get(SEEN, 0), 1), view.known.peak(signal, outcome))
        usual_seen = streak.usual_seen
        if not whole:
            lent = earlier.get(SEEN, 0) / view.baseline.design_effect(signal)
            usual_seen = max(usual_seen, min(lent, LENT_FACTOR * usual_seen))
        value = score(streak.hits, streak.seen, streak.usual_hits, usual_seen)
        threshold = (SEEN_SCORE if streak.usual_hits >= 1 else NEW_SCORE) + log(self.slices.size)
        if value < threshold or (doubt := self._doubt(view, division, part, column, whole)) is None:
            return
        alarm = view.alarm(self, "", streak.onset, time, signal)
        alarm.position, alarm.onset_call, alarm.doubt = position, streak.call, doubt
        alarm.recovery.outcome, alarm.recovery.level = outcome, BROKEN_FROM
        count_items(alarm, profile, signal, signal.cells[outcome], position)
        if part.variety < slice_shifts.VARIED_FROM and outcome in _GAPS and alarm.item_share < NEARLY_ALL:
            return  # an odd record of a list that is polled
        past = columns.counts(number, part.past)
        normal = {name: min(1.0, count / past[SEEN]) for name, count in past.items() if name != SEEN}
        normal = {k: v for k, v in (normal | {outcome: streak.usual_hits / streak.usual_seen}).items() if v}
        concentration.confine(
            alarm, division, [part], False, {outcome: streak.hits, SEEN: streak.seen}, normal
        )
        alarm.note_call(profile.calls[position], hit=True)
        alarm.finding.evidence = {
            "test": "slice",
            "score": round(value, 1),
            "threshold": round(threshold, 1),
            "hits": streak.hits,
            "calls": streak.seen,
            "baseline_hits": round(streak.usual_hits),
            "baseline_calls": round(streak.usual_seen),
        }
        if _owner_of(signal).explain(view, call_range, alarm):
            streak.is_alarmed = True
            yield alarm

    def _is_watched(self, view: ToolView, part: Slice, signal: Signal, onset: float) -> bool:
        if part.key == THE_REST or onset - part.born < TIME_TO_LEARN or view.baseline.left_out[signal.id]:
            return False
        if view.past.changed_since(signal.id, onset):
            return False
        return signal.aspect is not Aspect.RELATION or is_learned(view, signal)

    def _doubt(
        self, view: ToolView, division: Division, part: Slice, column: int, whole: float
    ) -> str | None:
        """The exemption that lowers a slice's break, "" if none does, or None if it is no break at all.

        `whole` is the outcome's usual share of all the tool's calls.
        """
        columns = self.slices.columns
        number, outcome = columns.outcomes[column]
        signal, others = view.layout.signals[number], division.slices.values()
        streaking = sum(
            each.calls for each in others if column in each.streaks and each.streaks[column].hits > 1
        )
        if (whole < WATCHED_BELOW or signal.aspect in RATES) and streaking > BROKEN_FROM * division.calls:
            return None  # it is the whole tool's tests that judge most of its calls
        is_common = whole >= (NEVER_BELOW if signal.aspect is Aspect.VALUE else WATCHED_BELOW)
        if is_common and (
            signal.aspect in (Aspect.VALUE, Aspect.RELATION) or division.dimension.by == "agent"
        ):
            return None
        # A slice with one request is one record, which the world may change.
        is_polled = part.variety < slice_shifts.VARIED_FROM
        if signal.aspect in (*RATES, Aspect.RELATION):
            return None if is_polled and signal.aspect in (Aspect.EMPTY, Aspect.EMPTY_TEXT) else ""
        if whole < NEVER_BELOW:
            return "odd_record" if is_polled and outcome in ("null", "empty") else ""
        seen = columns.seen_of[column]
        rates = [
            each.past[column] / each.past[seen]
            for each in others
            if len(each.past) > column and each.past[seen]
        ]
        is_operation = (
            all(min(rate, 1 - rate) < RARE_BELOW for rate in rates) and division.dimension.by == "argument"
        )
        if is_polled and outcome in _GAPS:
            return (
                ""
                if is_operation and outcome == "absent" and len(view.layout.field(signal).path) == 1
                else None
            )
        return "" if is_operation else "was_common"

    def _close_block(
        self, view: ToolView, division: Division, part: Slice, time: float, alarms: list[Alarm]
    ) -> Iterator[Alarm]:
        columns, alarmed = self.slices.columns, {alarm.signal for alarm in alarms}
        for number in list(slice_shifts.score_block(columns, part, alarmed)):
            if number not in alarmed and (alarm := self._test_shift(view, division, part, number, time)):
                yield alarm
        for alarm in alarms:
            if alarm.recovery.outcome is not None:
                part.block[list(columns.signals.get(alarm.signal, {}).values())] = 0
        part.past += part.block
        if part.past.max(initial=0) > REMEMBERED_SAMPLES:
            part.past /= 2
        part.block[:], part.block_samples, part.rare = 0, 0, None

    def _test_shift(
        self, view: ToolView, division: Division, part: Slice, number: int, time: float
    ) -> Alarm | None:
        columns, signal, shift = self.slices.columns, view.layout.signals[number], part.shifts[number]
        needs_leap = (
            division.dimension.by == "agent" and signal.aspect is not Aspect.LATENCY
        )  # or it has new tasks
        if shift.is_alarmed or not slice_shifts.is_a_change(
            columns, part, number, self.slices.size, needs_leap
        ):
            return None
        if not self._is_watched(view, part, signal, shift.onset):
            return None
        if not (parts := slice_shifts.shifted_slices(columns, division, part, number)):
            return None
        now, usual = slice_shifts.counts_of_shift(columns, parts, number)
        if not is_material(view, signal, now, usual):
            return None
        kind = "latency" if signal.aspect is Aspect.LATENCY else "distribution"
        alarm = view.alarm(self, kind, shift.onset, time, signal)
        alarm.onset_call, alarm.usual = shift.call, usual
        concentration.confine(alarm, division, parts, True, now, shares(usual))
        alarm.finding.evidence = {
            "test": "slice ranks",
            "aspect": STORED_AS[signal.aspect],
            "score": round(slice_shifts.z_score(columns, part, number), 1),
            "threshold": round(slice_shifts.threshold(self.slices.size), 1),
            "calls": round(now[SEEN]),
            "baseline_calls": round(usual[SEEN]),
        }
        return alarm if ShiftDetector().can_describe(view, alarm) else None

    def _tally(self, view: ToolView, alarm: Alarm, division: Division, part: Slice, call: Array) -> None:
        signal, outcome = view.signal(alarm), alarm.recovery.outcome or SEEN
        tallies = self.followed[alarm.finding.id][2].setdefault(division.dimension.name, {})
        tally = tallies.get(part.key) or tallies.setdefault(part.key, Tally())
        tally.samples += 1
        if call[signal.seen]:
            past = self.slices.columns.counts(signal.id, part.past)
            normal = alarm.scope.whole_normal if alarm.scope else alarm.recovery.normal
            is_known = past.get(SEEN, 0) >= FEWEST_PAST or (past and normal.get(outcome, 0) >= WATCHED_BELOW)
            tally.expected += past.get(outcome, 0) / past[SEEN] if is_known else normal.get(outcome, 0)
            tally.seen += 1
            tally.hits += bool(call[signal.cells.get(outcome, VOID)])

    def _locate(self, alarm: Alarm) -> None:
        tallies, scope = self.followed[alarm.finding.id][2], alarm.scope
        best: tuple[float, Division, concentration.Concentration] | None = None
        for division in sorted(self.slices.divisions, key=lambda each: each.dimension.by == "agent"):
            own = {k: t for k, t in tallies.get(division.dimension.name, {}).items() if k in division.slices}
            # A call that says nothing of a relation does not show that its slice is spared.
            is_by_operation = division.dimension.by == "argument" and alarm.finding.kind != "relation"
            if found := concentration.concentration(own, is_by_operation, self.slices.size):
                rise = found.inside.excess / found.inside.seen
                rise *= concentration.CLEARLY_BETTER if scope and scope.dimension == division.dimension else 1
                if best is None or rise > concentration.CLEARLY_BETTER * best[0]:
                    best = (rise, division, found)
        if best:
            _, division, found = best
            parts = [division.slices[key] for key in found.keys]
            concentration.confine(
                alarm, division, parts, True, *concentration.counts_within(alarm, found.inside)
            )
        elif scope and concentration.has_spread(tallies.get(scope.dimension.name, {}), list(scope.labels)):
            concentration.widen(alarm)

    def _locate_shift(self, alarm: Alarm) -> None:
        columns, signal, scope = self.slices.columns, alarm.signal, alarm.scope
        best: tuple[float, Division, list[Slice]] | None = None
        for division in sorted(self.slices.divisions, key=lambda each: each.dimension.by == "agent"):
            scores = {
                key: slice_shifts.z_score(columns, part, signal) for key, part in division.slices.items()
            }
            is_current = scope is not None and scope.dimension == division.dimension
            if not scores or max(scores.values()) < slice_shifts.threshold(max(self.slices.size, 1)) - 1:
                continue
            part = division.slices[max(scores, key=scores.__getitem__)]
            if parts := slice_shifts.shifted_slices(columns, division, part, signal):
                lean = part.shifts[signal].total / part.shifts[signal].samples
                lean *= concentration.CLEARLY_BETTER if is_current else 1
                if best is None or lean > concentration.CLEARLY_BETTER * best[0]:
                    best = (lean, division, parts)
            elif scope and is_current and slice_shifts.has_spread(scores, scope.labels, self.slices.size):
                concentration.widen(alarm)
                return
        if best:
            _, division, parts = best
            if (
                scope
                and scope.dimension == division.dimension
                and {p.key for p in parts} <= scope.labels.keys()
            ):
                return
            now, alarm.usual = slice_shifts.counts_of_shift(columns, parts, signal)
            concentration.confine(alarm, division, parts, True, now, shares(alarm.usual))

    def _withdraw_hits(self, alarm: Alarm) -> None:
        """The samples that led up to an alarm are no part of a healthy past."""
        column = self.slices.columns.signals.get(alarm.signal, {}).get(alarm.recovery.outcome or "")
        for part in self.slices.each() if column is not None else ():
            if column is not None and (streak := part.streaks.get(column)):
                part.past[column], part.block[column], streak.is_alarmed = streak.usual_hits, 0, True
                part.rare = None

    def _relearn(self, signal: int) -> None:
        columns = list(self.slices.columns.signals.get(signal, {}).values())
        for part in self.slices.each():
            known = [column for column in columns if column < len(part.past)]
            part.past[known], part.block[known], part.rare = 0, 0, None
            part.streaks = {
                column: streak for column, streak in part.streaks.items() if column not in columns
            }
            part.shifts.pop(signal, None)
            part.scores.pop(signal, None)


def owner(view: ToolView, alarm: Alarm) -> Detector:
    """The detector that words a slice's alarm, as it would the whole tool's."""
    return ShiftDetector() if alarm.recovery.outcome is None else _owner_of(view.signal(alarm))


def _owner_of(signal: Signal) -> FastTestDetector:
    owners = {
        Aspect.RELATION: RelationDetector,
        Aspect.VALUE: EnumDetector,
        Aspect.TEXT_FORMAT: FormatDetector,
    }
    return RateDetector() if signal.aspect in RATES else owners.get(signal.aspect, ShapeDetector)()


def _is_widespread(part: Slice, streak: Streak, time: float) -> bool:
    """Whether it goes beyond one caller's bad hour, and one task that is tried again and again."""
    is_varied = part.variety >= slice_shifts.VARIED_FROM and None not in streak.requests
    if is_varied and len(streak.requests) < DISTINCT_REQUESTS:
        return False
    return len(streak.callers) >= DISTINCT_CALLERS or time - streak.onset >= ONE_CALLER_FOR
