"""Fixed half-octave bins for numbers, lengths and latencies. Bin numbers sort as their values do."""

from functools import cache
from typing import Final

import numpy as np

from toolpulse.profile.arrays import Array

BINS_PER_DOUBLING: Final = 2
BIN_OF_ONE: Final = 61  # so that magnitudes down to 1e-9 have bins of their own
LAST_BIN: Final = 255


def bins_of(values: Array) -> Array:
    """0 for zero, and negative bins for negative values."""
    magnitudes = np.maximum(np.abs(values), 1e-300)
    steps = np.floor(np.log2(magnitudes) * BINS_PER_DOUBLING) + BIN_OF_ONE
    bins: Array = (np.clip(steps, 1, LAST_BIN) * np.sign(values)).astype(np.intp)
    return bins


def edge(number: float) -> float:
    """The bin's edge that is nearer to zero."""
    return float(np.sign(number) * 2 ** ((abs(number) - BIN_OF_ONE) / BINS_PER_DOUBLING))


@cache
def label(number: int) -> str:
    return f"{float(f'{edge(number):.3g}'):g}"
