"""What Python prints for a list or a dict. The text is parsed and never run."""

import ast
import re
import warnings
from typing import Any, Final

from toolpulse.calls import Parsed
from toolpulse.readers.cells import scalar
from toolpulse.readers.interfaces import Reader, Text, check_length
from toolpulse.redact import valid_text

LONGEST: Final = 250_000
MOST_BITS: Final = 4096  # of an integer, since printing a longer one is slow

# After at most a few words of introduction.
_OPENING = re.compile(r"""(?:[^\[{(\n]{1,200}[:\n])?\s{0,8}(?=[\[{(]\s{0,8}(?:[-\d'"\[\]{}(]|[\w.]+[(,]))""")
_STRING_OR_OBJECT = re.compile(r"""('(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)|<[^<>\n]{1,200}+>""")
_NAMES: Final = {"nan": float("nan"), "inf": float("inf")}
_DATES: Final = {"date": (3, "{:04}-{:02}-{:02}"), "datetime": (6, "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}")}


def _read(text: Text) -> Parsed | None:
    body = text.body.strip()
    opening = _OPENING.match(body)
    if opening is None or body[-1] not in "]})":
        return None
    check_length(body, LONGEST)
    source = body[opening.end() :]
    if "<" in source:  # as in <memory at 0x7f…>
        source = _STRING_OR_OBJECT.sub(lambda found: found[1] or "'<object>'", source)
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes, which would quote the text
            value = _value(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, MemoryError):  # the last is how the parser says "too complex"
        return None
    if type(value) not in (list, dict):
        return None
    return Parsed(value, sure="'" in source or "(" in source)  # else it may as well be JSON


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str(text)):
            return valid_text(text)
        case ast.Constant(value=bytes(data)):
            return data.decode(errors="replace")
        case ast.Constant(value=int(number)) if number.bit_length() <= MOST_BITS:
            return number
        case ast.Constant(value=float() | None as value):
            return value
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key)): _value(item) for key, item in zip(keys, values, strict=True)}
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [_value(item) for item in items]
        case ast.UnaryOp(op=ast.USub(), operand=operand) if type(number := _value(operand)) in (int, float):
            return -number
        case ast.Name(id=name) if name in _NAMES:
            return _NAMES[name]
        case ast.Attribute(attr=name):
            return name
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=args, keywords=keywords):
            return _constructed(
                name, list(map(_value, args)), {str(k.arg): _value(k.value) for k in keywords}
            )
    raise ValueError("not a literal")


def _constructed(name: str, arguments: list[Any], named: dict[str, Any]) -> Any:
    """The likes of `Decimal('1.5')`, `datetime.date(2025, 3, 1)` and `Row(id=1)`, as JSON would have them."""
    if name in _DATES and all(type(argument) is int for argument in arguments):
        parts, layout = _DATES[name]
        return layout.format(*arguments[:parts], *[0] * parts) + "Z" * ("tzinfo" in named)
    if name == "Decimal" and arguments and type(arguments[0]) is str:
        return scalar(arguments[0])
    if named and not arguments:
        return named
    return arguments[0] if len(arguments) == 1 else arguments


PYTHON: Final = Reader("python", "a Python literal", _read, typed=True)
