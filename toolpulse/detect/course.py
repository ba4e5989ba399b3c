"""Follows a signal after an alarm, to tell when it is back to normal."""

from math import log
from typing import Final

import msgspec

from toolpulse.calls import MINUTE

Counts = dict[str | int, float]

SEEN: Final = "(seen)"  # the key of the calls in which the signal was seen
HEALING_SCORE: Final = 10.0
HEALING_TIME: Final = 30 * MINUTE
# An outcome that is in neither distribution, such as a clock's next bin, counts towards normal.
NORMAL_FLOOR: Final = 0.005
ABNORMAL_FLOOR: Final = 0.001
HIGHEST_RATE: Final = 0.9  # an early estimate of 100% must not make one good call look like a cure


class Course(msgspec.Struct):
    """A CUSUM over windows, of the normal distribution against the one since the onset.

    Windows go to `calm` while their sum looks more normal than not, and are moved to `bad` once it doesn't.
    """

    normal: Counts = {}  # shares
    bad: Counts = {}
    outcome: str | int | None = None  # set where one outcome's rate is at issue, not the whole distribution
    level: float = 1.0  # that rate is bad from here up
    design_effect: float = 1.0
    calm: Counts = {}
    calm_since: float = 0.0
    window: Counts = {}

    @property
    def current(self) -> Counts:
        """The counts since the onset, with the open window unless it may be past the end."""
        return self.bad if self.calm or not self._looks_bad(self.window) else added(self.bad, self.window)

    def rate(self, counts: Counts) -> float:
        return min(1.0, counts.get(self.outcome or SEEN, 0) / max(counts.get(SEEN, 0), 1))

    def close(self, start: float, end: float) -> bool:
        """Take in the open window. True if the signal has healed."""
        window, self.window = self.window, {}
        if not self.calm:
            self.calm_since = start
        self.calm = added(self.calm, window)
        if not self.calm.get(SEEN) or self._looks_bad(self.calm):
            self.bad, self.calm = added(self.bad, self.calm), {}
            return False
        difference = g_score(self._split(self.bad), self._split(self.calm)) / self.design_effect
        return end - self.calm_since >= HEALING_TIME and difference >= HEALING_SCORE

    def _looks_bad(self, counts: Counts) -> bool:
        if self.outcome is None:
            bad = shares(self.bad)
            return (
                sum(
                    count
                    * log((self.normal.get(name, 0) + NORMAL_FLOOR) / (bad.get(name, 0) + ABNORMAL_FLOOR))
                    for name, count in self._split(counts).items()
                )
                <= 0
            )
        usual = max(self.normal.get(self.outcome, 0), 1e-4)
        high = max(min(self.rate(self.bad), HIGHEST_RATE), self.level, usual) * (1 - 1e-6)
        hits, misses = self._split(counts).values()
        ratio = hits * log(usual / high) + misses * log(max(1 - usual, 1e-6) / (1 - high))
        return ratio <= 0 or self.rate(counts) >= self.level

    def _split(self, counts: Counts) -> Counts:
        if self.outcome is None:
            return {name: count for name, count in counts.items() if name != SEEN}
        hits = counts.get(self.outcome, 0)
        return {"hit": hits, "miss": max(0, counts.get(SEEN, 0) - hits)}


def added(first: Counts, second: Counts) -> Counts:
    return first | {name: first.get(name, 0) + count for name, count in second.items()}


def shares(counts: Counts) -> Counts:
    """The outcomes' counts, scaled to add up to 1."""
    total = sum(count for name, count in counts.items() if name != SEEN)
    return {name: count / total for name, count in counts.items() if name != SEEN and count}


def g_score(first: Counts, second: Counts) -> float:
    """The log likelihood ratio of two distributions against one."""
    both = added(first, second)
    total = sum(both.values())
    return sum(
        count * log(count * total / (sum(sample.values()) * both[name]))
        for sample in (first, second)
        for name, count in sample.items()
        if count > 0
    )
