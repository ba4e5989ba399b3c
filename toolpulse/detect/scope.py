"""The slices to which an alarm is confined. Within them it is measured, and within them it heals."""

from typing import Final

import msgspec

from toolpulse.baseline.counts import Counts
from toolpulse.baseline.dimensions import Dimension
from toolpulse.detect.phrases import MOST_NAMED

MOST_SLICES_NAMED: Final = MOST_NAMED


class Scope(msgspec.Struct):
    dimension: Dimension
    labels: dict[int, str]  # by the keys of its values
    is_only: bool  # the other slices have had enough calls to show that they are spared
    whole: Counts = {}  # the signal in all of the tool's calls, since the onset
    whole_normal: Counts = {}

    @property
    def phrase(self) -> str:
        *others, last = sorted(self.labels.values())
        values = f"{', '.join(others)} or {last}" if others else last
        return f"{'only ' * self.is_only}where {self.dimension.name} is {values}"
