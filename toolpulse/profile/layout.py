"""A vocabulary as arrays, for arithmetic over all of its cells at once."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from hashlib import blake2b
from itertools import chain
from operator import attrgetter
from typing import Final, TypeVar, cast

import numpy as np

from toolpulse.calls import WINDOW
from toolpulse.paths import Path, render
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import BINNED, ROOTS, VOID, Aspect, Field, Outcome, Root, Signal, Vocabulary

Derived = TypeVar("Derived")

_ASPECT_NUMBERS: Final = {aspect: number for number, aspect in enumerate(Aspect)}
_NO_VALUES: Final = np.full(len(Aspect), np.inf)


class Layout:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.width = vocabulary.width
        self.signals = list(vocabulary.signals)
        self.seen_cell = _numbers(map(attrgetter("seen"), self.signals))
        named = list(map(attrgetter("cells"), self.signals))
        cells, numbers = _numbers(chain.from_iterable(map(dict.values, named))), np.arange(len(named))
        self.outcomes: Array = np.empty(self.width, object)  # None in the cells that count sightings
        self.outcomes[cells] = np.fromiter(chain.from_iterable(named), object)
        self.signal_of: Array = np.zeros(self.width, np.intp)
        self.signal_of[self.seen_cell] = numbers * (self.seen_cell != VOID)
        self.signal_of[cells] = numbers.repeat(_numbers(map(len, named)))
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
            self._masks[aspects] = _mask_of(aspects)[self._aspects] & (self.seen_cell != VOID)
        return self._masks[aspects]

    def cells_with(self, *aspects: Aspect) -> Array:
        """A mask over cells, without the cells that count sightings."""
        if aspects not in self._cell_masks:
            self._cell_masks[aspects] = self.signals_with(*aspects)[self.signal_of] & self.is_outcome
        return self._cell_masks[aspects]

    def cells_named(self, outcome: str) -> Array:
        if outcome not in self._cell_masks:
            self._cell_masks[outcome] = self.outcomes == outcome
        return self._cell_masks[outcome]

    def lowest_by_aspect(self, cells: Array, by_cell: Array) -> dict[Aspect, float]:
        """For each aspect, the least value among these cells. It is infinite if none has the aspect."""
        lowest = _NO_VALUES.copy()
        np.minimum.at(lowest, self._aspects[self.signal_of[cells]], by_cell[cells])
        return dict(zip(_ASPECT_NUMBERS, lowest.tolist(), strict=True))

    def derived(self, make: Callable[["Layout"], Derived]) -> Derived:
        """What `make` gives for this layout, worked out once."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return cast(Derived, self._derived[make])

    def per_signal(self, by_cell: Array) -> Array:
        """Sum each signal's cells."""
        return np.bincount(self.signal_of, by_cell, len(self.signals))

    @cached_property
    def by_signal(self) -> Array:
        """All cells, with those of one signal together. Its cell for sightings leads them."""
        return np.argsort(self.signal_of, kind="stable")

    @cached_property
    def _aspects(self) -> Array:
        return _numbers(map(_ASPECT_NUMBERS.__getitem__, map(attrgetter("aspect"), self.signals)), np.uint8)

    @cached_property
    def field_of(self) -> Array:
        """By signal."""
        return _numbers(map(attrgetter("field"), self.signals), np.int32)

    @cached_property
    def _roots(self) -> Array:
        """By signal, as places in `ROOTS`."""
        roots = _numbers(map(ROOTS.index, map(attrgetter("root"), self.vocabulary.fields)), np.uint8)
        by_signal: Array = roots[self.field_of]
        return by_signal

    @cached_property
    def binned(self) -> Array:
        return self.cells_with(*BINNED)

    def signals_under(self, root: Root) -> Array:
        """A mask over signals."""
        mask: Array = self._roots == ROOTS.index(root)
        return mask

    @cached_property
    def in_response(self) -> Array:
        return self.signals_under("response")

    @cached_property
    def shape_cells(self) -> Array:
        """The cells that make up an answer's shape: which types lie at which paths."""
        return np.flatnonzero(self.cells_with(Aspect.TYPE) & self.in_response[self.signal_of])

    @cached_property
    def shape_terms(self) -> Array:
        """A shape's hash is the sum of its cells' terms, so it is the same on every machine."""
        fields = map(
            self.vocabulary.fields.__getitem__, self.field_of[self.signal_of[self.shape_cells]].tolist()
        )
        terms = map(_term, map(attrgetter("path"), fields), self.outcomes[self.shape_cells].tolist())
        return np.frombuffer(b"".join(terms), "<u8")

    @cached_property
    def schema_cells(self) -> dict[str, Array]:
        """For each side, the cells that its JSON Schema reflects."""
        roots = self._roots[self.signal_of]
        cells = self.cells_with(Aspect.TYPE, Aspect.PRESENCE, Aspect.FRACTION, Aspect.TEXT_FORMAT)
        return {
            side: np.flatnonzero(cells & (roots == ROOTS.index(side))).astype(np.int32)
            for side in ("request", "response")
        }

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


def _numbers(values: Iterable[int], kind: type = np.intp) -> Array:
    return np.fromiter(values, kind)


@cache
def _mask_of(aspects: tuple[Aspect, ...]) -> Array:
    return np.array([aspect in aspects for aspect in Aspect])


@lru_cache(maxsize=16_384)
def _term(path: Path, outcome: Outcome) -> bytes:
    return blake2b(f"{render(path)} {outcome}".encode(), digest_size=8).digest()
