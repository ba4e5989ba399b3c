"""A matrix of 16-bit shares, by slot and cell, in which cells with equal columns keep just one.

Most fields are in every answer with one type, so over half of a tool's cells have the same share in every
row.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from toolpulse.profile.arrays import Array, widened

# Each copy of the matrix leaves a hole in memory that the next, larger one can't use.
SPARE_COLUMNS: Final = 24


class Shares:
    _bits: Array  # by slot and column
    _column_of: Array  # by cell

    def __init__(self, rows: Sequence[bytes], spare_slots: int) -> None:
        """The rows take the first slots."""
        whole = np.zeros((len(rows) + spare_slots, max((len(row) // 2 for row in rows), default=1)), "<u2")
        for shares, row in zip(whole, rows, strict=False):
            shares[: len(row) // 2] = np.frombuffer(row, "<u2")
        self._pack(whole)

    @property
    def slots(self) -> int:
        return len(self._bits)

    @property
    def width(self) -> int:
        return len(self._column_of)

    def rows(self, slots: Array | int) -> Array:
        return _floats(self._bits[slots]).take(self._column_of, axis=-1)

    def columns(self, slots: Array, cells: Array) -> Array:
        return _floats(self._bits.take(slots[:, None] * self._bits.shape[1] + self._column_of[cells]))

    def encoded(self, slot: int) -> bytes:
        return bytes(self._bits[slot].take(self._column_of).tobytes())

    def write(self, slot: int, shares: Array) -> None:
        bits, row = shares.astype("<f2").view("<u2"), self._bits[slot]
        row[self._column_of] = bits
        if len(cells := (row.take(self._column_of) != bits).nonzero()[0]):
            self._separate(cells, bits[cells])
            self._bits[slot, self._column_of[cells]] = bits[cells]

    def erase(self, slots: Array, cells: Array) -> None:
        if len(slots):
            others = np.delete(self._column_of, cells)
            self._separate(cells[np.isin(self._column_of[cells], others)], 0)
            self._bits[slots[:, None], self._column_of[cells]] = 0

    def add_slots(self, count: int) -> None:
        self._bits = np.pad(self._bits, ((0, count), (0, 0)))

    def widen(self, width: int) -> None:
        new_cells = np.full(width - self.width, self._add_columns(1), np.int32)
        self._column_of = np.concatenate([self._column_of, new_cells])

    def keep_cells(self, cells: Array) -> None:
        self._pack(self._bits.take(self._column_of[cells], axis=1))

    def _pack(self, whole: Array) -> None:
        places: dict[bytes, int] = {}
        columns = map(np.ndarray.tobytes, np.ascontiguousarray(whole.T))
        self._column_of = np.array([places.setdefault(each, len(places)) for each in columns], np.int32)
        self._used_columns = len(places)
        self._bits = np.zeros((len(whole), len(places) + SPARE_COLUMNS), "<u2")
        self._bits[:, : len(places)] = (
            np.frombuffer(b"".join(places), "<u2").reshape(len(places), len(whole)).T
        )

    def _add_columns(self, count: int) -> int:
        """Returns the first of them. They hold zeros."""
        first, self._used_columns = self._used_columns, self._used_columns + count
        if self._used_columns > self._bits.shape[1]:
            self._bits = widened(self._bits, self._used_columns + SPARE_COLUMNS)
        return first

    def _separate(self, cells: Array, bits: Array | int) -> None:
        """Gives these cells copies of their columns. Those that shared one and have equal `bits` still do."""
        if len(cells):
            keys, copies = np.unique(
                self._column_of[cells].astype(np.int64) << 16 | bits, return_inverse=True
            )
            first = self._add_columns(len(keys))
            self._column_of[cells] = first + copies
            self._bits[:, first : first + len(keys)] = self._bits.take(keys >> 16, axis=1)


def _floats(bits: Array) -> Array:
    """As `astype`, but four times quicker: move each share's bits up, and correct the exponent's bias."""
    floats: Array = np.left_shift(bits, 42, dtype=np.uint64).view(float)
    floats *= 2.0**1008
    return floats
