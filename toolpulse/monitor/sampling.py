"""Sheds work while the monitor is behind: every call is still counted, but only some answers are profiled."""

import logging
import math
import random
from collections import defaultdict
from collections.abc import Iterable
from typing import Final

from toolpulse.calls import UNKNOWN, Call, Condition

SAMPLED: Final = "sampled"
BEHIND_AFTER: Final = 20.0  # seconds of unbroken backlog; a burst or a restart is usually worked off sooner
HALVES_EVERY: Final = 5.0
LEAST_SHARE: Final = 1 / 32

log = logging.getLogger(__name__)


class Sampler:
    def __init__(self) -> None:
        self.share = 1.0  # of the busiest tool's answers
        self._behind_since: float | None = None
        self._dice = random.Random(0)

    def note(self, has_backlog: bool, now: float) -> None:
        """Call it after each read, with a monotonic time."""
        if not has_backlog:
            self._behind_since = None
        elif self._behind_since is None:
            self._behind_since = now
        overdue = 0.0 if self._behind_since is None else now - self._behind_since - BEHIND_AFTER
        share = max(0.5 ** (max(overdue, 0) / HALVES_EVERY), LEAST_SHARE)
        if share < self.share == 1:
            log.warning(
                "The monitor is behind. It counts every call, but samples the busiest tools' answers."
            )
        elif self.share < share == 1:
            log.warning("The monitor has caught up, and profiles every answer again.")
        self.share = share

    def thin(self, items: Iterable[Call | Condition]) -> int:
        """Drops the answers past one quota for all tools, so a quiet tool loses none. Returns how many."""
        if self.share == 1:
            return 0
        by_tool: dict[tuple[str, str], list[Call]] = defaultdict(list)
        for call in items:
            if isinstance(call, Call) and call.response is not UNKNOWN and not call.failed:
                by_tool[call.tool, call.environment].append(call)
        quota = math.ceil(self.share * max(map(len, by_tool.values()), default=0))
        thinned = [
            c for calls in by_tool.values() for c in self._dice.sample(calls, max(len(calls) - quota, 0))
        ]
        for call in thinned:
            call.response, call.skipped = UNKNOWN, SAMPLED
        return len(thinned)
