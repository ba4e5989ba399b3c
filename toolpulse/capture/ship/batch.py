"""How records travel.

A batch is one gzip stream of entries, each a header, its segment's name and a version 1 payload of the spool:

    name length (2) | offset of the record's end (8) | payload length (4)

Another layout would get another path.
"""

import re
import struct
import zlib
from collections.abc import Iterable
from typing import Final, NamedTuple

from toolpulse.errors import ToolPulseError
from toolpulse.spool.frames import LOSSES, decode_payload

PATH: Final = "/v1/batches"
RULES_PATH: Final = "/v1/shield"  # the other way: where senders get the shield's rules
MEDIA_TYPE: Final = "application/vnd.toolpulse.batch"
MAX_BYTES: Final = 65 * 1024**2  # packed or not; room for the largest record that a writer takes
MAX_ENTRIES: Final = 10_000

_HEADER = struct.Struct("<HqI")
_GZIP: Final = 31
_FASTEST: Final = 1
_REASON = re.compile(r"[a-z_]{1,40}")
_MOST_LOSSES: Final = 2**53


class Entry(NamedTuple):
    segment: str
    end: int
    payload: bytes


class DamagedError(ToolPulseError):
    def __init__(self, why: str) -> None:
        super().__init__(f"The batch is damaged: {why}.")


class TooLargeError(ToolPulseError):
    def __init__(self) -> None:
        super().__init__(f"A batch may hold {MAX_BYTES >> 20} MiB, decompressed, and {MAX_ENTRIES} records.")


def pack(entries: Iterable[Entry]) -> bytes:
    pieces = []
    for segment, end, payload in entries:
        name = segment.encode(errors="replace")
        pieces += [_HEADER.pack(len(name), end, len(payload)), name, payload]
    return zlib.compress(b"".join(pieces), _FASTEST, _GZIP)


def unpack(body: bytes) -> list[Entry]:
    """Only entries that the spool's reader is sure to get through."""
    data, offset = _inflate(body), 0
    entries: list[Entry] = []
    while offset < len(data):
        if len(entries) == MAX_ENTRIES:
            raise TooLargeError
        try:
            name_length, end, length = _HEADER.unpack_from(data, offset)
            start = offset + _HEADER.size + name_length
            entry = Entry(data[start - name_length : start].decode(), end, data[start : start + length])
            is_sound = len(entry.payload) == length and _is_sound(entry.payload)
        except (struct.error, ValueError, TypeError, RecursionError):
            is_sound = False
        if not is_sound:
            raise DamagedError(f"entry {len(entries) + 1} is not a record")
        entries.append(entry)
        offset = start + length
    return entries


def _inflate(body: bytes) -> bytes:
    inflater = zlib.decompressobj(_GZIP)
    try:
        data = inflater.decompress(body, MAX_BYTES + 1)
    except zlib.error:
        raise DamagedError("it is not gzip, or fails its checksum") from None
    if len(data) > MAX_BYTES:
        raise TooLargeError
    if not inflater.eof or inflater.unused_data:
        raise DamagedError("it is cut short, or goes on past its end")
    return data


def _is_sound(payload: bytes) -> bool:
    kind, meta, _, _ = decode_payload(payload)
    if not isinstance(kind, str) or not isinstance(meta, dict):
        return False
    return kind != LOSSES or all(
        _REASON.fullmatch(reason) and isinstance(count, int) and 0 <= count < _MOST_LOSSES
        for reason, count in meta.items()
    )
