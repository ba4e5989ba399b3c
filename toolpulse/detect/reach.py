"""How soon a tool's traffic would reveal a break: the tests' own formulas, on the tool's average day."""

from math import ceil, exp
from typing import Final, NamedTuple

from toolpulse.baseline.normal import CALLS_TO_LEARN, TIME_TO_LEARN
from toolpulse.calls import DAY, WINDOW
from toolpulse.detect.detectors.divergence import ALARM_CHANCE, POOLS, quantiles
from toolpulse.detect.fast_test import BLIP, NEW_SCORE, RISE_FACTOR, SEEN_SCORE, burst_weight, level, score
from toolpulse.detect.interface import ToolView
from toolpulse.findings import Reach
from toolpulse.profile.vocabulary import YES, Aspect, Signal
from toolpulse.wording import duration

HORIZON: Final = 7 * DAY
LARGE_DIVERGENCE: Final = 1.5  # about what halving a typical number gives
TYPICAL_DEGREES: Final = 6

EVERY_CALL: Final = "a type change on every call"
SOME_CALLS: Final = "a type change on 10% of calls"
ERRORS: Final = "errors on 30% of calls"
VALUES: Final = "a large shift in values"


class _Pace(NamedTuple):
    chains: float  # a second
    bursts: float
    open_bursts: float  # at any moment
    wait: float  # between the chains of a burst

    def bursts_within(self, seconds: float) -> float:
        met = self.bursts * seconds + self.open_bursts * (1 - exp(-seconds / self.wait))
        return min(met, self.chains * seconds)


def reach(view: ToolView) -> list[Reach]:
    baseline, history, vocabulary = view.baseline, view.history, view.layout.vocabulary
    errors = vocabulary.root("call").signals.get(Aspect.ERROR)
    if errors is None or not baseline.mature[errors.id] or not baseline.traffic("chains"):
        return []
    span = float(history.ends[-1] - history.starts[0])
    chains, bursts, waiting = map(baseline.traffic, ("chains", "bursts", "waiting"))
    pace = _Pace(chains / span, bursts / span, waiting / span, max(waiting / max(chains - bursts, 1), 1e-3))
    found = [Reach(ERRORS, _delay(view, pace, errors, 0.3, float(baseline.rates[errors.cells[YES]]), BLIP))]
    types = vocabulary.root("response").signals.get(Aspect.TYPE)
    if types and baseline.mature[types.id]:
        calls = (
            baseline.design_effect(types) * quantiles(ALARM_CHANCE)[TYPICAL_DEGREES] / (2 * LARGE_DIVERGENCE)
        )
        windows = ceil(calls / pace.chains / WINDOW)
        poolable = min(windows, calls * bursts / chains) <= POOLS[-1]
        found = [
            Reach(EVERY_CALL, _delay(view, pace, types, 1.0, 0.0, 0.0)),
            Reach(SOME_CALLS, _delay(view, pace, types, 0.1, 0.0, 0.0)),
            *found,
            Reach(VALUES, (windows + 0.5) * WINDOW if poolable else None),
        ]
    return found


def _delay(
    view: ToolView, pace: _Pace, signal: Signal, share: float, usual: float, blip: float
) -> float | None:
    usual_calls, rho = view.baseline.seen(signal), float(view.baseline.rho[signal.id])
    calls = 2.0
    while share >= level(usual, RISE_FACTOR) and (seconds := calls / pace.chains) <= HORIZON:
        bursts = pace.bursts_within(seconds)
        hit_bursts, hits = bursts * (1 - (1 - share) ** (calls / bursts)), share * calls
        worth = hit_bursts * burst_weight(max(hits / hit_bursts, 1), rho) / hits
        enough = score(hits, calls, usual * usual_calls, usual_calls) * worth >= (
            SEEN_SCORE if usual else NEW_SCORE
        )
        if enough and hit_bursts >= 2 - 1e-9:
            return seconds + blip
        calls *= 1.05
    return None


def still_needed(view: ToolView, open_window_calls: float) -> str:
    """What a tool lacks before it is tested, or "" if nothing."""
    errors = view.layout.vocabulary.root("call").signals.get(Aspect.ERROR)
    if errors and view.baseline.mature[errors.id]:
        return ""
    calls = ceil(CALLS_TO_LEARN - view.baseline.seen(errors) - open_window_calls - 0.5)
    first = min([view.first_seen, *view.history.starts[:1].tolist()])
    wait = TIME_TO_LEARN - (view.last_call - first)
    needs = [f"{calls} more calls"] * (calls > 0) + [f"calls over {duration(wait)} more"] * (wait > 0)
    return ", and ".join(needs) or "the end of this window"
