"""The fast test: has an outcome that was rare become common?

Each watched outcome has a *run*, its hits since a cheap CUSUM last stood at zero. At a new hit, the run's
suffixes are scored. With k hits in n calls, against c in N of the baseline, and π = (k + c) / (n + N):

    score = (k·ln(k / nπ) + c·ln(c / Nπ)) · k_eff / k

A burst with h hits adds h / (1 + ρ(h − 1)) to k_eff.
"""

from collections.abc import Iterable, Iterator
from math import ceil, log
from typing import ClassVar, Final, NamedTuple

import msgspec
import numpy as np

from toolpulse.calls import DAY, MINUTE, WINDOW
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.course import SEEN
from toolpulse.detect.scene import Detector, Scene, Stretch, item_share
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import Aspect, Signal

NEW_SCORE: Final = 16.0  # for an outcome that the baseline never saw
SEEN_SCORE: Final = 22.0
LEAST_RISE: Final = 0.03
BLIP: Final = 3 * MINUTE
SUFFIX_GROWTH: Final = 1.2
DISTINCT_REQUESTS: Final = 3  # fewer is one agent's loop, on a tool whose requests vary
PINNED_CALLS: Final = 100_000  # a reviewed baseline counts as a long one
SCAN_GATE: Final = 2.0  # the CUSUM below which no suffix is worth scoring
LONGEST_RUN: Final = 7 * DAY
MOST_HITS: Final = 512
# Past this many entries, hits that come this close share one, which bounds the work in a flood.
MERGE_FROM: Final = 64
MERGE_WITHIN: Final = 5.0


class Hit(msgspec.Struct, array_like=True, gc=False):
    time: float
    seen: float  # the signal's running count, with this call
    hits: int  # the run's totals before this call
    weight: float
    call: int
    settled: float
    burst: int
    request: int | None
    session: str | None
    agent: str | None
    release: str | None


class Run(msgspec.Struct, array_like=True):
    usual_hits: float  # the baseline at the run's start, since the run's own calls may join it later
    usual_calls: float
    entries: list[Hit] = []
    cusum: float = 0.0
    hits: int = 0
    weight: float = 0.0
    seen: float = 0.0
    bursts: dict[int, int] = {}


class Verdict(NamedTuple):
    score: float
    threshold: float
    first: int  # the suffix's first entry
    hits: float
    calls: float
    usual_hits: float
    usual_calls: float


def level(rate: float, factor: float) -> float:
    """The rate from which an outcome counts as up."""
    return min(max(rate + LEAST_RISE, min(factor * rate, (1 + rate) / 2)), 0.999)


def score(hits: float, calls: float, usual_hits: float, usual_calls: float) -> float:
    pooled = (hits + usual_hits) / (calls + usual_calls)
    before = usual_hits * log(usual_hits / (usual_calls * pooled)) if usual_hits else 0.0
    return hits * log(hits / (calls * pooled)) + before


def burst_weight(hits: float, rho: float) -> float:
    return hits / (1 + rho * (hits - 1)) if hits else 0.0


