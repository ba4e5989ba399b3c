"""What replaces a secret in a body that is still to be counted.

A stand-in has its secret's length and format, so hiding a value never looks like a change in the tool.
It ends in a checksum of one byte: enough that a value which varies still does, and too little to guess from.
"""

import re
import zlib
from typing import Final

FILLER: Final = "\N{MEDIUM SHADE}"
STAND_IN: Final = re.compile(f"{FILLER}+[0-9a-f]{{0,2}}")

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_SCHEME = re.compile(r"(?:[a-z0-9]{2,5}://)?")


def stand_in(secret: str) -> str:
    checksum = zlib.crc32(secret.encode(errors="replace")) & 0xFF
    if _UUID.fullmatch(secret):
        return f"00000000-0000-0000-0000-{checksum:012x}"
    if secret.isdecimal():
        return f"{checksum % 100:0{len(secret)}d}"
    scheme = _SCHEME.match(secret)
    assert scheme  # it may be empty
    return f"{scheme[0]}{FILLER.ljust(len(secret) - scheme.end() - 2, FILLER)}{checksum:02x}"[: len(secret)]
