"""Tells values that move with time, such as clocks, counters and versions, from those of a population."""

from enum import Enum
from typing import Final

from toolpulse.detect.baseline import Baseline
from toolpulse.detect.course import Counts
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
JITTER_SHARE: Final = 0.25


class Motion(Enum):
    LIVELY = "lively"  # each burst draws afresh from a distribution
    STEADY = "steady"  # constant, or jittering within one bin
    MOVING = "moving"  # it keeps to one place for a while, and then goes on


def motion(baseline: Baseline, signal: Signal, usual: Counts) -> Motion:
    """`usual` is the signal's distribution before the calls under test."""
    if signal.aspect not in STEPS_OF:
        return Motion.LIVELY
    steps_signal = baseline.layout.field(signal).signals.get(STEPS_OF[signal.aspect])
    steps = baseline.shares(steps_signal)
    up, down, far = (steps.get(name, 0.0) for name in ("up", "down", "far"))
    spread = 1 - sum(share * share for share in usual.values())  # the chance that two draws differ
    if far * baseline.seen(steps_signal) >= FEWEST_JUMPS and far >= LIVELY_JUMPS * spread:
        return Motion.LIVELY if spread >= NARROW_SPREAD else Motion.STEADY
    if spread < NARROW_SPREAD and (up + down == 0 or min(up, down) >= JITTER_SHARE * (up + down)):
        return Motion.STEADY
    return Motion.MOVING
