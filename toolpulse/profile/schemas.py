"""A JSON Schema for each window, inferred by genson from as few bodies as cover the window's shapes."""

import json
from operator import itemgetter
from typing import Any, Final

import msgspec
import numpy as np
from genson import SchemaBuilder

from toolpulse.calls import WINDOW, Side
from toolpulse.paths import ANY_KEY, ITEM, is_data_key
from toolpulse.profile.arrays import Array
from toolpulse.profile.profiler import Profile
from toolpulse.profile.vocabulary import Field

MOST_REMEMBERED: Final = 16
MOST_ITEMS: Final = 1000
_NO_CELLS: Final = np.zeros(0, np.int32)
_DATA_KEY: Final = "\0*"
_BLANKS: Final[dict[type, list[Any]]] = {kind: [kind()] for kind in (str, int, float, bool, type(None))}
_encode = msgspec.json.Encoder().encode
_first = itemgetter(0)


class WindowSchema:
    """One side of one tool. The schema grows until the window changes."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self._window = -1.0
        self._covered: Array = _NO_CELLS
        self._text: str | None = None
        self._by_cells: dict[bytes, str] = {}  # most windows show the same shapes as an earlier one

    def cells_renumbered(self) -> None:
        self._covered, self._by_cells = _NO_CELLS, {}

    def add(self, profile: Profile, window: float, members: Array, sums: Array) -> str | None:
        """The window's schema as JSON, with the calls at `members` in it. `sums` are their counts."""
        layout = profile.layout
        if window != self._window:
            self._window, self._covered, self._text = window, _NO_CELLS, None
        cells = layout.schema_cells[self.side]
        fresh = shown = cells[sums[cells] > 0]
        if len(self._covered):
            fresh = np.setdiff1d(shown, self._covered, assume_unique=True)
            shown = np.union1d(shown, self._covered)
        if len(fresh):
            self._covered, key = shown, shown.tobytes()
            # Absence isn't counted before a field is first seen, so there the cells don't tell all.
            typical = window // WINDOW not in layout.birth_windows
            self._text = (typical and self._by_cells.get(key)) or self._infer(profile, members, fresh)
            if typical:
                if len(self._by_cells) >= MOST_REMEMBERED:
                    del self._by_cells[next(iter(self._by_cells))]
                self._by_cells[key] = self._text
        return self._text

    def _infer(self, profile: Profile, members: Array, cells: Array) -> str:
        builder = SchemaBuilder(schema_uri=None)
        if self._text:
            builder.add_schema(_renamed(json.loads(self._text), to_genson=True))
        root = profile.layout.vocabulary.root(self.side)
        first_with_each = np.unique((profile.counts[np.ix_(cells, members)] > 0).argmax(axis=1))
        for position in members[first_with_each].tolist():
            call = profile.calls[position]
            if self.side == "request":
                value = call.request
            else:
                value = call.response if profile.fields[position] is None else profile.fields[position]
            for body in _skeletons(root, [value]):
                builder.add_object(body)
        return json.dumps(_renamed(builder.to_schema(), to_genson=False), sort_keys=True)


def _skeletons(field: Field, values: list[Any]) -> list[Any]:
    """The distinct shapes among the values, with the keys that are data under one name."""
    shapes = [
        shape for value in values[:MOST_ITEMS] for shape in _BLANKS.get(type(value)) or _shapes(field, value)
    ]
    return shapes if len(values) == 1 else list(dict(zip(map(_encode, shapes), shapes, strict=True)).values())


def _shapes(field: Field, value: dict[str, Any] | list[Any]) -> list[Any]:
    """There are several where data keys hold unlike values, since each shape has one such key."""
    children = field.children
    if isinstance(value, list):
        return [_skeletons(children[ITEM], value) if ITEM in children else []]
    members = {
        key: _BLANKS.get(type(item)) or _shapes(children[key], item)
        for key, item in value.items()
        if key in children
    }
    if ANY_KEY in children and (data := _under_data_keys(field, value)):
        members[_DATA_KEY] = _skeletons(children[ANY_KEY], data)
    shapes = [dict(zip(members, map(_first, members.values()), strict=True))]
    if sum(map(len, members.values())) > len(members):
        variants = range(1, max(map(len, members.values())))
        shapes += ({key: kinds[n % len(kinds)] for key, kinds in members.items()} for n in variants)
    return shapes


def _under_data_keys(field: Field, value: dict[str, Any]) -> list[Any]:
    named = field.children
    return [item for key, item in value.items() if key not in named and (field.folded or is_data_key(key))]


def _renamed(schema: dict[str, Any], to_genson: bool) -> dict[str, Any]:
    """genson knows data keys as one property; JSON Schema calls them `additionalProperties`."""
    if to_genson and "additionalProperties" in schema:
        schema.setdefault("properties", {})[_DATA_KEY] = schema.pop("additionalProperties")
    if to_genson and "object" in schema.get("type", ()):
        schema.setdefault("required", [])  # to genson, no list would mean no opinion
    parts = (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items", {}))
    for part in filter(None, parts):
        _renamed(part, to_genson)
    if not to_genson:
        if _DATA_KEY in schema.get("properties", {}):
            schema["additionalProperties"] = schema["properties"].pop(_DATA_KEY)
            schema["required"] = [key for key in schema.get("required", ()) if key != _DATA_KEY]
        for keyword in ("properties", "required"):
            if not schema.get(keyword, True):
                del schema[keyword]
    return schema
