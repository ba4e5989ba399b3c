"""What a tool's answers normally look like, and the places where one answer does not."""

import re
from functools import lru_cache
from typing import Any, Final, TypedDict

from toolpulse.answers.formats import FORMATS, format_numbers
from toolpulse.paths import ANY_KEY, FIRST_COLUMN, ITEM, Path, Segment, is_data_key
from toolpulse.shield.exact import Number

TYPE_NAMES: Final[dict[type, str]] = {
    type(None): "null",
    bool: "boolean",
    Number: "number",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}

# A misfit's problem is the name of a type, one of these, or a prefix and what was found.
ABSENT: Final = "absent"
SPELLING: Final = "spelling"
FRACTION: Final = "fraction"
BOUNDS: Final = "bounds"
FORMAT: Final = "format "
VALUE: Final = "value "

Misfit = tuple[Path, str]

_SEPARATOR = re.compile(r"(?<=[^\W\d_])[ _-](?=[^\W_])")


class ShapeData(TypedDict, total=False):
    """One place in an answer. Whatever is left out is not checked, and unknown fields may always be there."""

    types: list[str]
    required: bool
    formats: list[str]
    values: list[str]
    closed: bool  # no other value will do
    whole: bool  # a number has no fraction
    bounds: list[float]  # of a number, or of a string's length
    fields: dict[str, "ShapeData"]
    items: "ShapeData"
    columns: dict[str, "ShapeData"]  # by index
    entries: "ShapeData"  # under keys that are data
    folded: bool  # every key but those of `fields` is data


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """The same for `in_stock`, `In Stock` and `inStock`, but not for `A` and `A-`, or `1-2` and `12`."""
    return _SEPARATOR.sub("", name).casefold()


class Shape:
    def __init__(self, data: ShapeData, path: Path = ()) -> None:
        self.path = path
        self.types = frozenset(data.get("types", ()))
        self.formats, self.values = frozenset(data.get("formats", ())), frozenset(data.get("values", ()))
        self.fields = {key: Shape(field, (*path, key)) for key, field in data.get("fields", {}).items()}
        self.required = [key for key, field in data.get("fields", {}).items() if field.get("required")]
        self.items = Shape(data["items"], (*path, ITEM)) if "items" in data else None
        self._entries = Shape(data["entries"], (*path, ANY_KEY)) if "entries" in data else None
        self._columns = {
            int(index): Shape(column, (*path, FIRST_COLUMN + int(index)))
            for index, column in data.get("columns", {}).items()
        }
        self._folded, self._closed = data.get("folded", False), data.get("closed", False)
        self._whole, self._bounds = data.get("whole", False), data.get("bounds")
        self._spellings = frozenset(map(folded, self.values))
        self._keys_by_spelling = {folded(key): key for key in self.fields}
        self._checks_text = bool(self.formats or self.values or self._bounds)

    def misfits(self, value: Any) -> set[Misfit]:
        found: set[Misfit] = set()
        self._check(value, found)
        return found

    def faults(self, value: Any) -> set[Misfit]:
        """The misfits without new enum values, which alone make no answer unfit."""
        return {misfit for misfit in self.misfits(value) if not misfit[1].startswith(VALUE)}

    def at(self, path: Path) -> "Shape | None":
        shape: Shape | None = self
        for segment in path:
            shape = shape and shape._child(segment)
        return shape

    def names_data(self, key: str) -> bool:
        return key not in self.fields and (self._folded or is_data_key(key))

    def _child(self, segment: Segment) -> "Shape | None":
        if isinstance(segment, str):
            return self.fields.get(segment)
        return {ITEM: self.items, ANY_KEY: self._entries}.get(segment) or self._columns.get(
            segment - FIRST_COLUMN
        )

    def _check(self, value: Any, found: set[Misfit]) -> None:
        kind = TYPE_NAMES[type(value)]
        if self.types and kind not in self.types:
            found.add((self.path, kind))
        elif kind == "object":
            self._check_object(value, found)
        elif kind == "array":
            for item in value if self.items else ():
                self.items._check(item, found)  # type: ignore[union-attr]
            for index, column in self._columns.items():
                if index < len(value):
                    column._check(value[index], found)
        elif kind == "string":
            if self._checks_text:
                self._check_text(value, found)
        elif kind == "number":
            if self._whole and float(value) % 1:
                found.add((self.path, FRACTION))
            if self._bounds and not self._bounds[0] <= float(value) <= self._bounds[1]:
                found.add((self.path, BOUNDS))

    def _check_object(self, value: dict[str, Any], found: set[Misfit]) -> None:
        for key, item in value.items():
            if field := self.fields.get(key):
                field._check(item, found)
            elif self._entries and self.names_data(key):
                self._entries._check(item, found)
            elif (usual := self._keys_by_spelling.get(folded(key))) and usual not in value:
                found.add(
                    ((*self.path, usual), ABSENT)
                )  # even an optional field is missed if it is misspelled
        for key in self.required:
            if key not in value:
                found.add(((*self.path, key), ABSENT))

    def _check_text(self, text: str, found: set[Misfit]) -> None:
        if self.formats and (name := FORMATS[format_numbers([text])[0]]) not in self.formats:
            found.add((self.path, FORMAT + name))
        if self.values and text not in self.values:
            found.add((self.path, VALUE + text))
            if folded(text) in self._spellings:
                found.add((self.path, SPELLING))
            elif self._closed:
                found.add((self.path, BOUNDS))
        if self._bounds and not self._bounds[0] <= len(text) <= self._bounds[1]:
            found.add((self.path, BOUNDS))
