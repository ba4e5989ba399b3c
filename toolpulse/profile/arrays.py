"""Shorthand for numpy vectors that grow with a tool's vocabulary."""

from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


@cache
def shared(index: int) -> int:
    """One object for each number. A copy for each tool would add 7% to the monitor's memory."""
    return index


def share_values(indices: dict[Any, int]) -> None:
    indices.update(zip(indices, map(shared, indices.values()), strict=True))


def widened(array: Array, width: int) -> Array:
    """`array` with zeros added to its last axis, up to `width`."""
    if array.shape[-1] >= width:
        return array
    wider = np.zeros((*array.shape[:-1], width), array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider
