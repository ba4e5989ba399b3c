"""A pinned baseline: what a tool should return, in a form that people can review."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Final, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from toolpulse import paths
from toolpulse.answers.formats import FORMATS
from toolpulse.baseline.frame import left_out
from toolpulse.baseline.normal import CALLS_TO_LEARN
from toolpulse.baseline.pinned_relations import FieldPath, PinnedRelation
from toolpulse.profile.arrays import Array
from toolpulse.profile.columns import ROW_TRIAL
from toolpulse.profile.layout import Layout
from toolpulse.profile.relations.learner import BREAK, MOST_RELATIONS, signal_of
from toolpulse.profile.vocabulary import OTHER, YES, Aspect, Root, Signal, Vocabulary
from toolpulse.profile.vocabulary import Field as KnownField
from toolpulse.profile.walk import ENUM_TRIAL
from toolpulse.readers.registry import JSON, READERS, TITLES

SIDES: Final[tuple[Literal["request"], Literal["response"]]] = ("request", "response")
RATES: Final = (Aspect.ERROR, Aspect.ERROR_BODY, Aspect.EMPTY, Aspect.RETRY)
TEXT_RATES: Final = (Aspect.ERROR_TEXT, Aspect.EMPTY_TEXT)
MOST_ABSENT: Final = 0.99  # rounding to 1 would say that the field is never there
CALLS_PER_ENUM_VALUE: Final = 20  # with fewer, the values seen are unlikely to be all there are


def _known_format(name: str) -> str:
    if name not in FORMATS[1:]:
        raise ValueError(f"a format is one of: {', '.join(FORMATS[1:])}")
    return name


def _known_answer_format(name: str) -> str:
    if name not in TITLES:
        raise ValueError(f"the format of answers is one of: {', '.join(TITLES)}")
    return name


AnswerFormat = Annotated[str, AfterValidator(_known_answer_format)]
Share = Annotated[float, Field(ge=0, le=1)]
TypeName = Literal["null", "boolean", "number", "string", "array", "object"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PinnedField(_Strict):
    calls: int = Field(gt=0)
    types: dict[TypeName, Share] = Field(min_length=1)
    absent: Share = 0
    formats: dict[Annotated[str, AfterValidator(_known_format)], Share] = {}
    values: dict[str, Share] = {}
    keys_are_data: bool = False
    column: int | None = Field(default=None, gt=0)  # of CSV, where it always has the same place
    # Of an answer that is text: which readers took it, and what they found at its top.
    text_formats: dict[AnswerFormat, Share] = {}
    text_types: dict[TypeName, Share] = {}


class Pin(_Strict):
    """Shares are of calls, so those of one field can add up to more than 1 inside an array."""

    toolpulse_baseline: Literal[1]
    tool: str
    environment: str | None = None  # None pins the tool everywhere
    calls: int = Field(gt=0)
    format: AnswerFormat | None = None  # in which the answer's fields are read
    lists: list[str] = []  # see `ToolFormat.lists`
    rates: dict[Literal["error", "error_body", "empty", "retry", "error_text", "empty_text"], Share] = {}
    request: dict[FieldPath, PinnedField] = {}
    response: dict[FieldPath, PinnedField] = {}
    relations: list[PinnedRelation] = Field(default=[], max_length=2 * MOST_RELATIONS)

    @property
    def answer_format(self) -> str | None:
        """Fields with no format are JSON's. A pin of bare text leaves the format to be learned."""
        return self.format or (JSON if self.response.keys() - {paths.WHOLE_BODY} else None)


class PinnedCounts:
    """A pin's numbers, entered into a vocabulary."""

    def __init__(self, pin: Pin, vocabulary: Vocabulary) -> None:
        if (name := pin.answer_format) and (name if name in READERS else None) != vocabulary.reader:
            vocabulary.use_format(name, max(field.born for field in vocabulary.fields))
        self._entries = list(_entries(pin, vocabulary))
        for signal, _, shares in self._entries:
            for outcome in shares:
                vocabulary.cell(signal, outcome)

    def cells(self) -> list[int]:
        return [signal.cells[name] for signal, _, shares in self._entries if signal.seen for name in shares]

    def vector(self, layout: Layout) -> Array:
        counts = np.zeros(layout.width)
        for signal, calls, shares in self._entries:
            if signal.seen:
                counts[signal.seen] = calls
                counts[[signal.cells[outcome] for outcome in shares]] = [calls * s for s in shares.values()]
        return counts


