"""Cuts a JSON document of any size into its objects, holding one at a time."""

import re
from collections.abc import Iterator
from typing import IO

from toolpulse.decode.files.source import BUFFER_BYTES, MAX_ENTRY_CHARACTERS, DamagedError

_UP_TO_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])', re.DOTALL)
_STRAY = re.compile(r"[^\s,\ufeff]")


def split_objects(text: IO[str], inside: re.Pattern[str] | None = None) -> Iterator[tuple[int, str]]:
    """The text of each outermost object, with the line that it starts on.

    With `inside`, which matches up to an array's opening bracket, only the objects of each such array.
    Anything between objects that is not a comma is yielded too, for the caller to refuse.
    """
    buffer, position, start, line = "", 0, 0, 1
    arrays = depth = 0
    has_opened = False
    while True:
        if inside and not arrays:
            while not (opening := inside.search(buffer, start)):
                if not (more := _read_more(text, buffer)):
                    if has_opened:
                        return
                    raise DamagedError("it has no list of entries")
                buffer += more
            line += buffer.count("\n", start, opening.end())
            position = start = opening.end()
            arrays, has_opened = 1, True
        found = _UP_TO_BRACKET.match(buffer, position)
        if found is None:
            buffer, position, start = buffer[start:], position - start, 0
            if more := _read_more(text, buffer):
                buffer += more
                continue
            if depth or arrays or _STRAY.search(buffer):
                raise DamagedError(f"the JSON from line {line} is not complete")
            return
        bracket, position = found[1], found.end()
        if depth:
            depth += 1 if bracket in "[{" else -1
            if not depth:
                yield line, buffer[start:position]
                line += buffer.count("\n", start, position)
                start = position
            continue
        if stray := _STRAY.search(buffer, start, position - 1):
            yield line + buffer.count("\n", start, stray.start()), buffer[stray.start() : position - 1]
        line += buffer.count("\n", start, position)
        start = position
        if bracket == "{":
            depth, start = 1, position - 1
        elif bracket == "[":
            arrays += 1
        else:
            arrays = max(0, arrays - 1)


def _read_more(text: IO[str], held: str) -> str:
    if len(held) >= MAX_ENTRY_CHARACTERS:
        raise DamagedError(f"an entry is over the limit of {MAX_ENTRY_CHARACTERS:,} characters")
    # Doubling keeps the work on one long string linear.
    return text.read(max(BUFFER_BYTES // 32, len(held)))
