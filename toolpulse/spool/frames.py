"""How a record lies on disk.

A frame is a header and a payload. The header keeps its layout in every version, so that a reader can step
over a payload that it does not know:

    magic (4) | version (1) | time written (8) | payload length (4) | payload CRC (4) | header CRC (4)

A version 1 payload is two lengths, then `[kind, meta]` as JSON, the request and the response. The header's
CRC starts from the segment's name, so a frame quoted inside a body is never taken for a record.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from toolpulse.spool.records import Record

VERSION = 1
MAGIC = b"\xf7TPS"
LOSSES = "losses"  # the kind of record whose meta counts dropped records by reason

_FIELDS = struct.Struct("<4sBdII")
_CRC = struct.Struct("<I")
_LENGTHS = struct.Struct("<II")
HEADER_BYTES = _FIELDS.size + _CRC.size
_BLOCK_BYTES = 64 * 1024

_to_json = json.JSONEncoder(separators=(",", ":")).encode


class Frame(NamedTuple):
    """A record, or the losses that stand in its place. `end` is the offset of what follows."""

    time: float
    end: int
    record: Record | None
    losses: dict[str, int]


def encode_payload(record: Record) -> bytes:
    head = _to_json([record.kind, record.meta]).encode()
    return b"".join((_LENGTHS.pack(len(head), len(record.request)), head, record.request, record.response))


def encode_header(segment: str, written_at: float, payload: bytes) -> bytes:
    fields = _FIELDS.pack(MAGIC, VERSION, written_at, len(payload), zlib.crc32(payload))
    return fields + _CRC.pack(zlib.crc32(fields, zlib.crc32(segment.encode())))


def read_frames(path: Path, offset: int, size: int, *, sealed: bool) -> Iterator[Frame]:
    """The frames between `offset` and `size`. An unfinished last one is torn only in a sealed segment."""
    file = _Blocks(path)
    while offset < size:
        header = file.header(offset)
        if header is None:
            following = file.next_header(offset + 1, size)
            if following is None and not sealed:
                return
            offset = following or size
            yield Frame(0.0, offset, None, {"torn": 1})
            continue
        version, written_at, length, crc = header
        start = offset + HEADER_BYTES
        if start + length > size and not sealed:
            return
        payload = file.read(start, length)
        offset = min(start + length, size)
        if len(payload) != length or zlib.crc32(payload) != crc:
            yield Frame(written_at, offset, None, {"torn": 1})
        elif version != VERSION:
            yield Frame(written_at, offset, None, {"unknown_version": 1})
        else:
            yield Frame(written_at, offset, *_contents(payload))


def _contents(payload: bytes) -> tuple[Record | None, dict[str, int]]:
    try:
        record = decode_payload(payload)
    except (struct.error, ValueError, TypeError, RecursionError):  # checksums can match by chance
        return None, {"torn": 1}
    return (None, record.meta) if record.kind == LOSSES else (record, {})


def decode_payload(payload: bytes) -> Record:
    head_length, request_length = _LENGTHS.unpack_from(payload)
    request_at = _LENGTHS.size + head_length
    response_at = request_at + request_length
    kind, meta = json.loads(payload[_LENGTHS.size : request_at])
    return Record(kind, meta, payload[request_at:response_at], payload[response_at:])


class _Blocks:
    """Reads a segment without keeping it open, since thousands may be read in step."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seed = zlib.crc32(path.name.encode())
        self._start = 0
        self._block = b""

    def read(self, offset: int, length: int) -> bytes:
        if offset < self._start or offset + length > self._start + len(self._block):
            with self._path.open("rb", buffering=0) as file:
                self._block = os.pread(file.fileno(), max(length, _BLOCK_BYTES), offset)
            self._start = offset
        return self._block[offset - self._start : offset - self._start + length]

    def header(self, offset: int) -> tuple[int, float, int, int] | None:
        raw = self.read(offset, HEADER_BYTES)
        fields, crc = raw[: _FIELDS.size], raw[_FIELDS.size :]
        if crc != _CRC.pack(zlib.crc32(fields, self._seed)):
            return None
        _, version, written_at, length, payload_crc = _FIELDS.unpack(fields)
        return version, written_at, length, payload_crc

    def next_header(self, offset: int, size: int) -> int | None:
        for start in range(offset, size, _BLOCK_BYTES):
            block = self.read(start, min(_BLOCK_BYTES + len(MAGIC), size - start))
            found = block.find(MAGIC)
            while found >= 0:
                if self.header(start + found):
                    return start + found
                found = block.find(MAGIC, found + 1)
        return None
