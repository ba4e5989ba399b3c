"""Holds an answer that is text against a contract, which may describe the text or the fields in it."""

import re
from typing import Final

from toolpulse.calls import Breach, Call
from toolpulse.contracts import Check
from toolpulse.readers.json_text import QUOTED_JSON
from toolpulse.readers.registry import READERS

# As JSON Schema and pydantic name them.
_OTHER_TYPE = re.compile(r"^type (?!.*string)|^(?:any|one)Of$|(?<!^string)_type$")
_WANTS_TEXT: Final = ("type string", "string_type")


def answer_breaches(check: Check, call: Call) -> tuple[Breach, ...]:
    """A contract that takes a string is about the text. Any other is about what was read from it."""
    breaches, reading = check(call.response), call.reading
    if reading is None or reading.value is None or not _rejects_its_type(breaches):
        return breaches
    reader = READERS[reading.tool_format]
    if reader is QUOTED_JSON and not reading.declared:
        return breaches  # a tool that encodes twice from its first call on is most likely broken
    breaches = check(reading.value)
    if reader.lists_in and type(reading.value) is dict and _rejects_its_type(breaches):
        breaches = check([reading.value])
    # In a format without types, 94110 is as much a string as a number.
    return tuple(b for b in breaches if reader.typed or not (b.field and b.rule.startswith(_WANTS_TEXT)))


def _rejects_its_type(breaches: tuple[Breach, ...]) -> bool:
    return any(breach.field is None and _OTHER_TYPE.search(breach.rule) for breach in breaches)
