"""KL divergence of the latest windows from the baseline. It only warns."""

from collections.abc import Iterator
from functools import cache
from typing import ClassVar, Final, NamedTuple

import numpy as np

from toolpulse.baseline.counts import SEEN, Counts, counts_of, shares
from toolpulse.baseline.movement import persistence_effect
from toolpulse.baseline.polling import DISTRIBUTED
from toolpulse.calls import DAY, HOUR, WINDOW
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import ToolView
from toolpulse.detect.shift_wording import ShiftDetector
from toolpulse.detect.shifts import is_material
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import STORED_AS, Aspect, Signal

POOLS: Final = (1, 2, 4, 8, 16, 32, 48)  # windows
LEAST_DIVERGENCE: Final = 0.3
ALARM_CHANCE: Final = 1e-8
NOTABLE_CHANCE: Final = 1e-3
SMOOTHING: Final = 0.005
FEWEST_REFERENCE_CALLS: Final = 8
FEWEST_BASELINE_CALLS: Final = 30
PEAK_FACTOR: Final = 2.0
PEAK_BUCKET: Final = 6 * HOUR
PEAK_LAG: Final = 12 * HOUR  # so that a slow drift can't raise its own threshold
PEAK_MEMORY: Final = 15 * DAY
MOST_DEGREES: Final = 256


class Pools(NamedTuple):
    """Arrays with a row for each pool of the latest windows."""

    members: Array  # which rows of the history it holds
    sample: Array  # by cell
    usual: Array  # by cell, over all the other rows
    divergence: Array  # by signal
    noise: Array  # by signal: the divergence that a χ² of 1 stands for
    degrees: Array  # by signal


