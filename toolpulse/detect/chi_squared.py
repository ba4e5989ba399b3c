"""Quantiles of χ². SciPy has them, but would add 20 MB to the monitor, and a quarter second to each start."""

from functools import cache
from math import erfc, lgamma
from typing import Final

import numpy as np

from toolpulse.profile.arrays import Array

MOST_DEGREES: Final = 256
HALVINGS: Final = 56  # of a search that begins with all up to four times the most degrees


@cache
def quantiles(chance: float) -> Array:
    """The χ² that is exceeded with this chance, by degrees of freedom. None counts as one."""
    degrees = np.maximum(np.arange(MOST_DEGREES + 1), 1)
    # The tail at 2h is the sum of e^-h · h^a / Γ(a + 1) for a = degrees/2 − 1, − 2 and so on down to 0 or ½.
    doubled = degrees[:, None] - 2 * np.arange(1, MOST_DEGREES // 2 + 1)
    gammas = np.array([lgamma(number / 2 + 1) for number in range(MOST_DEGREES)])[np.maximum(doubled, 0)]
    low, high = np.zeros(len(degrees)), np.full(len(degrees), 4.0 * MOST_DEGREES)
    for _ in range(HALVINGS):
        half = (low + high) / 4
        terms = np.exp(
            doubled / 2 * np.log(half)[:, None] - half[:, None] - gammas,
            where=doubled >= 0,
            out=np.zeros(doubled.shape),
        )
        tail = terms.sum(axis=1) + degrees % 2 * np.array([erfc(root) for root in np.sqrt(half).tolist()])
        low, high = np.where(tail > chance, (2 * half, high), (low, 2 * half))
    return high
