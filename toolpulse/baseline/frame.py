"""Which signals of text and rows are left untested, because they vary by nature or another says it better.

The columns of a SQL tool and the keys of a file reader follow the arguments. The rest is its *frame*.
"""

from collections.abc import Iterable
from typing import Final

import numpy as np

from toolpulse.paths import ANY_KEY, ITEM, is_column
from toolpulse.profile.arrays import Array
from toolpulse.profile.layout import Layout
from toolpulse.profile.vocabulary import SHAPE, Aspect, Field, Signal, Vocabulary
from toolpulse.readers.registry import READERS

SELDOM: Final = 0.02  # of calls
FOLDED_KEYS: Final = 2  # how many keys of an object its `*` is taken to stand for

_FRAME: Final = (*SHAPE, Aspect.TEXT_FORMAT, Aspect.TEXT_TYPE, Aspect.MEDIA_TYPE)


def left_out(layout: Layout, counts: Array, mature: Array) -> Array:
    """A mask over signals. `counts` are the baseline's, and `mature` the signals that could be tested."""
    if not layout.rows and not layout.vocabulary.reader:
        return np.zeros(len(mature), bool)
    frame = _Frame(layout, counts, mature)
    for row in layout.rows:
        frame.row(row)
    if layout.vocabulary.reader:
        frame.text(layout.vocabulary.root("response"))
    return frame.left_out


class _Frame:
    def __init__(self, layout: Layout, counts: Array, mature: Array) -> None:
        self.layout, self.counts, self.mature = layout, counts, mature
        self.left_out = np.zeros(len(layout.signals), bool)
        self._follows_arguments = False
        reader = READERS.get(layout.vocabulary.reader or "")
        self._lists_are_guessed = bool(reader and reader.lists_in)

    def row(self, row: Field) -> None:
        columns = [child for segment, child in row.children.items() if is_column(segment)]
        if sum(SELDOM < self._absent(column) < 1 - SELDOM for column in columns) > 1:
            self._leave_out_fields(columns)
        elif columns and ITEM in row.children and self._is_mature(columns[0], Aspect.TYPE):
            self._leave_out_fields([row.children[ITEM]])

    def text(self, answer: Field) -> None:
        if self._is_mature(answer, Aspect.TEXT_FORMAT):
            self._leave_out(answer.signals.get(aspect) for aspect in (Aspect.FORMAT, Aspect.LENGTH))
        formats = self._shares(answer, Aspect.TEXT_FORMAT)
        if sum(name in READERS and share >= SELDOM for name, share in formats.items()) > 1:
            self._leave_out_fields(answer.children.values())
            self._leave_out(answer.signals.get(aspect) for aspect in (Aspect.TEXT_TYPE, Aspect.COUNT))
            return
        self._visit(answer)
        if self._follows_arguments:
            self.left_out |= self.layout.in_response & ~self.layout.signals_with(*_FRAME)

    def _visit(self, field: Field) -> None:
        named = [child for segment, child in field.children.items() if isinstance(segment, str)]
        pool = field.children.get(ANY_KEY)
        mixed = [pool] if pool and field.folded and self._holds_unlike_values(pool) else []
        varies = bool(named or mixed) and self._keys_vary(named, mixed)
        self._follows_arguments |= varies and field.path[-1:] in ((), (ITEM,))
        unsteady = [*mixed, *named] if varies else mixed
        self._leave_out_fields(unsteady)
        if self._lists_are_guessed and field.path and "array" in self._outcomes(field, Aspect.TYPE):
            self._leave_out([field.signals[Aspect.TYPE]])  # one element, and then two
        skipped = {child.id for child in unsteady}
        for child in field.children.values():
            if child.id not in skipped:
                self._visit(child)

    def _keys_vary(self, named: list[Field], pools: list[Field]) -> bool:
        """Whether most of the keys of a typical object are ones that come and go."""
        calls = max((self._seen(child, Aspect.PRESENCE) for child in named), default=0.0)
        steady, varying = 0.0, sum(FOLDED_KEYS * self._seen(pool, Aspect.TYPE) for pool in pools)
        for child in named:
            present = self._seen(child, Aspect.TYPE)
            if self._absent(child) < SELDOM and 2 * present >= calls:
                steady += present
            else:
                varying += present
        return varying > steady

    def _holds_unlike_values(self, pool: Field) -> bool:
        """As columns do, while the entries of a map are alike."""
        types = set(self._shares(pool, Aspect.TYPE)) - {"null"}
        return len(types) > 1 or "string" in types

    def _absent(self, field: Field) -> float:
        return self._shares(field, Aspect.PRESENCE).get("absent", 0.0)

    def _seen(self, field: Field, aspect: Aspect) -> float:
        return float(self.counts[signal.seen]) if (signal := field.signals.get(aspect)) else 0.0

    def _shares(self, field: Field, aspect: Aspect) -> dict[str | int, float]:
        seen, cells = self._seen(field, aspect), self._outcomes(field, aspect).items()
        return {name: float(self.counts[cell]) / seen for name, cell in cells if seen and self.counts[cell]}

    def _outcomes(self, field: Field, aspect: Aspect) -> dict[str | int, int]:
        return signal.cells if (signal := field.signals.get(aspect)) else {}

    def _is_mature(self, field: Field, aspect: Aspect) -> bool:
        return bool((signal := field.signals.get(aspect)) and self.mature[signal.id])

    def _leave_out_fields(self, fields: Iterable[Field]) -> None:
        for field in fields:
            for each in (field, *field.descendants()):
                self._leave_out(each.signals.values())

    def _leave_out(self, signals: Iterable[Signal | None]) -> None:
        self.left_out[[signal.id for signal in signals if signal]] = True


def is_queried_column(vocabulary: Vocabulary, field: Field, before: float) -> bool:
    """Whether it is a key of rows that had shown many more keys than they hold at once, as a query's do."""
    row = vocabulary.fields[field.parent or 0]
    keys = sum(key.born < before for key in row.children.values())
    return row.path[-1:] == (ITEM,) and (row.folded or keys >= 2 * row.widest > 0)