class DivergenceDetector(ShiftDetector):
    name: ClassVar[str] = "divergence"
    # Divergences that healthy traffic reached: by signal, then by time and the pool's size as a power of two.
    peaks: dict[int, dict[tuple[float, int], float]] = {}
    divergence: float = 0.0
    score: float = 0.0

    def strength(self, time: float) -> float:
        return self.score

    def on_close(self, view: ToolView, rows: Array, time: float) -> Iterator[Alarm]:
        layout, self.divergence, self.score = view.layout, 0.0, 0.0
        testable = layout.signals_with(*DISTRIBUTED) & (rows[-1, layout.seen_cell] > 0)
        testable[[alarm.signal for alarm in view.alarms]] = False
        testable &= ~view.polling.repeating(layout)
        testable &= (
            layout.per_signal(rows.any(axis=0) * layout.is_outcome * 1.0) > 1
        )  # one outcome can't diverge
        if not testable.any():
            return
        pools = _pools(view, rows)
        known = testable & (pools.usual[:, layout.seen_cell] >= FEWEST_BASELINE_CALLS)
        chance = quantiles(NOTABLE_CHANCE)[pools.degrees] * pools.noise
        notable = known & (pools.divergence > np.maximum(chance, LEAST_DIVERGENCE / PEAK_FACTOR))
        for number in np.flatnonzero(notable.any(axis=0)).tolist():
            signal = layout.signals[number]
            alarm = self._test(view, rows, time, signal, pools, np.flatnonzero(notable[:, number]))
            if alarm and self.can_describe(view, alarm):
                yield alarm

    def _test(
        self, view: ToolView, rows: Array, time: float, signal: Signal, pools: Pools, notable: Array
    ) -> Alarm | None:
        cells, best = list(signal.cells.values()), None
        peaks = {
            key: peak for key, peak in self.peaks.get(signal.id, {}).items() if time - key[0] < PEAK_MEMORY
        }
        for pool in notable.tolist():
            sample, usual = counts_of(signal, pools.sample[pool]), counts_of(signal, pools.usual[pool])
            windows = view.history.starts[pools.members[pool]]
            if view.past.changed_since(signal.id, windows[0] + WINDOW) or not is_material(
                view, signal, sample, usual
            ):
                continue
            others = _other_normals(view, rows, signal, windows)
            value = min([float(pools.divergence[pool, signal.id]), *(_kl(sample, other) for other in others)])
            size = int(sample[SEEN]).bit_length()
            before = min(windows[0], time - PEAK_LAG) - PEAK_BUCKET
            earlier = [peak for (when, other), peak in peaks.items() if when <= before and other >= size - 1]
            chance = quantiles(ALARM_CHANCE)[pools.degrees[pool, signal.id]] * pools.noise[pool, signal.id]
            chance *= persistence_effect(view.baseline, signal, shares(usual))
            threshold = max(LEAST_DIVERGENCE, float(chance), PEAK_FACTOR * max(earlier, default=0.0))
            weights = _log_ratios(pools.sample[pool, cells], pools.usual[pool, cells])
            if view.baseline.mature[signal.id] and rows[-1, cells] @ weights > 0:
                self.divergence, self.score = max(self.divergence, value), max(self.score, value / threshold)
                if value > threshold and (best is None or value / threshold > best[0] / best[1]):
                    best = (value, threshold, pool, weights)
            key = (time // PEAK_BUCKET * PEAK_BUCKET, size)
            peaks[key] = max(peaks.get(key, 0.0), value)
        self.peaks[signal.id] = peaks
        return self._alarm(view, rows, time, signal, pools, *best) if best else None

    def _alarm(
        self,
        view: ToolView,
        rows: Array,
        time: float,
        signal: Signal,
        pools: Pools,
        value: float,
        threshold: float,
        pool: int,
        weights: Array,
    ) -> Alarm:
        history, recent = view.history, np.flatnonzero(pools.members[-1])
        evidence = (rows[recent][:, list(signal.cells.values())] @ weights)[::-1].cumsum()[::-1]
        since = recent[len(recent) - 1 - int(evidence[::-1].argmax()) :]
        onset = float(history.starts[since[0]])
        kind = "latency" if signal.aspect is Aspect.LATENCY else "distribution"
        alarm = view.alarm(self, kind, onset, time, signal)
        alarm.onset_call -= round(history.calls[since].sum())
        usual = counts_of(signal, rows[history.ends <= onset].sum(axis=0)) or counts_of(
            signal, pools.usual[pool]
        )
        alarm.usual, alarm.recovery.normal = usual, shares(usual)
        alarm.recovery.bad = counts_of(signal, rows[since].sum(axis=0))
        alarm.finding.evidence = {
            "test": "kl",
            "aspect": STORED_AS[signal.aspect],
            "divergence": round(value, 2),
            "threshold": round(threshold, 2),
            "windows": int(pools.members[pool].sum()),
            "calls": round(float(pools.sample[pool, signal.seen])),
            "baseline_calls": round(usual[SEEN]),
            "rho": round(float(view.baseline.rho[signal.id]), 2),
        }
        self.peaks[signal.id] = {
            k: p for k, p in self.peaks[signal.id].items() if k[0] + PEAK_BUCKET <= onset
        }
        return alarm


def _pools(view: ToolView, rows: Array) -> Pools:
    layout, history = view.layout, view.history
    recent = history.spans == WINDOW
    age = np.cumsum(recent[::-1])[::-1]
    lengths = np.array(sorted({min(length, int(age[0])) for length in POOLS}))
    members = recent & (age <= lengths[:, None])
    # Running sums rather than a matrix product, whose threads would fight the proxy for the processor.
    latest = rows[recent]
    older = np.concatenate([rows[~recent].sum(axis=0, keepdims=True), latest]).cumsum(axis=0)
    sample, usual = latest[::-1].cumsum(axis=0)[lengths - 1], older[len(latest) - lengths]
    outcomes = np.array([sample, usual]) * layout.is_outcome
    p, q = outcomes / np.maximum(layout.per_signal(outcomes), 1e-9)[..., layout.signal_of]
    calls, usual_calls = np.maximum(sample[:, layout.seen_cell], 1), np.maximum(usual[:, layout.seen_cell], 1)
    mixing = _smoothing(usual_calls)[:, layout.signal_of]
    terms = p * np.log((p + 1e-12) / ((1 - mixing) * q + mixing * p + 1e-12))
    divergence, present = layout.per_signal(np.array([terms, (p > 0) | (q > SMOOTHING)]))
    traffic = layout.vocabulary.call_signal(Aspect.TRAFFIC).cells
    burst_size = sample[:, traffic["crowding"]] / np.maximum(sample[:, traffic["chains"]], 1)
    design_effect = 1 + view.baseline.rho * np.maximum(np.minimum(burst_size[:, None], calls) - 1, 0)
    noise = design_effect * (1 / calls + 1 / usual_calls) / 2
    return Pools(members, sample, usual, divergence, noise, np.clip(present - 1, 1, MOST_DEGREES).astype(int))


def _other_normals(view: ToolView, rows: Array, signal: Signal, windows: Array) -> list[Counts]:
    """This time of day, this time last week and accepted changes: matching any of them is normal."""
    masks = (view.history.same_time_of_day(windows), view.history.same_time_last_week(windows))
    earlier = [counts_of(signal, rows[mask].sum(axis=0)) for mask in masks]
    return [c for c in earlier if c.get(SEEN, 0) >= FEWEST_REFERENCE_CALLS] + view.new_normals(signal)


def _smoothing(usual_calls: Array) -> Array:
    """How much of the sample to mix into a reference, so that what it never saw is not impossible."""
    mixing: Array = np.maximum(SMOOTHING, 2 / (usual_calls + 2))
    return mixing


def _kl(sample: Counts, usual: Counts) -> float:
    q, mixing = shares(usual), float(_smoothing(np.array(usual.get(SEEN, 0))))
    terms = (
        p * np.log(p / ((1 - mixing) * q.get(name, 0) + mixing * p)) for name, p in shares(sample).items()
    )
    return float(sum(terms))


def _log_ratios(sample: Array, usual: Array) -> Array:
    """How much likelier each outcome is in the sample."""
    ratios: Array = np.log((sample / sample.sum() + SMOOTHING) / (usual / usual.sum() + SMOOTHING))
    return ratios


@cache
def quantiles(chance: float) -> Array:
    """The χ² that is exceeded with this chance, by degrees of freedom."""
    from scipy.special import chdtri  # slow to load, and most commands never get here

    values: Array = chdtri(np.maximum(np.arange(MOST_DEGREES + 1), 1), chance)
    return values
