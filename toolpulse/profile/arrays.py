"""Shorthand for numpy vectors that grow with a tool's vocabulary."""

from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


def widened(array: Array, width: int) -> Array:
    """`array` with zeros added to its last axis, up to `width`."""
    if array.shape[-1] >= width:
        return array
    wider = np.zeros((*array.shape[:-1], width), array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider
