"""Everything that has been counted about one tool.

A *field* is a place in a body. A *signal* is one aspect of a field or of the call, such as its type. A
*cell* is one outcome of a signal, such as "string", and is an index into vectors of counts. Each signal
has one more cell, with the outcome None, for the calls in which it was seen at all.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Final, Literal

import msgspec
import numpy as np

from toolpulse.calls import Call
from toolpulse.paths import Path, Segment, render
from toolpulse.profile.arrays import Array, share_values, shared
from toolpulse.readers.learning import ToolFormat
from toolpulse.readers.registry import JSON, READERS
from toolpulse.redact import is_secret_key

Root = Literal["call", "request", "response", "carrier"]
ROOTS: Final[tuple[Root, ...]] = ("call", "request", "response", "carrier")
Outcome = str | int | None

VOID: Final = 0  # the signal and the cell that stand in for what is gone
OTHER: Final = "(other)"
YES: Final = "yes"
WHOLE: Final = "a whole number"
FRACTIONAL: Final = "fractional"
NO_ROW: Final = -1


class Aspect(StrEnum):
    TYPE = "type"
    PRESENCE = "presence"
    FORMAT = "format"
    FRACTION = "fraction"  # only for schemas: to detection, 1 and 1.0 are alike
    PRECISION = "precision"  # whether the numbers besides 0 are whole, however they are written
    VALUE = "value"
    FLAG = "flag"
    NUMBER = "number"
    LENGTH = "length"
    COUNT = "count"
    # How a value compares with the one of the burst before.
    NUMBER_STEP = "number_step"
    TEXT_STEP = "text_step"
    COUNT_STEP = "count_step"
    ORDER = "order"  # of a row's column, against the column before it
    POSITION = "position"  # of a named column, from 1
    # Of the answer as a whole.
    MEDIA_TYPE = "media_type"
    TEXT_FORMAT = "text_format"
    TEXT_TYPE = "text_type"  # of the value that was read from the text
    # Of the call as a whole.
    STATUS = "status"
    ERROR = "error"
    ERROR_BODY = "error_body"
    EMPTY = "empty"
    # The same two for what a text says or stands for. Apart, since an older baseline knows neither.
    ERROR_TEXT = "error_text"
    EMPTY_TEXT = "empty_text"
    RETRY = "retry"
    LATENCY = "latency"
    ANSWER_STEP = "answer_step"
    TRAFFIC = "traffic"
    RELATION = "relation"  # of a field of the call, which is named after the relation


SHAPE: Final = (Aspect.TYPE, Aspect.PRESENCE, Aspect.FORMAT)
PINNED: Final = (*SHAPE, Aspect.TEXT_FORMAT, Aspect.TEXT_TYPE, Aspect.POSITION, Aspect.VALUE)  # for good
BINNED: Final = (Aspect.NUMBER, Aspect.LENGTH, Aspect.COUNT, Aspect.LATENCY)
# The aspects that go to the store, with their names there.
STORED_AS: Final = {
    aspect: aspect.value for aspect in (*SHAPE, Aspect.TEXT_FORMAT, Aspect.VALUE, *BINNED)
} | {Aspect.FLAG: "value"}


class Field(msgspec.Struct, dict=True):
    id: int
    root: Root
    path: Path
    parent: int | None
    born: float
    secret: bool = False  # only its shape is counted
    masked: bool = False  # its enum values are hashed
    optional: bool = False
    folded: bool = False  # its further keys are data
    retired: float | None = None  # when it was folded into its parent's `*`
    widest: int = 0  # the most keys in one object
    texts: int = 0  # strings seen while it was on trial as an enum
    free_text: bool = False
    dropped: bool = False  # retired with no `*` to take its place
    row_width: int = 0  # of an array that is a positional row, or NO_ROW
    row_calls: int = 0  # calls seen while it was on trial as one

    def __post_init__(self) -> None:
        self.children: dict[Segment, Field] = {}
        self.signals: dict[Aspect, Signal] = {}

    @property
    def name(self) -> str | None:
        return render(self.path)

    def descendants(self) -> Iterator["Field"]:
        for child in self.children.values():
            yield child
            yield from child.descendants()


class Signal(msgspec.Struct, array_like=True, gc=False):
    id: int
    field: int
    aspect: Aspect
    seen: int  # its cell for None
    cells: dict[str | int, int] = {}


class Vocabulary(msgspec.Struct, dict=True):
    fields: list[Field] = []
    signals: list[Signal] = []
    width: int = 0  # how many cells there are
    format: ToolFormat = msgspec.field(default_factory=ToolFormat)
    reader: str | None = None  # that gave the answer's fields; `format` may be a batch ahead

    def __post_init__(self) -> None:
        self.version = 0  # rises with every change
        for field in self.fields:
            if field.parent is not None and field.retired is None:
                self.fields[field.parent].children[field.path[-1]] = field
        for signal in self.signals[1:]:
            if signal.seen != VOID:
                self.fields[signal.field].signals[signal.aspect] = signal
                signal.id, signal.seen = shared(signal.id), shared(signal.seen)
                share_values(signal.cells)
        if not self.fields:
            self.fields += [Field(number, root, (), None, 0.0) for number, root in enumerate(ROOTS)]
            self.signals.append(Signal(VOID, 0, Aspect.TRAFFIC, self._new_cell()))
        self.live_fields = sum(f.retired is None and f.root != "call" for f in self.fields[len(ROOTS) :])
        if self.format.name is None and self.root("response").children:
            self.format.settle(JSON)  # learned before formats were

    def root(self, root: Root) -> Field:
        return self.fields[ROOTS.index(root)]

    def add_field(self, parent: Field, segment: Segment, born: float) -> Field:
        secret = parent.secret or (isinstance(segment, str) and is_secret_key(segment))
        field = Field(len(self.fields), parent.root, (*parent.path, segment), parent.id, born, secret)
        field.masked = parent.masked
        self.fields.append(field)
        parent.children[segment] = field
        self.live_fields += parent.root != "call"
        self.version += 1
        return field

    def retire(self, field: Field, time: float) -> None:
        assert field.parent is not None
        del self.fields[field.parent].children[field.path[-1]]
        for gone in (field, *field.descendants()):
            gone.retired = time
            self.live_fields -= gone.root != "call"
        self.version += 1

    def drop(self, field: Field, time: float) -> None:
        for gone in (field, *field.descendants()):
            gone.dropped = True
        self.retire(field, time)

    def use_format(self, name: str, time: float) -> None:
        """Fields that were read in another way are learned afresh, and so are never found missing."""
        answer, reader = self.root("response"), name if name in READERS else None
        renewed = [Aspect.MEDIA_TYPE]
        if reader != self.reader:
            self.reader, answer.born, answer.folded, answer.widest = reader, time, False, 0
            for child in list(answer.children.values()):
                self.drop(child, time)
            renewed += [Aspect.COUNT, Aspect.COUNT_STEP, Aspect.TEXT_FORMAT, Aspect.TEXT_TYPE]
        for aspect in renewed:
            if answer.signals.pop(aspect, None):
                self.signal(answer, aspect)
        self.version += 1

    def read(self, calls: Sequence[Call]) -> Counter[str]:
        """Give the calls their `reading`. Returns how many answers were refused, by reason."""
        version = self.format.version
        refused = self.format.read(calls)
        self.version += self.format.version - version
        return refused

    def signal(self, field: Field, aspect: Aspect) -> Signal:
        signal = field.signals.get(aspect)
        if signal is None:
            signal = field.signals[aspect] = Signal(
                shared(len(self.signals)), field.id, aspect, self._new_cell()
            )
            self.signals.append(signal)
        return signal

    def cell(self, signal: Signal, outcome: str | int) -> int:
        cell = signal.cells.get(outcome)
        if cell is None:
            cell = signal.cells[outcome] = self._new_cell()
        return cell

    def call_signal(self, aspect: Aspect) -> Signal:
        return self.signal(self.root("call"), aspect)

    def sweep(self, retired_before: float, unused: Array) -> Array | None:
        """Drop the cells of folded fields and failed enums, and `unused` enum values.

        Returns the old numbers of the cells that stay, or None if all do.
        """
        keep = np.ones(self.width, bool)
        for signal in self.signals[1:]:
            field = self.fields[signal.field]
            retired = field.retired is not None and field.retired < retired_before
            if signal.seen != VOID and (retired or (signal.aspect is Aspect.VALUE and field.free_text)):
                keep[[signal.seen, *signal.cells.values()]] = False
                signal.seen, signal.cells = VOID, {}
                del field.signals[signal.aspect]
            elif signal.aspect is Aspect.VALUE:
                keep[[cell for cell in signal.cells.values() if unused[cell]]] = False
        if keep.all():
            return None
        renumbered = list(map(shared, (np.cumsum(keep) - 1).tolist()))
        for signal in self.signals:
            signal.seen = renumbered[signal.seen]
            signal.cells = {name: renumbered[cell] for name, cell in signal.cells.items() if keep[cell]}
        self.width = int(keep.sum())
        self.version += 1
        return np.flatnonzero(keep)

    def _new_cell(self) -> int:
        self.version += 1
        self.width += 1
        return shared(self.width - 1)
