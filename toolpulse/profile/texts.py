"""Counts the formats of answers, and what was read from those that are text."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b
from operator import attrgetter
from typing import Any, Final

import numpy as np

from toolpulse.answers.contents import Contents, contents, is_error_body
from toolpulse.calls import Call, Reading
from toolpulse.paths import ITEM
from toolpulse.profile.arrays import Array
from toolpulse.profile.tally import Tally
from toolpulse.profile.vocabulary import OTHER, Aspect, Vocabulary
from toolpulse.profile.walk import TYPE_NAMES, Walk
from toolpulse.readers.registry import JSON, READERS

MOST_MEDIA_TYPES: Final = 8

_reading = attrgetter("reading")
_LETTERS: Final = str.maketrans("0123456789", "ghijklmnop")  # a key of digits would be taken for data

Positions = dict[tuple[Aspect, str], list[int]]  # of the calls with each outcome


def calls_in_one_format(calls: Sequence[Call]) -> int:
    """How many of the calls come before the tool's format is learned anew."""
    readings = enumerate(map(_reading, calls)) if any(map(_reading, calls)) else ()
    return next((at for at, reading in readings if at and reading and reading.relearned), len(calls))


class Texts:
    """The readings of some calls, among which the tool's format stays the same."""

    def __init__(
        self, calls: Sequence[Call], wanted: Array, vocabulary: Vocabulary, shape_only: bool
    ) -> None:
        self.plain = wanted.copy()  # the answers to walk as they came
        self.fields: list[Any] = [None] * len(calls)
        self.errors, self.empties = np.zeros((2, len(calls)), bool)  # by what was read
        self._contents: dict[int, Contents] = {}
        self._outcomes: Positions = defaultdict(list)
        self._reader, self._shape_only = READERS.get(vocabulary.reader or JSON), shape_only
        if not any(map(_reading, calls)):
            return
        for position in np.flatnonzero(wanted).tolist():
            call = calls[position]
            if call.reading and call.reading.tool_format != JSON:
                self._add(position, call.response, call.reading)

    def _add(self, position: int, response: Any, reading: Reading) -> None:
        if type(response) is str and reading.format:
            self._outcomes[Aspect.TEXT_FORMAT, reading.format].append(position)
        if self._reader and type(response) in (list, dict):
            # Its fields are not the tool's, and would each be a finding beside the change of type.
            self.plain[position] = False
            self._outcomes[Aspect.TYPE, TYPE_NAMES[type(response)]].append(position)
        if self._reader is None or (value := reading.value) is None:
            return
        if is_error_body(value):
            self.errors[position] = True
            return
        if self._shape_only and self._reader.names_are_prose:
            value = _with_hashed_keys(value)
        found = self._contents[position] = contents((self._reader.results or _itself)(value))
        self.empties[position] = found.empty
        if value != {}:
            self.fields[position] = value
            if self._reader.typed:
                self._outcomes[Aspect.TEXT_TYPE, TYPE_NAMES[type(value)]].append(position)

    def walk(self, walk: Walk) -> None:
        _tally(walk.tally, self._outcomes)
        if read := [position for position in self._contents if self.fields[position] is not None]:
            values = [self.fields[position] for position in read]
            walk.within(walk.vocabulary.root("response"), values, walk.tally.owners(np.array(read)))
            if self._reader and self._reader.ordered:
                _tally_positions(walk.tally, dict(zip(read, values, strict=True)))

    def with_contents(self, found: list[Contents]) -> list[Contents]:
        return [self._contents.get(at, plain) for at, plain in enumerate(found)] if self._contents else found


def tally_media_types(tally: Tally, calls: Sequence[Call], wanted: Array) -> None:
    """Only of answers in the tool's format. With another format, the media type is part of that change."""
    if not any(map(attrgetter("media_type"), calls)):
        return
    signal = tally.vocabulary.signal(tally.vocabulary.root("response"), Aspect.MEDIA_TYPE)
    known = set(signal.cells)
    outcomes: Positions = defaultdict(list)
    for position in np.flatnonzero(wanted).tolist():
        name, reading = calls[position].media_type, calls[position].reading
        if name and (reading is None or reading.format == reading.tool_format):
            if len(known) < MOST_MEDIA_TYPES:
                known.add(name)
            outcomes[Aspect.MEDIA_TYPE, name if name in known else OTHER].append(position)
    _tally(tally, outcomes)


def _tally_positions(tally: Tally, tables: dict[int, list[Any]]) -> None:
    row = tally.vocabulary.root("response").children.get(ITEM)
    calls: dict[tuple[str, int], list[int]] = defaultdict(list)
    for call, table in tables.items():
        for place, name in enumerate(table[0] if table and type(table[0]) is dict else (), start=1):
            calls[name, place].append(call)
    for (name, place), owners in calls.items():
        if row and (column := row.children.get(name)):
            signal = tally.vocabulary.signal(column, Aspect.POSITION)
            tally.add_row(signal, str(place), tally.owners(np.array(owners)).per_call)


def _tally(tally: Tally, outcomes: Positions) -> None:
    for (aspect, outcome), positions in outcomes.items():
        signal = tally.vocabulary.signal(tally.vocabulary.root("response"), aspect)
        tally.add_row(signal, outcome, tally.owners(np.array(positions)).per_call)


def _itself(value: Any) -> Any:
    return value


def _with_hashed_keys(value: Any) -> Any:
    if type(value) is list:
        return list(map(_with_hashed_keys, value))
    if type(value) is not dict:
        return value
    return {
        "#" + blake2b(key.encode(), digest_size=3).hexdigest().translate(_LETTERS): _with_hashed_keys(item)
        for key, item in value.items()
    }
