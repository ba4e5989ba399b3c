"""Says what is known of numbers that were only counted in bins: the range that they lie in."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Final

from toolpulse import wording
from toolpulse.profile import bins
from toolpulse.store.queries.shapes import Aspect

TAIL: Final = 0.05  # of the values, on each side of the usual ones
DIGITS: Final = 3


def usual(measured: Aspect, whole: bool) -> str:
    """A range that holds nine values in ten, or more. Empty where nothing was measured."""
    low, high = measured.quantile(TAIL), measured.quantile(1 - TAIL)
    return "" if low is None or high is None else _between(low, high, whole)


def of_bin(edge: float, whole: bool) -> str:
    return _between(edge, edge, whole)


def _between(first: float, last: float, whole: bool) -> str:
    low, high = _shown(_bounds(first, whole)[0], ROUND_FLOOR), _shown(_bounds(last, whole)[1], ROUND_CEILING)
    return low if low == high else f"{low} to {high}"


def _bounds(edge: float, whole: bool) -> tuple[float, float]:
    """A bin is named by its edge nearer to zero, which comes rounded."""
    if not edge:
        return 0, 0
    number = round(math.log2(abs(edge)) * bins.BINS_PER_DOUBLING) + bins.BIN_OF_ONE
    near = bins.edge(number) if number > 1 else 0
    far = bins.edge(number + 1) if number < bins.LAST_BIN else math.inf
    if whole and far < math.inf:
        near, far = math.ceil(near), max(math.ceil(far) - 1, math.ceil(near))
    return (near, far) if edge > 0 else (-far, -near)


def _shown(bound: float, rounding: str) -> str:
    """Rounded outwards, so that the range still holds."""
    return wording.number(float(Context(DIGITS, rounding).create_decimal(bound)) + 0.0, DIGITS)
