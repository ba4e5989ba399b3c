"""Undoes `Content-Encoding` a piece at a time, so that a bomb is refused before it fills memory."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Final

import brotli
import zstandard

MAX_LAYERS: Final = 3
ZLIB_OUTPUT_STEP: Final = 1 << 20
MAX_ZSTD_WINDOW: Final = 1 << 27
# These two libraries can't limit their output, so they get little input: a step yields 32 MiB at most.
BROTLI_INPUT_STEP: Final = 16
ZSTD_INPUT_STEP: Final = 256

_GZIP_OR_ZLIB: Final = zlib.MAX_WBITS | 32
_Step = Callable[[bytes], Iterator[bytes]]


class UnreadableError(Exception):
    """A body can't be profiled. `reason` is what it is counted as."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Inflater:
    """Decompresses one body or stream. Raises UnreadableError."""

    def __init__(self, content_encoding: str) -> None:
        names = [name.strip() for name in reversed(content_encoding.lower().split(","))]
        # Servers also put charsets and "none" here. Clients ignore what they don't know, and so do we.
        self._steps = [_CODINGS[name]() for name in names if name in _CODINGS]

    def feed(self, data: bytes, limit: int) -> bytes:
        """What these bytes decompress to, if that is no more than `limit` bytes."""
        if len(self._steps) > MAX_LAYERS:
            raise UnreadableError("undecodable")
        try:
            for step in self._steps:
                data = _join(step(data), limit)
        except (zlib.error, brotli.error, zstandard.ZstdError) as error:
            raise UnreadableError("undecodable") from error
        if len(data) > limit:
            raise UnreadableError("too_large")
        return data


def _join(pieces: Iterable[bytes], limit: int) -> bytes:
    joined = bytearray()
    for piece in pieces:
        if len(joined) + len(piece) > limit:
            raise UnreadableError("too_large")
        joined += piece
    return bytes(joined)


def _zlib(bits: int | None = _GZIP_OR_ZLIB) -> _Step:
    stream = zlib.decompressobj(bits) if bits else None

    def step(data: bytes) -> Iterator[bytes]:
        nonlocal stream
        while data:
            if stream is None:
                # "deflate" is sent both with zlib's header, as specified, and without.
                has_header = data[0] & 0x0F == zlib.DEFLATED
                stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
            elif stream.eof:
                if not data.startswith(b"\x1f"):
                    return  # padding, where another gzip member could be
                stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            piece = stream.decompress(data, ZLIB_OUTPUT_STEP)
            yield piece
            while len(piece) == ZLIB_OUTPUT_STEP and not stream.eof:
                piece = stream.decompress(stream.unconsumed_tail, ZLIB_OUTPUT_STEP)
                yield piece
            data = stream.unused_data

    return step


def _sliced(decompress: Callable[[bytes], bytes], size: int) -> _Step:
    return lambda data: (decompress(data[start : start + size]) for start in range(0, len(data), size))


def _zstd() -> _Step:
    decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_ZSTD_WINDOW)
    return _sliced(decompressor.decompressobj(read_across_frames=True).decompress, ZSTD_INPUT_STEP)


_CODINGS: Final[dict[str, Callable[[], _Step]]] = {
    "gzip": _zlib,
    "x-gzip": _zlib,
    "deflate": lambda: _zlib(None),
    "br": lambda: _sliced(brotli.Decompressor().process, BROTLI_INPUT_STEP),
    "zstd": _zstd,
}
