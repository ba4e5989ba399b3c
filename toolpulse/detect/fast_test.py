"""The fast test: has an outcome that was rare become common?

Each watched outcome has a *series*, its hits since a cheap CUSUM last stood at zero. At a new hit, its
suffixes are scored. With k hits in n calls, against c in N of the baseline, and π = (k + c) / (n + N):

    score = (k·ln(k / nπ) + c·ln(c / Nπ)) · k_eff / k

A burst with h hits adds h / (1 + ρ(h − 1)) to k_eff.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import ceil, inf, log
from typing import ClassVar, Final, NamedTuple

import msgspec
import numpy as np

from toolpulse.baseline.counts import SEEN
from toolpulse.calls import DAY, MINUTE, WINDOW
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import CallRange, Detector, ToolView, count_items
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import Aspect, Signal

NEW_SCORE: Final = 16.0  # for an outcome that the baseline never saw
SEEN_SCORE: Final = 22.0
LEAST_RISE: Final = 0.03
RISE_FACTOR: Final = 4.0
BLIP: Final = 3 * MINUTE
SUFFIX_GROWTH: Final = 1.2
DISTINCT_REQUESTS: Final = 3  # fewer is one agent's loop, on a tool whose requests vary
PINNED_CALLS: Final = 100_000  # a reviewed baseline counts as a long one
SCAN_GATE: Final = 2.0  # the CUSUM below which no suffix is worth scoring
LONGEST_SERIES: Final = 7 * DAY
YOUNG_SERIES: Final = 12  # hits
MOST_HITS: Final = 512
# Past this many entries, hits that come this close share one, which bounds the work in a flood.
MERGE_FROM: Final = 64
MERGE_WITHIN: Final = 5.0


class Hit(msgspec.Struct, array_like=True, gc=False):
    time: float
    seen: float  # the signal's running count, with this call
    hits: int  # the series's totals before this call
    weight: float
    call: int
    settled: float
    burst: int
    request: int | None
    session: str | None
    agent: str | None
    release: str | None


class HitSeries(msgspec.Struct, array_like=True):
    usual_hits: float  # the baseline at the series's start, since the series's own calls may join it later
    usual_calls: float
    entries: list[Hit] = []
    cusum: float = 0.0
    hits: int = 0
    weight: float = 0.0
    seen: float = 0.0
    bursts: dict[int, int] = {}


class Score(NamedTuple):
    score: float
    threshold: float
    first: int  # the suffix's first entry
    hits: float
    calls: float
    usual_hits: float
    usual_calls: float


Level = Callable[[float], float]  # `level`, for one signal


def level(rate: float, factor: float, least_rise: float = LEAST_RISE) -> float:
    """The rate from which an outcome counts as up."""
    return min(max(rate + least_rise, min(factor * rate, (1 + rate) / 2)), 0.999)


def score(hits: float, calls: float, usual_hits: float, usual_calls: float) -> float:
    pooled = (hits + usual_hits) / (calls + usual_calls)
    before = usual_hits * log(usual_hits / (usual_calls * pooled)) if usual_hits else 0.0
    return hits * log(hits / (calls * pooled)) + before


def burst_weight(hits: float, rho: float) -> float:
    return hits / (1 + rho * (hits - 1)) if hits else 0.0


class FastTestDetector(Detector):
    """Subclasses say which outcomes to watch, and what a rise in one means."""

    series_by_outcome: dict[tuple[int, str | int], HitSeries] = {}
    peak: tuple[float, float] = (0.0, 0.0)  # a window's start, and its highest score over the threshold

    aspects: ClassVar[tuple[Aspect, ...]]
    watched_below: ClassVar[float] = inf  # an outcome's usual rate
    forgives_blips: ClassVar[bool] = False  # even of an outcome that was never seen

    def watched(self, view: ToolView) -> Array:
        """A mask over cells. A subclass may leave some out."""
        mask: Array = view.layout.cells_with(*self.aspects) & (view.baseline.rates < self.watched_below)
        return mask

    def explain(self, view: ToolView, call_range: CallRange, alarm: Alarm) -> bool:
        """Give the alarm its kind and headline, or return False to drop it."""
        raise NotImplementedError

    def factor(self, signal: Signal) -> float:
        return RISE_FACTOR

    def least_rise(self, view: ToolView, signal: Signal) -> float:
        return LEAST_RISE

    def tested(self, view: ToolView, call_range: CallRange) -> Array:
        """A mask of the cells whose hits may begin a series."""
        cells: Array = self.watched(view) & view.baseline.tested
        return cells

    def suffices(self, view: ToolView, signal: Signal, series: HitSeries, result: Score) -> bool:
        """What a subclass asks of a series besides its score."""
        return True

    def _level(self, view: ToolView, signal: Signal) -> Level:
        return partial(level, factor=self.factor(signal), least_rise=self.least_rise(view, signal))

    def strength(self, time: float) -> float:
        return self.peak[1] if time - self.peak[0] < 2 * WINDOW else 0.0

    def on_downtime(self, seconds: float) -> None:
        if seconds < 0:
            self.series_by_outcome = {}

    def on_close(self, view: ToolView, window: Array, time: float) -> Iterable[Alarm]:
        if self.series_by_outcome:
            self.series_by_outcome = {
                key: series
                for key, series in self.series_by_outcome.items()
                if time - series.entries[-1].time < LONGEST_SERIES
            }
        return ()

    def on_calls(self, view: ToolView, call_range: CallRange) -> Iterator[Alarm]:
        layout, settled, young = view.layout, None, []
        # On a quiet tool, a young series's own calls may make its outcome too common to be watched.
        for (number, name), series in self.series_by_outcome.items():
            cell = layout.signals[number].cells.get(name) if series.hits < YOUNG_SERIES else None
            if cell and call_range.totals[cell] and view.baseline.tested[cell]:
                young.append(cell)
        if not young and not call_range.shows(self.aspects, self.watched_below, view.baseline):
            return
        watched = self.tested(view, call_range)
        cells = watched.copy()
        cells[young] = True
        for cell, hits in call_range.hits(cells.nonzero()[0]):
            signal, outcome = layout.signal(cell), layout.outcomes[cell]
            assert outcome is not None
            if any(a.signal == signal.id and a.recovery.outcome == outcome for a in view.alarms):
                continue
            traffic = layout.vocabulary.call_signal(Aspect.TRAFFIC)
            settled = settled or call_range.running(traffic.cells["settled"])
            if alarm := self._follow_hits(
                view, call_range, signal, outcome, hits, settled, bool(watched[cell])
            ):
                yield alarm

    def _follow_hits(
        self,
        view: ToolView,
        call_range: CallRange,
        signal: Signal,
        outcome: str | int,
        hits: list[tuple[int, float]],
        settled: list[float],
        may_begin: bool,
    ) -> Alarm | None:
        profile, key = call_range.profile, (signal.id, outcome)
        rho, up_from = float(view.baseline.rho[signal.id]), self._level(view, signal)
        usual = self._usual(view, signal, outcome)
        for position, seen in hits:
            series = self.series_by_outcome.get(key)
            if series is None or not _goes_on(series, seen, up_from):
                if not may_begin:
                    self.series_by_outcome.pop(key, None)
                    return None
                series = self.series_by_outcome[key] = HitSeries(*usual, seen=seen)
                _goes_on(series, seen, up_from)
            call, membership, time = (
                profile.calls[position],
                profile.memberships[position],
                float(profile.times[position]),
            )
            fresh = len(series.entries) < MERGE_FROM or time - series.entries[-1].time >= MERGE_WITHIN
            settled_calls = settled[position - call_range.start]
            if fresh:
                place = (
                    view.calls + position - call_range.start,
                    settled_calls,
                    membership.burst,
                    membership.request,
                )
                series.entries.append(
                    Hit(
                        time, seen, series.hits, series.weight, *place, call.session, call.agent, call.release
                    )
                )
            _add_hit(series, membership.burst, rho)
            if fresh and series.cusum > SCAN_GATE and (result := self._scan(view, signal, outcome, series)):
                alarm = self._alarm(view, signal, outcome, series, result)
                alarm.position = position
                alarm.settled_calls = round(settled_calls - series.entries[result.first].settled)
                count_items(alarm, profile, signal, signal.cells[outcome], position)
                alarm.note_trace(call)
                del self.series_by_outcome[key]
                if self.explain(view, call_range, alarm):
                    return alarm
        return None

    def _usual(self, view: ToolView, signal: Signal, outcome: str | int) -> tuple[float, float]:
        rate, calls = float(view.baseline.rates[signal.cells[outcome]]), view.baseline.seen(signal)
        if view.baseline.pinned[signal.id] and not rate:
            calls = max(calls, PINNED_CALLS)
        return min(rate, 1.0) * calls, calls

    def _scan(self, view: ToolView, signal: Signal, outcome: str | int, series: HitSeries) -> Score | None:
        up_from = self._level(view, signal)
        results = [_judge(series, first, 0.0, up_from) for first in _suffixes(series)]
        if any(result.score >= result.threshold for result in results):
            windows = np.array(sorted({entry.time // WINDOW * WINDOW for entry in series.entries}))
            floor = other_normal_rate(view, signal, outcome, windows)
            forgiving = self.forgives_blips or series.usual_hits > 0
            results = [
                _judge(series, result.first, floor, up_from, without_blip=forgiving)
                for result in results
                if result.score >= result.threshold
                and _is_widespread(view, signal, series, result)
                and self.suffices(view, signal, series, result)
            ]
        best = max(results, key=lambda result: result.score / result.threshold, default=None)
        if best is None:
            return None
        window = series.entries[-1].time // WINDOW * WINDOW
        self.peak = max(self.peak, (window, best.score / best.threshold))
        return best if best.score >= best.threshold else None

    def _alarm(
        self, view: ToolView, signal: Signal, outcome: str | int, series: HitSeries, result: Score
    ) -> Alarm:
        entries = series.entries[result.first :]
        alarm = view.alarm(self, "", entries[0].time, entries[-1].time, signal)
        alarm.onset_call = entries[0].call
        usual_rate = series.usual_hits / series.usual_calls
        recovery = alarm.recovery
        recovery.outcome, recovery.level = (
            outcome,
            self._level(view, signal)(result.usual_hits / result.usual_calls),
        )
        recovery.bad = {outcome: result.hits, SEEN: result.calls}
        recovery.normal = {
            name: share for name, share in (recovery.normal | {outcome: usual_rate}).items() if share
        }
        for entry in entries:
            alarm.note_caller(entry.agent, entry.release, 1, 1)
        alarm.finding.evidence = {
            "test": "fast",
            "score": round(result.score, 1),
            "threshold": result.threshold,
            "hits": round(result.hits),
            "calls": round(result.calls),
            "bursts": len({entry.burst for entry in entries}),
            "baseline_hits": round(series.usual_hits),
            "baseline_calls": round(view.baseline.seen(signal)),
            "rho": round(float(view.baseline.rho[signal.id]), 2),
        }
        return alarm


def _goes_on(series: HitSeries, seen: float, up_from: Level) -> bool:
    """Step the CUSUM over the misses since the last hit, and then the hit. False if it fell to zero."""
    usual = min((series.usual_hits + 0.5) / series.usual_calls, 0.99)
    high = up_from(usual)
    series.cusum += max(seen - series.seen - 1, 0) * log((1 - high) / (1 - usual))
    if series.cusum < 0:
        return False
    series.cusum += log(high / usual)
    series.seen = seen
    return True


def _add_hit(series: HitSeries, burst: int, rho: float) -> None:
    earlier = series.bursts.pop(burst, 0)
    series.bursts[burst] = earlier + 1
    series.hits += 1
    series.weight += burst_weight(earlier + 1, rho) - burst_weight(earlier, rho)
    if len(series.bursts) > MOST_HITS:
        del series.bursts[next(iter(series.bursts))]
    if len(series.entries) > MOST_HITS:
        del series.entries[0]


def _suffixes(series: HitSeries) -> Iterator[int]:
    length = 2
    while length < len(series.entries):
        yield len(series.entries) - length
        length = ceil(length * SUFFIX_GROWTH)
    if len(series.entries) > 1:
        yield 0


def _judge(series: HitSeries, first: int, floor: float, up_from: Level, without_blip: bool = False) -> Score:
    start = series.entries[first]
    hits = series.hits - start.hits
    calls = max(series.seen - start.seen + 1, hits)
    usual_calls = series.usual_calls
    usual_hits = max(series.usual_hits, floor * usual_calls)
    worth = (series.weight - start.weight) / hits
    blip_hits, blip_calls = _worst_blip(series, first) if without_blip else (0, 0.0)
    k, n = hits - blip_hits, max(calls - blip_calls, hits - blip_hits)
    up = k > 0 and k / n >= up_from(usual_hits / usual_calls)
    value = score(k, n, usual_hits, usual_calls) * worth if up else 0.0
    return Score(value, SEEN_SCORE if usual_hits else NEW_SCORE, first, hits, calls, usual_hits, usual_calls)


def _worst_blip(series: HitSeries, first: int) -> tuple[int, float]:
    """The hits and calls of the few minutes with the most hits."""
    entries, worst, end = series.entries, (0, 0.0), first
    for start in entries[first:]:
        while end < len(entries) and entries[end].time - start.time <= BLIP:
            end += 1
        hits = (entries[end].hits if end < len(entries) else series.hits) - start.hits
        worst = max(worst, (hits, max(entries[end - 1].seen - start.seen + 1, hits)))
    return worst


def _is_widespread(view: ToolView, signal: Signal, series: HitSeries, result: Score) -> bool:
    """Whether the hits go beyond one burst, one looping request and one odd session."""
    if view.baseline.pinned[signal.id] and series.hits == series.seen and not series.usual_hits:
        return True  # a pinned tool that has never answered properly
    entries = series.entries[result.first :]
    requests = {entry.request for entry in entries}
    looping = view.call_pattern.varied and None not in requests and len(requests) < DISTINCT_REQUESTS
    sessions = {entry.session for entry in entries}
    alone = len(sessions) == 1 and None not in sessions and result.calls > 2 * result.hits
    return len({entry.burst for entry in entries}) > 1 and not looping and not alone


def other_normal_rate(view: ToolView, signal: Signal, outcome: str | int, windows: Array) -> float:
    """The highest rate that is normal: at this time of day, a week ago, since an accept, or long ago."""
    rates = [counts.get(outcome, 0) / max(counts.get(SEEN, 0), 1) for counts in view.new_normals(signal)]
    history = view.history
    if not view.baseline.pinned[signal.id]:
        rates.append(view.known.normal_rate(signal, outcome))
        columns = history.columns([signal.cells[outcome], signal.seen])
        for rows in (history.same_time_of_day(windows), history.same_time_last_week(windows)):
            hits, calls = columns[rows].sum(axis=0)
            rates.append((hits - 1) / max(calls, 1))  # one hit in a small sample is no habit
    return min(1.0, float(max(rates, default=0.0)))
