"""Gathers what a walk finds, and turns it into one matrix of cells by calls."""

from typing import Final

import numpy as np

from toolpulse.profile.arrays import Array
from toolpulse.profile.bins import LAST_BIN, bins_of
from toolpulse.profile.vocabulary import Signal, Vocabulary

# A sample is the same as the one before, or near it (in its bin), or far. Where three in a row share a bin,
# the third goes onward or turns back.
STEPS: Final = ("same", "onward", "back", "near", "far")
_NO_SAMPLES: Final = (np.nan, np.nan)
_KEYS_PER_SIGNAL: Final = 2 * LAST_BIN + 1


class Owners:
    """For each value in a column, the call that it came from. In ascending order."""

    __slots__ = ("_samples", "_tally", "calls", "per_call")

    def __init__(self, calls: Array, tally: "Tally") -> None:
        self.calls, self.per_call = calls, np.bincount(calls, minlength=tally.size)
        self._tally = tally
        self._samples: tuple[Array, Array] | None = None

    def where(self, selection: Array | slice) -> "Owners":
        return Owners(self.calls[selection], self._tally)

    def repeated(self, sizes: Array | list[int]) -> "Owners":
        return Owners(self.calls.repeat(sizes), self._tally)

    def samples(self) -> tuple[Array, Array]:
        """The place of one value from each call that begins a burst, and those calls.

        It is any one, since first items are not typical.
        """
        if self._samples is None:
            leaders, seeds = self._tally.leaders, self._tally.seeds
            sizes = self.per_call[leaders]
            held = sizes.nonzero()[0]
            calls = leaders[held]
            self._samples = self.calls.searchsorted(calls) + seeds[held] % sizes[held], calls
        return self._samples


class Tally:
    def __init__(self, vocabulary: Vocabulary, size: int, leaders: Array, seeds: Array) -> None:
        self.vocabulary, self.size, self.leaders, self.seeds = vocabulary, size, leaders, seeds
        self._rows: dict[int, Array] = {}
        self._cells: list[Array] = []
        self._calls: list[Array] = []
        self._measures: list[tuple[Signal, Array, Array]] = []
        self._samples: list[tuple[Signal, Array, Array, bool]] = []

    def owners(self, calls: Array) -> Owners:
        return Owners(calls, self)

    def add_row(self, signal: Signal, outcome: str, per_call: Array) -> None:
        self._rows[self.vocabulary.cell(signal, outcome)] = per_call

    def add_items(self, cells: Array, owners: Owners) -> None:
        self._cells.append(cells)
        self._calls.append(owners.calls)

    def add_measures(self, signal: Signal, values: Array, owners: Owners) -> None:
        self._measures.append((signal, values, owners.calls))

    def add_samples(self, signal: Signal, values: Array, calls: Array, ordered: bool) -> None:
        """Values to compare with the ones before them. Hashes of text are not `ordered`."""
        if len(values):
            self._samples.append((signal, values, calls, ordered))

    def items(self, last_samples: dict[int, tuple[float, float]]) -> Array:
        """How many items of each call fell into each cell. Updates `last_samples`, by signal."""
        self._bin_measures()
        self._compare_samples(last_samples)
        width = self.vocabulary.width
        entries = np.zeros(self.size * width, np.float32)
        if self._cells:
            np.add.at(
                entries, np.concatenate(self._calls) * width + np.concatenate(self._cells), np.float32(1)
            )
        matrix = entries.reshape(self.size, width).T  # a call's counts lie together, as they are read
        if self._rows:
            matrix[list(self._rows)] = list(self._rows.values())
        return matrix

    def _bin_measures(self) -> None:
        if not self._measures:
            return
        signals, values, calls = zip(*self._measures, strict=True)
        column = np.repeat(np.arange(len(signals)), [len(part) for part in values])
        keys = column * _KEYS_PER_SIGNAL + bins_of(np.nan_to_num(np.concatenate(values))) + LAST_BIN
        cells = np.bincount(keys)
        for key in np.flatnonzero(cells).tolist():
            index, number = divmod(key, _KEYS_PER_SIGNAL)
            cells[key] = self.vocabulary.cell(signals[index], number - LAST_BIN)
        self._cells.append(cells[keys])
        self._calls.append(np.concatenate(calls))

    def _compare_samples(self, last_samples: dict[int, tuple[float, float]]) -> None:
        if not self._samples:
            return
        signals, parts, calls, ordered = zip(*self._samples, strict=True)
        sizes = np.array([len(part) for part in parts])
        ends = np.cumsum(sizes)
        values = np.nan_to_num(np.concatenate(parts, dtype=float))
        last, second_last = np.array([last_samples.get(signal.id, _NO_SAMPLES) for signal in signals]).T
        before = _shifted(values, ends - sizes, last)
        earlier = _shifted(before, ends - sizes, second_last)
        latest = zip(values[ends - 1].tolist(), before[ends - 1].tolist(), strict=True)
        last_samples.update(zip((signal.id for signal in signals), latest, strict=True))
        known = ~np.isnan(before)
        now_bin, before_bin, earlier_bin = bins_of(np.nan_to_num([values, before, earlier]))
        near = np.repeat(ordered, sizes) & (now_bin == before_bin)
        turn = near & (before_bin == earlier_bin) & (before != earlier) & ~np.isnan(earlier)
        onward = turn & ((values > before) == (before > earlier))
        steps = np.select([values == before, onward, turn, near], [0, 1, 2, 3], 4)
        keys = (np.repeat(np.arange(len(signals)), sizes) * len(STEPS) + steps)[known]
        cells = np.bincount(keys)
        for key in np.flatnonzero(cells).tolist():
            index, step = divmod(key, len(STEPS))
            cells[key] = self.vocabulary.cell(signals[index], STEPS[step])
        self._cells.append(cells[keys])
        self._calls.append(np.concatenate(calls)[known])


def _shifted(values: Array, starts: Array, firsts: Array) -> Array:
    """Each value's predecessor within its column."""
    shifted = np.roll(values, 1)
    shifted[starts] = firsts
    return shifted
