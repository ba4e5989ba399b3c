"""Walks many bodies at once, a column of like values at a time, which keeps the loops inside C."""

import sys
from hashlib import blake2b
from itertools import chain, compress, repeat
from operator import contains, itemgetter
from typing import Any, Final

import numpy as np

from toolpulse.answers.formats import (
    FORMATS,
    LONGEST_JOINED,
    could_be_enum_value,
    format_numbers,
    shared_format,
)
from toolpulse.paths import ANY_KEY, ITEM, is_column, is_data_key
from toolpulse.profile.arrays import Array
from toolpulse.profile.columns import walk_columns
from toolpulse.profile.keys import Admission, admit
from toolpulse.profile.privacy import hide
from toolpulse.profile.tally import Owners, Tally
from toolpulse.profile.vocabulary import FRACTIONAL, NO_ROW, OTHER, WHOLE, YES, Aspect, Field, Signal
from toolpulse.redact import names_secret
from toolpulse.redact.pairs import arrays_without_secrets, objects_without_secrets
from toolpulse.redact.stand_ins import FILLER

MOST_ENUM_VALUES: Final = 32
ENUM_TRIAL: Final = 150  # strings in which a field can turn out to be free text
MOST_LATER_ENUM_VALUES: Final = 64  # room for every value of an enum to change its spelling

TYPE_NAMES: Final[dict[type, str]] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_TYPE_CODES: Final = {kind: code for code, kind in enumerate(TYPE_NAMES)}
_CODES_NAMED: Final = {
    name: np.array([other == name for other in TYPE_NAMES.values()]) for name in TYPE_NAMES.values()
}


