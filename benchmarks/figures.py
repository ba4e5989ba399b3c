"""What a part of the benchmark is given, and what it gives back."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    folder: Path  # empty, and deleted after the part
    size: float = 1.0  # the share of the full work to do; a small one only shows that the part runs

    def scaled(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.size))


@dataclass(frozen=True)
class Target:
    wording: str
    limit: float
    met: Callable[[float, float], bool]


def at_least(limit: float) -> Target:
    return Target("{} or more", limit, operator.ge)


def at_most(limit: float) -> Target:
    return Target("{} or less", limit, operator.le)


def under(limit: float) -> Target:
    return Target("under {}", limit, operator.lt)


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    unit: str = ""  # "×", "%", "s", "ms", "MB", "calls/s" and so on
    target: Target | None = None
    detail: str = ""  # such as the two sides of a ratio

    @property
    def missed(self) -> bool:
        return self.target is not None and not self.target.met(self.value, self.target.limit)


def quantity(value: float, unit: str = "") -> str:
    """Three significant digits, or a whole number."""
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return number + unit if unit in ("", "×", "%") else f"{number} {unit}"


def table(figures: Iterable[Figure]) -> str:
    rows = [("Measure", "Result", "Target", "Held", "Detail"), ("---",) * 5]
    for figure in figures:
        target = held = ""
        if figure.target:
            target = figure.target.wording.format(quantity(figure.target.limit, figure.unit))
            held = "**no**" if figure.missed else "yes"
        rows.append((figure.measure, quantity(figure.value, figure.unit), target, held, figure.detail))
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)
