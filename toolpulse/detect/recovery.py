"""Follows a signal after an alarm, to tell how much of it is bad and when it is back to normal."""

from math import log
from typing import Final

import msgspec

from toolpulse.baseline.counts import SEEN, Counts, added, g_score, shares
from toolpulse.calls import MINUTE

HEALING_SCORE: Final = 10.0
HEALING_TIME: Final = 30 * MINUTE
PAUSE_FACTOR: Final = 2  # times the longest pause that the trouble has already come back from
# An outcome that is in neither distribution, such as a clock's next bin, counts towards normal.
NORMAL_FLOOR: Final = 0.005
ABNORMAL_FLOOR: Final = 0.001
RAREST_HIT: Final = 1e-4
HIGHEST_RATE: Final = 0.9  # an early estimate of 100% must not make one good call look like a cure
RISEN_FACTOR: Final = 3.0
# A shift is first seen where it was strongest by chance, so its absence takes more evidence than that needs.
MISSED_CALLS: Final = 15
LEFTOVER_SHARE: Final = 0.1  # of a shift, which may remain in calls that count as normal


class Recovery(msgspec.Struct):
    """A CUSUM of the normal distribution against the one since the onset.

    Calls go to `calm` while their sum looks more normal than not, and are moved to `bad` once it doesn't. One
    outcome's rate is followed call by call, and a whole distribution window by window.
    """

    normal: Counts = {}  # shares
    bad: Counts = {}
    outcome: str | int | None = None  # set where one outcome's rate is at issue, not the whole distribution
    level: float = 1.0  # that rate is bad from here up
    design_effect: float = 1.0
    least_calm_seconds: float = HEALING_TIME
    calm: Counts = {}
    calm_since: float = 0.0  # set once a window has closed on calm calls
    window: Counts = {}
    bad_rate: float = 0.0  # fixed for the length of a window, so that batches may be cut anywhere
    last_bad_at: float = 0.0
    pause: float = 0.0  # calls since the last window that looked bad by itself
    longest_pause: float = 0.0  # in calls

    @property
    def current(self) -> Counts:
        """The counts from the onset to the last bad call. Calls after a fix don't dilute them."""
        if self.outcome is None and not self.calm and self._looks_bad(self.window):
            return added(self.bad, self.window)
        return self.bad

    @property
    def clean_calls(self) -> int:
        """Those since the last bad call, if they are more than a pause of the trouble would give."""
        calls = self.calm.get(SEEN, 0)
        if self.outcome is None or calls <= self.longest_pause or not self.last_bad_at:
            return 0
        return round(calls) if calls * self.rate(self.bad) >= 1 else 0

    def rate(self, counts: Counts) -> float:
        return min(1.0, counts.get(self.outcome or SEEN, 0) / max(counts.get(SEEN, 0), 1))

    def last_bad_call(self, hits: list[int]) -> int:
        """Of the next calls, those at the indexes `hits` show the outcome. The last that is bad, or -1."""
        assert self.outcome is not None
        self.bad_rate = self.bad_rate or self.rate(self.bad)
        last, calm_hits, calm_before = -1, self.calm.get(self.outcome, 0), self.calm.get(SEEN, 0)
        for index in hits:
            calm_hits += 1
            calls = calm_before + index - last
            if self._is_high(calm_hits, calls):
                self.longest_pause = max(self.longest_pause, calls - calm_hits)
                last, calm_hits, calm_before = index, 0, 0
        return last

    def add_bad(self, counts: Counts, time: float) -> None:
        """These calls end with a bad one at `time`, so the calm before them was only a pause."""
        self.bad, self.calm = added(added(self.bad, self.calm), counts), {}
        self.calm_since, self.last_bad_at = 0.0, time

    def close(self, start: float, end: float) -> bool:
        """Take in the open window. True if the signal has healed."""
        window, self.window, self.bad_rate = self.window, {}, self.rate(self.bad)
        if self.outcome is None:
            if window.get(SEEN) and self._looks_bad(window):
                self.longest_pause, self.pause = max(self.longest_pause, self.pause), 0
            else:
                self.pause += window.get(SEEN, 0)
            if self._looks_bad(added(self.calm, window)):
                self.add_bad(window, end)
            else:
                self.calm = added(self.calm, window)
        if not self.calm.get(SEEN):
            return False
        self.calm_since = self.calm_since or max(start, self.last_bad_at)
        return (
            end - self.calm_since >= self.least_calm_seconds
            and self.calm[SEEN] >= PAUSE_FACTOR * self.longest_pause
            and not (window.get(SEEN) and self._looks_bad(window))
            and g_score(self._split(self.bad), self._split(self.calm)) / self.design_effect >= HEALING_SCORE
            and (self.outcome is not None or self._shift_is_gone())
        )

    def _looks_bad(self, counts: Counts) -> bool:
        if self.outcome is not None:
            return self._is_high(counts.get(self.outcome, 0), counts.get(SEEN, 0))
        bad = shares(self.bad)
        ratios = (
            count * log((self.normal.get(name, 0) + NORMAL_FLOOR) / (bad.get(name, 0) + ABNORMAL_FLOOR))
            for name, count in self._split(counts).items()
        )
        return sum(ratios) <= 0

    def _is_high(self, hits: float, calls: float) -> bool:
        usual = max(self.normal.get(self.outcome or SEEN, 0), RAREST_HIT)
        high = max(min(self.bad_rate, HIGHEST_RATE), self.level, usual) * (1 - 1e-6)
        ratio = hits * log(usual / high) + max(calls - hits, 0) * log(max(1 - usual, 1e-6) / (1 - high))
        return hits > 0 and (ratio <= 0 or hits >= self.level * calls)

    def _shift_is_gone(self) -> bool:
        """Calm calls that are merely less shifted than the bad ones are no cure."""
        bad, calm = shares(self.bad), shares(self.calm)
        risen = [name for name, share in bad.items() if share > RISEN_FACTOR * self.normal.get(name, 0)]
        if not risen:
            return True
        usual, then, now = (sum(side.get(name, 0) for name in risen) for side in (self.normal, bad, calm))
        calls = self.calm[SEEN] / self.design_effect
        allowed = max(LEFTOVER_SHARE * (then - usual), 2 * (usual / calls) ** 0.5)
        return now - usual <= allowed and calls * (then - usual) >= MISSED_CALLS

    def _split(self, counts: Counts) -> Counts:
        if self.outcome is None:
            return {name: count for name, count in counts.items() if name != SEEN}
        hits = counts.get(self.outcome, 0)
        return {"hit": hits, "miss": max(0, counts.get(SEEN, 0) - hits)}
