"""A vocabulary as arrays, for arithmetic over all of its cells at once."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any, Final, TypeVar, cast

import numpy as np

from toolpulse.calls import WINDOW
from toolpulse.paths import Path, render
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import BINNED, ROOTS, Aspect, Field, Outcome, Signal, Vocabulary

Derived = TypeVar("Derived")

_ASPECT_NUMBERS: Final = {aspect: number for number, aspect in enumerate(Aspect)}


class Layout:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.width = vocabulary.width
        self.signals = list(vocabulary.signals)
        self.outcomes: list[Outcome] = [None] * self.width
        owners = [0] * self.width
        self.seen_cell = np.array([signal.seen for signal in self.signals], np.intp)
        for signal in self.signals:
            if signal.seen:
                owners[signal.seen] = signal.id
            for outcome, cell in signal.cells.items():
                owners[cell], self.outcomes[cell] = signal.id, outcome
        self.signal_of = np.array(owners, np.intp)
        self.seen_of: Array = self.seen_cell[self.signal_of]  # by cell
        self.is_outcome: Array = self.seen_of != np.arange(self.width)
        self._derived: dict[object, object] = {}
        self._masks: dict[tuple[Aspect, ...], Array] = {}
        self._cell_masks: dict[tuple[Aspect, ...] | str, Array] = {}

    def field(self, signal: Signal) -> Field:
        return self.vocabulary.fields[signal.field]

    def signal(self, cell: int) -> Signal:
        return self.signals[int(self.signal_of[cell])]

    def signals_with(self, *aspects: Aspect) -> Array:
        """A mask over signals."""
        if aspects not in self._masks:
            wanted = np.array([aspect in aspects for aspect in Aspect])
            self._masks[aspects] = wanted[self._aspects] & (self.seen_cell != 0)
        return self._masks[aspects]

    def cells_with(self, *aspects: Aspect) -> Array:
        """A mask over cells, without the cells that count sightings."""
        if aspects not in self._cell_masks:
            self._cell_masks[aspects] = self.signals_with(*aspects)[self.signal_of] & self.is_outcome
        return self._cell_masks[aspects]

    def cells_named(self, outcome: str) -> Array:
        if outcome not in self._cell_masks:
            self._cell_masks[outcome] = np.array([name == outcome for name in self.outcomes])
        return self._cell_masks[outcome]

    def derived(self, make: Callable[["Layout"], Derived]) -> Derived:
        """What `make` gives for this layout, worked out once."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return cast(Derived, self._derived[make])

    def per_signal(self, by_cell: Array, axis: int = -1) -> Array:
        """Sum each signal's cells."""
        if by_cell.ndim == 1:
            return np.bincount(self.signal_of, by_cell, len(self.signals))
        cells_first = by_cell.swapaxes(0, axis)
        sums: Array = self._membership @ cells_first.reshape(self.width, -1)
        return sums.reshape(len(self.signals), *cells_first.shape[1:]).swapaxes(0, axis)

    @cached_property
    def _membership(self) -> Any:
        """Signals by cells."""
        from scipy.sparse import csc_array  # slow to load, and most commands never get here

        columns = (self.signal_of.astype(np.int32), np.arange(self.width + 1, dtype=np.int32))
        return csc_array((np.ones(self.width, np.float32), *columns), (len(self.signals), self.width))

    @cached_property
    def by_signal(self) -> Array:
        """All cells, with those of one signal together. Its cell for sightings leads them."""
        return np.argsort(self.signal_of, kind="stable")

    @cached_property
    def _aspects(self) -> Array:
        return np.array([_ASPECT_NUMBERS[signal.aspect] for signal in self.signals], np.uint8)

    @cached_property
    def _roots(self) -> Array:
        """By signal, as places in `ROOTS`."""
        roots = np.array([ROOTS.index(field.root) for field in self.vocabulary.fields], np.uint8)
        by_signal: Array = roots[[signal.field for signal in self.signals]]
        return by_signal

    @cached_property
    def binned(self) -> Array:
        return self.cells_with(*BINNED)

    @cached_property
    def in_response(self) -> Array:
        """A mask over signals."""
        mask: Array = self._roots == ROOTS.index("response")
        return mask

    @cached_property
    def shape_cells(self) -> Array:
        """The cells that make up an answer's shape: which types lie at which paths."""
        return np.flatnonzero(self.cells_with(Aspect.TYPE) & self.in_response[self.signal_of])

    @cached_property
    def shape_terms(self) -> Array:
        """A shape's hash is the sum of its cells' terms, so it is the same on every machine."""
        cells = zip(self.shape_cells.tolist(), self.signal_of[self.shape_cells].tolist(), strict=True)
        terms = (_term(self.field(self.signals[signal]).path, self.outcomes[cell]) for cell, signal in cells)
        return np.frombuffer(b"".join(terms), "<u8")

    @cached_property
    def schema_cells(self) -> dict[str, Array]:
        """For each side, a mask over the cells that its JSON Schema reflects."""
        roots = self._roots[self.signal_of]
        cells = self.cells_with(Aspect.TYPE, Aspect.PRESENCE, Aspect.FRACTION, Aspect.TEXT_FORMAT)
        return {side: cells & (roots == ROOTS.index(side)) for side in ("request", "response")}

    @cached_property
    def rows(self) -> list[Field]:
        """The arrays that have columns."""
        return [field for field in self.vocabulary.fields if field.row_width > 0 and field.retired is None]

    @cached_property
    def births(self) -> list[float]:
        return sorted(field.born for field in self.vocabulary.fields)

    @cached_property
    def birth_windows(self) -> set[float]:
        return {field.born // WINDOW for field in self.vocabulary.fields}


@lru_cache(maxsize=16_384)
def _term(path: Path, outcome: Outcome) -> bytes:
    return blake2b(f"{render(path)} {outcome}".encode(), digest_size=8).digest()
