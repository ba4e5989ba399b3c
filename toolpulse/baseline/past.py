"""A tool's earlier changes: those that became normal, and those that healed."""

from collections.abc import Iterator
from typing import Final

import msgspec

from toolpulse.baseline.counts import SEEN, Counts, added
from toolpulse.calls import DAY, HOUR

REVERT_MEMORY: Final = 90 * DAY
HEALED_MEMORY: Final = 8 * DAY
REFERENCE_CALLS: Final = 1000


class NewNormal(msgspec.Struct):
    """A change that was accepted or adopted. Its counts are a second normal, until the baseline has them."""

    signal: int
    onset: float
    taken_at: float
    counts: Counts
    outcomes: list[str | int]  # that were usual before or after


class Healed(msgspec.Struct):
    signal: int
    outcome: str | int | None
    onset: float
    duration: float
    agents: list[str]  # where it was theirs alone
    paged: bool = False


class PastChanges(msgspec.Struct):
    normals: list[NewNormal] = []
    healed: list[Healed] = []

    def new_normals(self, signal: int, baseline_start: float) -> list[Counts]:
        return [n.counts for n in self.normals if n.signal == signal and n.taken_at > baseline_start]

    def changed_since(self, signal: int, time: float) -> bool:
        """If so, the counts since then mix two normals, and match neither."""
        return any(normal.signal == signal and normal.taken_at > time for normal in self.normals)

    def was_normal(self, signal: int, outcome: str | int | None) -> bool:
        return any(normal.signal == signal and outcome in normal.outcomes for normal in self.normals)

    def came_with_a_change(self, born: float) -> bool:
        return any(abs(born - normal.onset) <= HOUR for normal in self.normals)

    def healed_before(self, signal: int, outcome: str | int | None) -> Iterator[Healed]:
        return (each for each in self.healed if (each.signal, each.outcome) == (signal, outcome))

    def filling(self) -> list[NewNormal]:
        return [normal for normal in self.normals if normal.counts.get(SEEN, 0) < REFERENCE_CALLS]

    def fill(self, normal: NewNormal, counts: Counts) -> None:
        normal.counts = added(normal.counts, counts)

    def age(self, time: float) -> None:
        self.normals = [normal for normal in self.normals if time - normal.taken_at < REVERT_MEMORY]
        self.healed = [each for each in self.healed if time - each.onset < HEALED_MEMORY]
