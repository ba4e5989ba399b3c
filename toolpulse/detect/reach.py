"""How soon a tool's traffic would reveal a break: the tests' own formulas, on the tool's average day."""

from collections.abc import Mapping
from math import ceil, exp
from typing import Final, NamedTuple

from toolpulse.baseline.sessions import SESSIONS_TO_LEARN, SessionSample
from toolpulse.calls import DAY, WINDOW
from toolpulse.detect.chi_squared import quantiles
from toolpulse.detect.detectors.divergence import ALARM_CHANCE, POOLS
from toolpulse.detect.detectors.seldom import USUAL_FROM, SeldomDetector
from toolpulse.detect.detectors.text import TextDetector
from toolpulse.detect.fast_test import BLIP, NEW_SCORE, RISE_FACTOR, SEEN_SCORE, burst_weight, level, score
from toolpulse.detect.interface import Detector, ToolView
from toolpulse.detect.session_test import sessions_to_notice
from toolpulse.findings import Reach
from toolpulse.profile.vocabulary import BINNED, YES, Aspect, Signal

HORIZON: Final = 7 * DAY
LARGE_DIVERGENCE: Final = 1.5  # about what halving a typical number gives
TYPICAL_DEGREES: Final = 6
WATCHED_SHARE: Final = 0.25

EVERY_CALL: Final = "a type change on every call"
SOME_CALLS: Final = "a type change on 10% of calls"
ERRORS: Final = "errors on 30% of calls"
VALUES: Final = "a large shift in values"
FRAME: Final = "a type change in the fields that every answer has"
ALL_ERRORS: Final = "errors on every call"
TAKEOVER: Final = "one short text in place of every answer"
LABEL: Final = "a lost label or heading"
KIND_OF: Final = {
    **dict.fromkeys((EVERY_CALL, SOME_CALLS, FRAME), "type"),
    **dict.fromkeys((ERRORS, ALL_ERRORS), "error_rate"),
    VALUES: "distribution",
    TAKEOVER: "takeover",
    LABEL: "label",
}


class _Pace(NamedTuple):
    chains: float  # a second
    bursts: float
    open_bursts: float  # at any moment
    wait: float  # between the chains of a burst

    def bursts_within(self, seconds: float) -> float:
        met = self.bursts * seconds + self.open_bursts * (1 - exp(-seconds / self.wait))
        return min(met, self.chains * seconds)


def reach(view: ToolView, detectors: Mapping[str, Detector]) -> list[Reach]:
    """Only the breaks that the tool can have, and that some test watches it for."""
    text, seldom = _session_detectors(detectors)
    delays = {found.change: found.seconds for found in _by_calls(view)}

    def by_sessions(
        change: str, sample: SessionSample, usual_sessions: int, usual_share: float = 0.0
    ) -> None:
        if sessions := sessions_to_notice(usual_sessions, usual_share):
            seconds = (sessions - 0.5) * sample.gap
            delays[change] = min(seconds, delays.get(change) or seconds)

    normal, answered = text.normal_sessions, seldom.answered_sessions
    if not _has_fields(view):
        delays = {
            change: seconds for change, seconds in delays.items() if change not in (EVERY_CALL, SOME_CALLS)
        }
    elif len(answered):
        open_ended = EVERY_CALL not in delays and seldom.is_open_ended(answered)
        by_sessions(FRAME if open_ended else EVERY_CALL, seldom.sample, len(answered))
    if text.frame(normal):
        by_sessions(LABEL, text.sample, len(normal))
    by_sessions(TAKEOVER, text.sample, len(normal))
    if delays.get(ERRORS) is None and (
        errors := view.layout.vocabulary.root("call").signals.get(Aspect.ERROR)
    ):
        usual = float(view.baseline.rates[errors.cells[YES]])
        by_sessions(ALL_ERRORS, seldom.sample, len(seldom.sample.sessions), usual)
    order = (EVERY_CALL, FRAME, LABEL, TAKEOVER, SOME_CALLS, ALL_ERRORS, ERRORS, VALUES)
    return [Reach(change, delays[change]) for change in order if change in delays]


def _session_detectors(detectors: Mapping[str, Detector]) -> tuple[TextDetector, SeldomDetector]:
    text, seldom = detectors[TextDetector.name], detectors[SeldomDetector.name]
    assert isinstance(text, TextDetector) and isinstance(seldom, SeldomDetector)
    return text, seldom


def _has_fields(view: ToolView) -> bool:
    """Whether the answers have fields that are tested. Plain text has no type to change."""
    answer, baseline = view.layout.vocabulary.root("response"), view.baseline
    types = answer.signals.get(Aspect.TYPE)
    if not view.layout.vocabulary.reader:
        return types is not None and baseline.shares(types).get("string", 0.0) < 1 - WATCHED_SHARE
    named = (f.signals.get(Aspect.TYPE) for f in answer.descendants() if isinstance(f.path[-1], str))
    return any(
        each and not baseline.left_out[each.id] and baseline.seen(each) >= USUAL_FROM * baseline.seen(types)
        for each in named
    )


def _by_calls(view: ToolView) -> list[Reach]:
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
        ]
        # A pin makes the shape known at once, but values only come from the tool's own traffic.
        if (baseline.mature & view.layout.signals_with(*BINNED) & view.layout.in_response).any():
            found.append(Reach(VALUES, (windows + 0.5) * WINDOW if poolable else None))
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


def still_needed(view: ToolView, detectors: Mapping[str, Detector]) -> str:
    """What a tool lacks before it is tested, or "" if nothing."""
    errors = view.layout.vocabulary.root("call").signals.get(Aspect.ERROR)
    if errors and view.baseline.mature[errors.id]:
        return ""
    _, seldom = _session_detectors(detectors)
    # A tool whose answers are unknown or blank has only its errors to be watched for.
    missing = SESSIONS_TO_LEARN - (len(seldom.answered_sessions) or len(seldom.sample.sessions))
    return f"{missing} more session{'s' * (missing > 1)}" if missing > 0 else ""