def _entries(pin: Pin, vocabulary: Vocabulary) -> Iterator[tuple[Signal, float, dict[str, float]]]:
    for name, rate in pin.rates.items():
        yield vocabulary.call_signal(Aspect(name)), pin.calls, {YES: rate}
    for each in pin.relations:
        yield signal_of(vocabulary, each.relation.name, 0.0), each.calls, {BREAK: each.broken}
    for side in SIDES:
        for name, pinned in sorted(getattr(pin, side).items(), key=lambda item: len(paths.parse(item[0]))):
            field = _reach(vocabulary, side, paths.parse(name))
            if field is None:
                continue
            field.folded |= pinned.keys_are_data
            yield vocabulary.signal(field, Aspect.TYPE), pinned.calls, dict(pinned.types)
            if field.path and field.path[-1] not in (paths.ITEM, paths.ANY_KEY):
                presence = {"absent": pinned.absent, "present": 1 - pinned.absent}
                yield vocabulary.signal(field, Aspect.PRESENCE), pinned.calls, presence
            strings = pinned.calls * pinned.types.get("string", 0)
            if pinned.formats and strings:
                yield vocabulary.signal(field, Aspect.FORMAT), strings, pinned.formats
            if pinned.column:
                yield vocabulary.signal(field, Aspect.POSITION), pinned.calls, {str(pinned.column): 1.0}
            if pinned.text_formats and strings:
                yield vocabulary.signal(field, Aspect.TEXT_FORMAT), strings, pinned.text_formats
            if pinned.text_types and strings:
                yield vocabulary.signal(field, Aspect.TEXT_TYPE), strings, dict(pinned.text_types)
            if pinned.values and strings and not field.free_text:
                field.texts = max(field.texts, ENUM_TRIAL)
                yield vocabulary.signal(field, Aspect.VALUE), strings, pinned.values


def _reach(vocabulary: Vocabulary, root: Root, path: paths.Path) -> KnownField | None:
    field = vocabulary.root(root)
    for segment in path:
        if segment not in field.children and field.folded and isinstance(segment, str):
            return None
        if paths.is_column(segment):
            field.row_width = max(field.row_width, int(segment) - paths.FIRST_COLUMN + 1)
            field.row_calls = ROW_TRIAL
        field = field.children.get(segment) or vocabulary.add_field(field, segment, born=0.0)
    return field


def pin_from(
    tool: str,
    environment: str | None,
    layout: Layout,
    counts: Array,
    relations: Sequence[PinnedRelation] = (),
) -> Pin | None:
    """Round the counts so that a new export of an unchanged tool differs little. None without calls."""
    vocabulary = layout.vocabulary
    counts = counts * ~left_out(layout, counts, counts[layout.seen_cell] > 0)[layout.signal_of]

    def shares(field: KnownField, aspect: Aspect) -> dict[str, float]:
        signal = field.signals.get(aspect)
        if signal is None or not counts[signal.seen]:
            return {}
        found = {str(name): counts[cell] / counts[signal.seen] for name, cell in signal.cells.items()}
        return {name: min(1.0, _rounded(share)) for name, share in sorted(found.items()) if share}

    def absent(field: KnownField) -> float:
        """Absence is counted from first sight. For a new field, add the parent's earlier objects."""
        signal = field.signals.get(Aspect.PRESENCE)
        if signal is None or not (seen := counts[signal.seen]):
            return 0
        share = shares(field, Aspect.PRESENCE).get("absent", 0)
        parent = vocabulary.fields[field.parent or 0].signals.get(Aspect.TYPE)
        kind = (
            "string" if vocabulary.reader and field.root == "response" and len(field.path) == 1 else "object"
        )
        objects = counts[parent.cells[kind]] if parent and kind in parent.cells else 0
        if seen < CALLS_TO_LEARN and objects > seen + 0.5:
            share = _rounded(1 - (1 - share) * seen / objects)
        return min(share, MOST_ABSENT)

    def describe(field: KnownField, calls: float) -> dict[str, object]:
        types = shares(field, Aspect.TYPE)
        formats, values = (
            shares(field, a) if "string" in types else {} for a in (Aspect.FORMAT, Aspect.VALUE)
        )
        closed = not field.free_text and OTHER not in values and calls >= CALLS_PER_ENUM_VALUE * len(values)
        return {
            "calls": max(1, round(_rounded(calls))),
            "types": types,
            "absent": absent(field),
            "formats": formats,
            "values": values if closed else {},
            "keys_are_data": field.folded,
            "column": int(*places) if len(places := shares(field, Aspect.POSITION)) == 1 else None,
            "text_formats": shares(field, Aspect.TEXT_FORMAT) if vocabulary.reader else {},
            "text_types": shares(field, Aspect.TEXT_TYPE),
        }

    whole_call = vocabulary.root("call")
    if Aspect.ERROR not in whole_call.signals or not (calls := counts[whole_call.signals[Aspect.ERROR].seen]):
        return None
    document: dict[str, object] = {"toolpulse_baseline": 1, "tool": tool, "environment": environment}
    document["calls"] = max(1, round(_rounded(calls)))
    rates = (*RATES, *TEXT_RATES) if vocabulary.reader else RATES
    document["rates"] = {aspect.value: shares(whole_call, aspect).get(YES, 0) for aspect in rates}
    if vocabulary.reader:
        document |= {"format": vocabulary.reader, "lists": vocabulary.format.lists}
    for side in SIDES:
        root = vocabulary.root(side)
        typed = (field for field in (root, *root.descendants()) if Aspect.TYPE in field.signals)
        seen = ((field, counts[field.signals[Aspect.TYPE].seen]) for field in typed)
        fields = {field.name or paths.WHOLE_BODY: describe(field, calls) for field, calls in seen if calls}
        document[side] = dict(sorted(fields.items()))
    document["relations"] = sorted(relations, key=lambda each: each.relation.name)
    return Pin.model_validate(document)


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")