class Walk:
    def __init__(self, tally: Tally, times: Array, max_fields: int, shape_only: bool) -> None:
        self.tally, self.times, self.max_fields, self.shape_only = tally, times, max_fields, shape_only
        self.vocabulary = tally.vocabulary
        self.dropped = 0  # sightings of fields past the cap

    def column(self, field: Field, values: list[Any], owners: Owners) -> None:
        if not values:
            return
        kinds = list(map(type, values))
        if kinds.count(kinds[0]) == len(kinds):
            signal, name = self.vocabulary.signal(field, Aspect.TYPE), TYPE_NAMES[kinds[0]]
            if kinds[0] is float:
                self.tally.add_row(self.vocabulary.signal(field, Aspect.FRACTION), YES, owners.per_call)
            self._of_one_type(field, signal, name, values, owners)
            return
        signal, types = self.vocabulary.signal(field, Aspect.TYPE), set(kinds)
        codes = np.frombuffer(bytes(map(_TYPE_CODES.__getitem__, kinds)), np.uint8)
        if float in types:
            floats = owners.where(codes == _TYPE_CODES[float])
            self.tally.add_row(self.vocabulary.signal(field, Aspect.FRACTION), YES, floats.per_call)
        for name in sorted({TYPE_NAMES[kind] for kind in types}):
            chosen = _CODES_NAMED[name][codes]
            self._of_one_type(
                field, signal, name, list(compress(values, chosen.tobytes())), owners.where(chosen)
            )

    def _of_one_type(self, field: Field, types: Signal, name: str, values: list[Any], owners: Owners) -> None:
        if name == "string":
            self._strings(field, values, owners)
        elif name == "object":
            self._objects(field, values, owners)
        elif name == "array":
            self._arrays(field, values, owners)
        elif name == "number" and not field.secret:
            self._numbers(field, _floats(values), owners)
        elif name == "boolean":
            self._booleans(field, values, owners)
        self.tally.add_row(types, name, owners.per_call)

    def within(self, field: Field, values: list[Any], owners: Owners) -> None:
        """The members of the values that were read from a field's text. The field itself stays a string."""
        is_object = np.array([type(value) is dict for value in values], bool)
        for chosen, walk in ((is_object, self._objects), (~is_object, self._arrays)):
            if chosen.any():
                walk(field, list(compress(values, chosen.tobytes())), owners.where(chosen))

    def _objects(self, field: Field, objects: list[dict[str, Any]], owners: Owners) -> None:
        keys: set[str] = set().union(*objects)
        objects = objects_without_secrets(objects, keys, hide)
        learning = not field.folded and (
            not keys <= field.children.keys()
            or (len(keys) > field.widest and max(map(len, objects)) > field.widest)
        )
        admission = Admission({}, 0 if field.folded else len(objects), {})
        if learning:
            admission = admit(self.vocabulary, field, objects, self.times[owners.calls], self.max_fields)
        for key, child in list(field.children.items()):
            if isinstance(key, str):
                part, among = objects, owners
                if key in admission.retired:
                    part, among = objects[: admission.fold], owners.where(slice(admission.fold))
                if key in keys:
                    self._member(child, key, part, among, admission.births.get(key))
                else:
                    self._absent_member(child, among)
        for child in admission.retired.values():
            self.vocabulary.retire(child, float(self.times[owners.calls[admission.fold]]))
        if unnamed := keys.difference(field.children):
            self._data_keys(field, unnamed, objects, owners, admission)

    def _member(self, field: Field, key: str, objects: list[Any], owners: Owners, birth: int | None) -> None:
        presence = self.vocabulary.signal(field, Aspect.PRESENCE)
        try:
            values, holders = list(map(itemgetter(key), objects)), owners
        except KeyError:
            holds = bytes(map(contains, objects, repeat(key)))
            values = list(map(itemgetter(key), compress(objects, holds)))
            holders = owners.where(np.frombuffer(holds, bool))
            absent = owners.per_call - holders.per_call
            if birth is not None:
                absent[: owners.calls[birth]] = 0  # presence counts from first sight
            if birth is None or absent.any():
                self.tally.add_row(presence, "absent", absent)
            self._make_optional(field)
        self.tally.add_row(presence, "present", holders.per_call)
        self.column(field, values, holders)

    def _absent_member(self, field: Field, owners: Owners) -> None:
        """As most fields of an open-ended tool are, in any few calls."""
        presence = self.vocabulary.signal(field, Aspect.PRESENCE)
        if len(owners.calls):
            self.tally.add_row(presence, "absent", owners.per_call)
            self._make_optional(field)
        self.vocabulary.cell(presence, "present")

    def _make_optional(self, field: Field) -> None:
        if not field.optional:
            field.optional = True
            self.vocabulary.version += 1

    def _data_keys(
        self, field: Field, unnamed: set[str], objects: list[Any], owners: Owners, admission: Admission
    ) -> None:
        plain = {key for key in unnamed if not is_data_key(key)} if admission.fold else set()
        data = unnamed - plain
        if past_cap := plain.difference(admission.retired):
            self.dropped += sum(len(past_cap.intersection(entry)) for entry in objects[: admission.fold])
        groups = [
            [value for key, value in entry.items() if key in (data if position < admission.fold else unnamed)]
            for position, entry in enumerate(objects)
        ]
        self._descend(field, ANY_KEY, groups, owners.repeated(list(map(len, groups))))

    def _arrays(self, field: Field, arrays: list[list[Any]], owners: Owners) -> None:
        sizes = np.fromiter(map(len, arrays), np.intp, len(arrays))
        self._measure(field, Aspect.COUNT, Aspect.COUNT_STEP, sizes, owners)
        arrays = arrays_without_secrets(arrays, hide)
        self._descend(field, ITEM, arrays, owners.repeated(sizes))
        if field.row_width != NO_ROW and field.root == "response" and field.path[-1:] == (ITEM,):
            walk_columns(self, field, arrays, sizes, owners)

    def _descend(self, parent: Field, segment: int, groups: list[list[Any]], owners: Owners) -> None:
        if not len(owners.calls):
            return
        child = parent.children.get(segment)
        if child is None:
            if self.vocabulary.live_fields >= self.max_fields:
                self.dropped += len(owners.calls)
                return
            child = self.vocabulary.add_field(parent, segment, float(self.times[owners.calls[0]]))
            child.masked |= segment == ANY_KEY and parent.folded  # any of those keys may name a secret
        self.column(child, list(chain.from_iterable(groups)), owners)

    def _measure(self, field: Field, aspect: Aspect, step: Aspect, values: Array, owners: Owners) -> None:
        self.tally.add_measures(self.vocabulary.signal(field, aspect), values, owners)
        picks, calls = owners.samples()
        self.tally.add_samples(self.vocabulary.signal(field, step), values[picks], calls, True)

    def _numbers(self, field: Field, values: Array, owners: Owners) -> None:
        self._measure(field, Aspect.NUMBER, Aspect.NUMBER_STEP, values, owners)
        fractional, sized = (
            np.bincount(owners.calls, chosen, self.tally.size) > 0
            for chosen in (values != np.floor(values), values != 0)
        )
        for outcome, calls in ((FRACTIONAL, fractional), (WHOLE, sized & ~fractional)):
            if calls.any():
                self.tally.add_row(self.vocabulary.signal(field, Aspect.PRECISION), outcome, calls)

    def _booleans(self, field: Field, values: list[bool], owners: Owners) -> None:
        signal = self.vocabulary.signal(field, Aspect.FLAG)
        cells = {value: self.vocabulary.cell(signal, str(value).lower()) for value in set(values)}
        self._categories(cells, values, owners)

    def _strings(self, field: Field, values: list[str], owners: Owners) -> None:
        signal = self.vocabulary.signal(field, Aspect.FORMAT)
        distinct = values if field.free_text or field.secret else list(dict.fromkeys(values))
        lengths = np.fromiter(map(len, values), np.intp, len(values))
        if lengths.sum() <= LONGEST_JOINED * len(values) and (name := shared_format(distinct)):
            self.tally.add_row(signal, name, owners.per_call)
        else:
            numbers = format_numbers(values)
            cells = {number: self.vocabulary.cell(signal, FORMATS[number]) for number in set(numbers)}
            self._categories(cells, numbers, owners)
        if field.secret:
            return
        self.tally.add_measures(self.vocabulary.signal(field, Aspect.LENGTH), lengths, owners)
        picks, calls = owners.samples()
        hashes = np.array([hash(values[pick]) for pick in picks.tolist()], float)
        self.tally.add_samples(self.vocabulary.signal(field, Aspect.TEXT_STEP), hashes, calls, False)
        if not field.free_text:
            self._enum(field, distinct, values, owners)

    def _enum(self, field: Field, distinct: list[str], values: list[str], owners: Owners) -> None:
        if any(FILLER in value for value in distinct):  # a secret's stand-in is no value of the field
            open_values = np.array([FILLER not in value for value in values])
            values, owners = list(compress(values, open_values)), owners.where(open_values)
            distinct = list(dict.fromkeys(values))
        signal = self.vocabulary.signal(field, Aspect.VALUE)
        on_trial = set(values[: max(0, ENUM_TRIAL - field.texts)])
        if on_trial:
            field.texts += len(values)
            self.vocabulary.version += 1
        cells = {}
        in_array = bool(field.path) and (field.path[-1] == ITEM or is_column(field.path[-1]))
        for value in distinct:
            room = MOST_ENUM_VALUES if value in on_trial else MOST_LATER_ENUM_VALUES
            outcome = self._enum_outcome(field, signal, value, room)
            if outcome == OTHER and value in on_trial:
                field.free_text = True
                return
            cells[value] = self.vocabulary.cell(signal, outcome)
            if in_array and not field.masked and names_secret(value):
                field.masked = True  # as in ["X-Api-Key", "…"]
                self.vocabulary.version += 1
        self._categories(cells, values, owners)

    def _enum_outcome(self, field: Field, signal: Signal, value: str, room: int) -> str:
        hidden = self.shape_only or (field.masked and value not in signal.cells)
        outcome = f"#{blake2b(value.encode(), digest_size=3).hexdigest()}" if hidden else value
        known = outcome in signal.cells and outcome != OTHER
        return outcome if known or (len(signal.cells) < room and could_be_enum_value(value)) else OTHER

    def _categories(self, cells: dict[Any, int], values: list[Any], owners: Owners) -> None:
        self.tally.add_items(np.fromiter(map(cells.__getitem__, values), np.intp, len(values)), owners)


def _floats(numbers: list[float]) -> Array:
    try:
        return np.fromiter(numbers, float, len(numbers))
    except OverflowError:
        largest = sys.float_info.max
        return np.array([max(-largest, min(number, largest)) for number in numbers], float)
