"""KL divergence of the latest windows from the baseline. It only warns."""

from collections.abc import Iterator
from typing import ClassVar, Final, NamedTuple

import numpy as np

from toolpulse.baseline.counts import SEEN, Counts, added, shares
from toolpulse.baseline.movement import persistence_effect
from toolpulse.baseline.polling import DISTRIBUTED
from toolpulse.calls import DAY, HOUR, WINDOW
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.chi_squared import MOST_DEGREES, quantiles
from toolpulse.detect.fast_test import RISE_FACTOR, level
from toolpulse.detect.interface import ToolView
from toolpulse.detect.shift_wording import ShiftDetector
from toolpulse.detect.shifts import is_material, lost_fractions, stored_aspect
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import Aspect, Signal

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


class Pool(NamedTuple):
    """One signal, in a pool of the latest windows."""

    rows: Array  # of the history
    sample: Counts
    usual: Counts  # over all the other rows
    divergence: float
    noise: float  # the divergence that a χ² of 1 stands for
    degrees: int


class DivergenceDetector(ShiftDetector):
    name: ClassVar[str] = "divergence"
    # Divergences that healthy traffic reached: by signal, then by time and the pool's size as a power of two.
    peaks: dict[int, dict[tuple[float, int], float]] = {}
    divergence: float = 0.0
    score: float = 0.0

    def strength(self, time: float) -> float:
        return self.score

    def on_close(self, view: ToolView, window: Array, time: float) -> Iterator[Alarm]:
        layout, self.divergence, self.score = view.layout, 0.0, 0.0
        testable = (
            layout.signals_with(*DISTRIBUTED)
            & ~view.polling.repeating(layout)
            & (window[layout.seen_cell] > 0)
        )
        if not np.count_nonzero(testable):
            return
        totals = view.history.totals(layout.width)
        testable &= totals[layout.seen_cell] > FEWEST_BASELINE_CALLS
        for alarm in view.alarms:
            testable[alarm.signal] = False
        testable &= layout.per_signal((totals > 0) & layout.is_outcome) > 1  # one outcome can't diverge
        if not np.count_nonzero(testable):
            return
        for signal, pools in _notable_pools(view, testable, totals):
            if (found := self._test(view, window, time, signal, pools)) and self.can_describe(view, found):
                yield found

    def _test(
        self, view: ToolView, window: Array, time: float, signal: Signal, pools: list[Pool]
    ) -> Alarm | None:
        best = None
        peaks = {
            key: peak for key, peak in self.peaks.get(signal.id, {}).items() if time - key[0] < PEAK_MEMORY
        }
        for pool in pools:
            sample, usual, windows = pool.sample, pool.usual, view.history.starts[pool.rows]
            if view.past.changed_since(signal.id, windows[0] + WINDOW) or not (
                lost_fractions(view, signal, pool.rows)
                if signal.aspect is Aspect.PRECISION
                else is_material(view, signal, sample, usual)
            ):
                continue
            value = min(
                [pool.divergence, *(_kl(sample, other) for other in _other_normals(view, signal, pool))]
            )
            size = int(sample[SEEN]).bit_length()
            before = min(windows[0], time - PEAK_LAG) - PEAK_BUCKET
            earlier = [peak for (when, other), peak in peaks.items() if when <= before and other >= size - 1]
            chance = quantiles(ALARM_CHANCE)[pool.degrees] * pool.noise
            chance *= persistence_effect(view.baseline, signal, shares(usual))
            threshold = max(LEAST_DIVERGENCE, float(chance), PEAK_FACTOR * max(earlier, default=0.0))
            if (
                view.baseline.mature[signal.id]
                and window[list(signal.cells.values())] @ _log_ratios(signal, pool) > 0
            ):
                self.divergence, self.score = max(self.divergence, value), max(self.score, value / threshold)
                if value > threshold and (best is None or value / threshold > best[0] / best[1]):
                    best = (value, threshold, pool)
            key = (time // PEAK_BUCKET * PEAK_BUCKET, size)
            peaks[key] = max(peaks.get(key, 0.0), value)
        self.peaks[signal.id] = peaks
        return self._alarm(view, time, signal, *best) if best else None

    def _alarm(
        self, view: ToolView, time: float, signal: Signal, value: float, threshold: float, pool: Pool
    ) -> Alarm:
        history = view.history
        recent = np.flatnonzero(history.spans == WINDOW)
        evidence = history.columns(list(signal.cells.values()), recent) @ _log_ratios(signal, pool)
        since = recent[-1 - int(evidence[::-1].cumsum().argmax()) :]
        onset = float(history.starts[since[0]])
        kind = "latency" if signal.aspect is Aspect.LATENCY else "distribution"
        alarm = view.alarm(self, kind, onset, time, signal)
        alarm.onset_call -= round(history.calls[since].sum())
        alarm.usual = history.counts_of(signal, history.ends <= onset) or pool.usual
        alarm.recovery.normal, alarm.recovery.bad = shares(alarm.usual), history.counts_of(signal, since)
        alarm.finding.evidence = {
            "test": "kl",
            "aspect": stored_aspect(signal),
            "divergence": round(value, 2),
            "threshold": round(threshold, 2),
            "windows": len(pool.rows),
            "calls": round(pool.sample[SEEN]),
            "baseline_calls": round(alarm.usual[SEEN]),
            "rho": round(float(view.baseline.rho[signal.id]), 2),
        }
        self.peaks[signal.id] = {
            k: p for k, p in self.peaks[signal.id].items() if k[0] + PEAK_BUCKET <= onset
        }
        return alarm


def _notable_pools(view: ToolView, testable: Array, totals: Array) -> Iterator[tuple[Signal, list[Pool]]]:
    """Screens all the signals of the mask at once. Each array has a row for each size of pool."""
    layout, history = view.layout, view.history
    cells = layout.by_signal[(testable[layout.signal_of] & (totals > 0))[layout.by_signal]]
    is_outcome = layout.is_outcome[cells]
    seen, owner = (is_seen := ~is_outcome).nonzero()[0], is_seen.cumsum() - 1  # by signal, and by cell
    numbers = layout.signal_of[cells[seen]]
    recent = (history.spans == WINDOW).nonzero()[0]
    lengths = np.array(sorted({min(length, len(recent)) for length in POOLS}))
    traffic = layout.vocabulary.call_signal(Aspect.TRAFFIC).cells
    latest = history.columns(np.append(cells, (traffic["crowding"], traffic["chains"])), recent[::-1])
    sums = latest.cumsum(axis=0)[lengths - 1]
    sample, burst_size = sums[:, :-2], sums[:, -2] / np.maximum(sums[:, -1], 1)
    usual = totals[cells] - sample
    outcomes = np.array([sample, usual]) * is_outcome
    p, q = outcomes / np.maximum(np.add.reduceat(outcomes, seen, axis=2), 1e-9).take(owner, axis=2)
    calls, usual_calls = np.maximum(sample[:, seen], 1), np.maximum(usual[:, seen], 1)
    mixing = _smoothing(usual_calls).take(owner, axis=1)
    terms = p * np.log((p + 1e-12) / ((1 - mixing) * q + mixing * p + 1e-12))
    divergence = np.add.reduceat(terms, seen, axis=1)
    notable = (usual_calls >= FEWEST_BASELINE_CALLS) & (divergence > LEAST_DIVERGENCE / PEAK_FACTOR)
    if not np.count_nonzero(notable):
        return
    present = np.add.reduceat((p > 0) | (q > SMOOTHING), seen, axis=1, dtype=np.intp)
    degrees = np.minimum(np.maximum(present - 1, 1), MOST_DEGREES)
    noise = (1 / calls + 1 / usual_calls) / 2
    if not np.count_nonzero(notable & (divergence > quantiles(NOTABLE_CHANCE)[degrees] * noise)):
        return  # bursts can only add to the noise, and are slow to weigh
    if burst_size.max() > 1:
        noise *= 1 + view.baseline.rho[numbers] * np.maximum(np.minimum(burst_size[:, None], calls) - 1, 0)
    notable &= divergence > quantiles(NOTABLE_CHANCE)[degrees] * noise
    for place in notable.any(axis=0).nonzero()[0].tolist():
        own, pools = (owner == place).nonzero()[0], []
        names = [SEEN if (name := layout.outcomes[cell]) is None else name for cell in cells[own].tolist()]
        for size in notable[:, place].nonzero()[0].tolist():
            now, before = (
                {name: count for name, count in zip(names, side[size, own].tolist(), strict=True) if count}
                for side in (sample, usual)
            )
            figures = float(divergence[size, place]), float(noise[size, place]), int(degrees[size, place])
            pools.append(Pool(recent[-lengths[size] :], now, before, *figures))
        yield layout.signals[numbers[place]], pools


def _other_normals(view: ToolView, signal: Signal, pool: Pool) -> list[Counts]:
    """This time of day, a week ago, accepted changes and what has returned: matching any is normal."""
    history, windows = view.history, view.history.starts[pool.rows]
    masks = (history.same_time_of_day(windows), history.same_time_last_week(windows))
    earlier = [history.counts_of(signal, mask) for mask in masks]
    earlier.append(_with_returned_outcomes(view, signal, pool))
    return [c for c in earlier if c.get(SEEN, 0) >= FEWEST_REFERENCE_CALLS] + view.new_normals(signal)


def _with_returned_outcomes(view: ToolView, signal: Signal, pool: Pool) -> Counts:
    """The baseline, with as much of the sample's outcomes from long ago as the fast test would let by."""
    now, usual, calls = shares(pool.sample), shares(pool.usual), pool.usual[SEEN]
    returned = {
        name: min(share, level(rate, RISE_FACTOR))
        for name, share in now.items()
        if (rate := view.known.normal_rate(signal, name)) > PEAK_FACTOR * pool.usual.get(name, 0) / calls
    }
    if not returned or view.baseline.pinned[signal.id]:
        return {}
    rest = max(1 - sum(returned.values()), 0)
    return added({name: rest * share for name, share in usual.items()}, returned) | {SEEN: calls}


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


def _log_ratios(signal: Signal, pool: Pool) -> Array:
    """How much likelier each outcome is in the sample."""
    sample, usual = (
        np.array([side.get(name, 0.0) for name in signal.cells]) for side in (pool.sample, pool.usual)
    )
    ratios: Array = np.log((sample / sample.sum() + SMOOTHING) / (usual / usual.sum() + SMOOTHING))
    return ratios
