"""Tells values that move with time, such as clocks, counters and versions, from those of a population."""

from enum import Enum
from typing import Final

from toolpulse.answers.formats import MONTHS
from toolpulse.baseline.counts import Counts
from toolpulse.baseline.normal import Baseline
from toolpulse.profile.vocabulary import Aspect, Signal

STEPS_OF: Final = {
    Aspect.NUMBER: Aspect.NUMBER_STEP,
    Aspect.COUNT: Aspect.COUNT_STEP,
    Aspect.LENGTH: Aspect.TEXT_STEP,
    Aspect.VALUE: Aspect.TEXT_STEP,
}
LIVELY_JUMPS: Final = 0.25  # of the jumps between bins that independent draws would make
FEWEST_JUMPS: Final = 6
NARROW_SPREAD: Final = 0.05
WIDE_SPREAD: Final = 0.3
JITTER_TURNS: Final = 0.6  # independent draws turn back 2 times in 3, a random walk 1 in 2, a clock never
FEWEST_TURNS: Final = 20
MOST_PERSISTENCE: Final = 0.9
ONE_TEXT_SHARE: Final = 0.9  # of bursts that repeat the text of the one before
MONTHLY_SPREAD: Final = 0.6  # two months give at most 0.5


class Motion(Enum):
    LIVELY = "lively"  # each burst draws afresh from a distribution
    STEADY = "steady"  # constant, or jittering within one bin
    MOVING = "moving"  # it keeps to one place for a while, and then goes on


def motion(baseline: Baseline, signal: Signal, usual: Counts) -> Motion:
    """`usual` is the signal's distribution before the calls under test."""
    if signal.aspect not in STEPS_OF:
        return Motion.LIVELY
    steps, spread = _steps(baseline, signal), _spread(usual)
    if (
        signal.aspect is Aspect.VALUE
        and spread < MONTHLY_SPREAD
        and MONTHS.issuperset(str(n).casefold() for n in usual)
    ):
        return Motion.MOVING
    if signal.aspect is Aspect.LENGTH and steps.get("same", 0) > ONE_TEXT_SHARE * sum(steps.values()):
        return Motion.MOVING  # one text at a time, whose length says nothing of the next one's
    onward, back, near, far = (steps.get(name, 0.0) for name in ("onward", "back", "near", "far"))
    turns = onward + back
    jittery = jitters(baseline, signal)
    wanders = turns >= FEWEST_TURNS and not jittery
    jumps = far >= max(FEWEST_JUMPS, LIVELY_JUMPS * spread * sum(steps.values()))
    if jumps and (spread >= WIDE_SPREAD or not wanders):
        return Motion.LIVELY if spread >= NARROW_SPREAD else Motion.STEADY
    return Motion.STEADY if spread < NARROW_SPREAD and (jittery or not turns + near) else Motion.MOVING


def jitters(baseline: Baseline, signal: Signal) -> bool:
    """Whether the value turns back within its bin as often as independent draws would."""
    steps = _steps(baseline, signal)
    turns = steps.get("onward", 0.0) + steps.get("back", 0.0)
    return turns >= FEWEST_TURNS and steps.get("back", 0.0) >= JITTER_TURNS * turns


def persistence_effect(baseline: Baseline, signal: Signal, usual: Counts) -> float:
    """How many bursts are worth one, for a lively value that tends to stay where the last burst left it."""
    if signal.aspect not in STEPS_OF or motion(baseline, signal, usual) is not Motion.LIVELY:
        return 1.0
    steps = _steps(baseline, signal)
    staying = min(max(1 - steps["far"] / sum(steps.values()) / _spread(usual), 0.0), MOST_PERSISTENCE)
    return (1 + staying) / (1 - staying)


def _steps(baseline: Baseline, signal: Signal) -> Counts:
    steps = baseline.layout.field(signal).signals.get(STEPS_OF[signal.aspect])
    return {name: share * baseline.seen(steps) for name, share in baseline.shares(steps).items()}


def _spread(distribution: Counts) -> float:
    """The chance that two independent draws differ."""
    return 1 - sum(share * share for share in distribution.values())
