"""When a user's `multiply` applies. One number seldom shows which unit it is in, so the baseline is asked."""

from collections import deque
from collections.abc import Callable, Sequence
from math import log
from statistics import median
from typing import Any, Final

import msgspec

from toolpulse.findings import Finding
from toolpulse.monitor.shielding.usual import Usual
from toolpulse.shield.steps import Step, field_name
from toolpulse.shield.symptoms import SymptomData, magnitudes

RECENT_ANSWERS: Final = 9
LEEWAY: Final = 2.0  # beyond the least and the greatest number that the baseline has seen


class Scale(msgspec.Struct):
    """One field's usual magnitudes."""

    least: float
    middle: float
    most: float
    is_shifted: bool = False  # the latest answers are nearer to them with the factor than without


class Scaling:
    def __init__(
        self, steps: Sequence[Step], usual: Usual, earlier: dict[str, Scale], prepare: Callable[[Any], Any]
    ) -> None:
        """`prepare` takes an answer through the steps that come before these."""
        self.steps, self._prepare = {field_name(step.path): step for step in steps}, prepare
        self.scales: dict[str, Scale] = {}
        for name, step in self.steps.items():
            if sizes := usual.magnitudes(step.path):
                self.scales[name] = earlier.get(name) or Scale(*sizes)
        self._recent = {name: deque[float](maxlen=RECENT_ANSWERS) for name in self.scales}

    @property
    def in_force(self) -> list[Step]:
        """A field that has no usual magnitudes is never multiplied."""
        return [self.steps[name] for name, scale in self.scales.items() if scale.is_shifted]

    @property
    def bounds(self) -> dict[str, list[float]]:
        """Between which the magnitudes lie that the factor brings back to usual."""
        return {
            name: [scale.least / LEEWAY / self._factor(name), scale.most * LEEWAY / self._factor(name)]
            for name, scale in self.scales.items()
        }

    def note(self, answers: Sequence[Any]) -> None:
        for answer in map(self._prepare, answers if self.scales else ()):
            for name, scale in self.scales.items():
                if sizes := magnitudes(answer, self.steps[name].path):
                    self._recent[name].append(median(sizes))
                    ratio = median(self._recent[name]) / scale.middle
                    scale.is_shifted = abs(log(ratio * self._factor(name))) < abs(log(ratio))

    def is_about(self, finding: Finding) -> bool:
        return not finding.signs and not self.scales.keys().isdisjoint([finding.field, *finding.covers])

    def symptoms_for(self, finding: Finding) -> list[SymptomData]:
        fields = [finding.field, *finding.covers] if self.is_about(finding) else []
        shifted = (name for name, scale in self.scales.items() if scale.is_shifted and name in fields)
        return [{"between": (name, self.bounds[name][0], self.bounds[name][1])} for name in shifted]

    def _factor(self, name: str) -> float:
        return float(self.steps[name].words[1])