class SurgeDetector(Detector):
    """Subclasses say which outcomes to watch, and what a surge of one means."""

    runs: dict[tuple[int, str | int], Run] = {}
    peak: tuple[float, float] = (0.0, 0.0)  # a window's start, and its highest score over the threshold

    forgives_blips: ClassVar[bool] = False  # even of an outcome that was never seen

    def watched(self, scene: Scene) -> Array:
        """A mask over cells."""
        raise NotImplementedError

    def explain(self, scene: Scene, stretch: Stretch, alarm: Alarm) -> bool:
        """Give the alarm its kind and headline, or return False to drop it."""
        raise NotImplementedError

    def factor(self, signal: Signal) -> float:
        return 4.0

    def strength(self, time: float) -> float:
        return self.peak[1] if time - self.peak[0] < 2 * WINDOW else 0.0

    def on_downtime(self, seconds: float) -> None:
        if seconds < 0:
            self.runs = {}

    def on_close(self, scene: Scene, rows: Array, time: float) -> Iterable[Alarm]:
        self.runs = {key: run for key, run in self.runs.items() if time - run.entries[-1].time < LONGEST_RUN}
        return ()

    def on_calls(self, scene: Scene, stretch: Stretch) -> Iterator[Alarm]:
        layout, settled = scene.layout, None
        for cell, hits in stretch.hits(np.flatnonzero(self.watched(scene) & scene.baseline.tested)):
            signal, outcome = layout.signal(cell), layout.outcomes[cell]
            assert outcome is not None
            if any(a.signal == signal.id and a.course.outcome == outcome for a in scene.alarms):
                continue
            traffic = layout.vocabulary.call_signal(Aspect.TRAFFIC)
            settled = settled or stretch.running(traffic.cells["settled"])
            if alarm := self._follow_hits(scene, stretch, signal, outcome, hits, settled):
                yield alarm

    def _follow_hits(
        self,
        scene: Scene,
        stretch: Stretch,
        signal: Signal,
        outcome: str | int,
        hits: list[tuple[int, float]],
        settled: list[float],
    ) -> Alarm | None:
        profile, key = stretch.profile, (signal.id, outcome)
        rho, factor = float(scene.baseline.rho[signal.id]), self.factor(signal)
        usual = self._usual(scene, signal, outcome)
        for position, seen in hits:
            run = self.runs.get(key)
            if run is None or not _goes_on(run, seen, factor):
                run = self.runs[key] = Run(*usual, seen=seen)
                _goes_on(run, seen, factor)
            call, beat, time = (
                profile.calls[position],
                profile.beats[position],
                float(profile.times[position]),
            )
            fresh = len(run.entries) < MERGE_FROM or time - run.entries[-1].time >= MERGE_WITHIN
            settled_calls = settled[position - stretch.start]
            if fresh:
                place = (scene.calls + position - stretch.start, settled_calls, beat.burst, beat.request)
                run.entries.append(
                    Hit(time, seen, run.hits, run.weight, *place, call.session, call.agent, call.release)
                )
            _add_hit(run, beat.burst, rho)
            if fresh and run.cusum > SCAN_GATE and (verdict := self._scan(scene, signal, outcome, run)):
                alarm = self._alarm(scene, signal, outcome, run, verdict)
                alarm.position = position
                alarm.settled_calls = round(settled_calls - run.entries[verdict.first].settled)
                alarm.item_share = item_share(profile, signal, signal.cells[outcome], position)
                alarm.note_trace(call)
                del self.runs[key]
                if self.explain(scene, stretch, alarm):
                    return alarm
        return None

    def _usual(self, scene: Scene, signal: Signal, outcome: str | int) -> tuple[float, float]:
        rate, calls = float(scene.baseline.rates[signal.cells[outcome]]), scene.baseline.seen(signal)
        if scene.baseline.pinned[signal.id] and not rate:
            calls = max(calls, PINNED_CALLS)
        return min(rate, 1.0) * calls, calls

    def _scan(self, scene: Scene, signal: Signal, outcome: str | int, run: Run) -> Verdict | None:
        factor = self.factor(signal)
        verdicts = [_judge(run, first, 0.0, factor) for first in _suffixes(run)]
        if any(verdict.score >= verdict.threshold for verdict in verdicts):
            windows = np.unique([entry.time // WINDOW * WINDOW for entry in run.entries])
            floor = other_normal_rate(scene, signal, outcome, windows)
            forgiving = self.forgives_blips or run.usual_hits > 0
            verdicts = [
                _judge(run, verdict.first, floor, factor, without_blip=forgiving)
                for verdict in verdicts
                if verdict.score >= verdict.threshold and _is_widespread(scene, signal, run, verdict)
            ]
        best = max(verdicts, key=lambda verdict: verdict.score / verdict.threshold, default=None)
        if best is None:
            return None
        window = run.entries[-1].time // WINDOW * WINDOW
        self.peak = max(self.peak, (window, best.score / best.threshold))
        return best if best.score >= best.threshold else None

    def _alarm(self, scene: Scene, signal: Signal, outcome: str | int, run: Run, verdict: Verdict) -> Alarm:
        entries = run.entries[verdict.first :]
        alarm = scene.alarm(self, "", entries[0].time, entries[-1].time, signal)
        alarm.onset_call = entries[0].call
        usual_rate = run.usual_hits / run.usual_calls
        course = alarm.course
        course.outcome, course.level = (
            outcome,
            level(verdict.usual_hits / verdict.usual_calls, self.factor(signal)),
        )
        course.bad = {outcome: verdict.hits, SEEN: verdict.calls}
        course.normal = {
            name: share for name, share in (course.normal | {outcome: usual_rate}).items() if share
        }
        for entry in entries:
            alarm.note_caller(entry.agent, entry.release, hit=True)
        alarm.finding.evidence = {
            "test": "fast",
            "score": round(verdict.score, 1),
            "threshold": verdict.threshold,
            "hits": round(verdict.hits),
            "calls": round(verdict.calls),
            "bursts": len({entry.burst for entry in entries}),
            "baseline_hits": round(run.usual_hits),
            "baseline_calls": round(scene.baseline.seen(signal)),
            "rho": round(float(scene.baseline.rho[signal.id]), 2),
        }
        return alarm


def _goes_on(run: Run, seen: float, factor: float) -> bool:
    """Step the CUSUM over the misses since the last hit, and then the hit. False if it fell to zero."""
    usual = min((run.usual_hits + 0.5) / run.usual_calls, 0.99)
    high = level(usual, factor)
    run.cusum += max(seen - run.seen - 1, 0) * log((1 - high) / (1 - usual))
    if run.cusum < 0:
        return False
    run.cusum += log(high / usual)
    run.seen = seen
    return True


def _add_hit(run: Run, burst: int, rho: float) -> None:
    earlier = run.bursts.pop(burst, 0)
    run.bursts[burst] = earlier + 1
    run.hits += 1
    run.weight += burst_weight(earlier + 1, rho) - burst_weight(earlier, rho)
    if len(run.bursts) > MOST_HITS:
        del run.bursts[next(iter(run.bursts))]
    if len(run.entries) > MOST_HITS:
        del run.entries[0]


def _suffixes(run: Run) -> Iterator[int]:
    length = 2
    while length < len(run.entries):
        yield len(run.entries) - length
        length = ceil(length * SUFFIX_GROWTH)
    if len(run.entries) > 1:
        yield 0


def _judge(run: Run, first: int, floor: float, factor: float, without_blip: bool = False) -> Verdict:
    start = run.entries[first]
    hits = run.hits - start.hits
    calls = max(run.seen - start.seen + 1, hits)
    usual_calls = run.usual_calls
    usual_hits = max(run.usual_hits, floor * usual_calls)
    worth = (run.weight - start.weight) / hits
    blip_hits, blip_calls = _worst_blip(run, first) if without_blip else (0, 0.0)
    k, n = hits - blip_hits, max(calls - blip_calls, hits - blip_hits)
    up = k > 0 and k / n >= level(usual_hits / usual_calls, factor)
    value = score(k, n, usual_hits, usual_calls) * worth if up else 0.0
    return Verdict(
        value, SEEN_SCORE if usual_hits else NEW_SCORE, first, hits, calls, usual_hits, usual_calls
    )


def _worst_blip(run: Run, first: int) -> tuple[int, float]:
    """The hits and calls of the few minutes with the most hits."""
    entries, worst, end = run.entries, (0, 0.0), first
    for start in entries[first:]:
        while end < len(entries) and entries[end].time - start.time <= BLIP:
            end += 1
        hits = (entries[end].hits if end < len(entries) else run.hits) - start.hits
        worst = max(worst, (hits, max(entries[end - 1].seen - start.seen + 1, hits)))
    return worst


def _is_widespread(scene: Scene, signal: Signal, run: Run, verdict: Verdict) -> bool:
    """Whether the hits go beyond one burst, one looping request and one odd session."""
    if scene.baseline.pinned[signal.id] and run.hits == run.seen and not run.usual_hits:
        return True  # a pinned tool that has never answered properly
    entries = run.entries[verdict.first :]
    requests = {entry.request for entry in entries}
    looping = scene.rhythm.varied and None not in requests and len(requests) < DISTINCT_REQUESTS
    sessions = {entry.session for entry in entries}
    alone = len(sessions) == 1 and None not in sessions and verdict.calls > 2 * verdict.hits
    return len({entry.burst for entry in entries}) > 1 and not looping and not alone


def other_normal_rate(scene: Scene, signal: Signal, outcome: str | int, windows: Array) -> float:
    """The highest rate that this time of day, this time last week or an accepted change makes normal."""
    rates = [counts.get(outcome, 0) / max(counts.get(SEEN, 0), 1) for counts in scene.new_normals(signal)]
    history = scene.history
    if not scene.baseline.pinned[signal.id]:
        columns = history.columns([signal.cells[outcome], signal.seen])
        for rows in (history.same_time_of_day(windows), history.same_time_last_week(windows)):
            hits, calls = columns[rows].sum(axis=0)
            rates.append((hits - 1) / max(calls, 1))  # one hit in a small sample is no habit
    return min(1.0, float(max(rates, default=0.0)))
