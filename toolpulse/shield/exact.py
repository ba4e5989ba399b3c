"""JSON that is read and written again with every value as it was. A float would round long numbers."""

import json
import re
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any, Final

NUMBER: Final = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?")
_LITERALS: Final = {None: "null", True: "true", False: "false"}


class Number(str):
    """A number as it was spelled. Test for a string with `type(value) is str`."""

    __slots__ = ()


NUMBERS: Final = (Number, int, float)


class AmbiguousError(Exception):
    """An object has one key twice. Parsers disagree on which counts, and writing it would drop one."""


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(members)) != len(members):
        raise AmbiguousError
    return found


loads: Final = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=Number, parse_int=Number, parse_constant=Number
).decode


def read(text: str, is_json: bool = False) -> Any:
    """The value of a text that is JSON, or else the text. Unless `is_json`, `42` and `"a"` are just text."""
    if is_json or text.lstrip().startswith(("{", "[")):
        try:
            return loads(text)
        except ValueError:
            pass
    return text


def dumps(value: Any, like: str = "") -> str:
    """It escapes what is not ASCII if the text `like` did."""
    quote = encode_basestring_ascii if like.isascii() else encode_basestring

    def write(part: Any) -> str:
        kind = type(part)
        if kind is str:
            return quote(part)
        if kind is dict:
            return "{" + ",".join([f"{quote(key)}:{write(item)}" for key, item in part.items()]) + "}"
        if kind is list:
            return "[" + ",".join(map(write, part)) + "]"
        if kind is float:
            return json.dumps(part)  # which spells NaN as JSON parsers take it
        return str(part) if kind in NUMBERS else _LITERALS[part]

    return write(value)


def copied(value: Any) -> Any:
    """New objects and arrays around the same values."""
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if type(value) is list else value
