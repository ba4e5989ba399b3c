"""One recording, whether it is a file, compressed, or a pipe."""

import gzip
import io
import json
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Final

import zstandard

from toolpulse.decode.context import Context
from toolpulse.errors import ToolPulseError

STANDARD_INPUT: Final = "-"
HEAD_BYTES: Final = 64 * 1024
BUFFER_BYTES: Final = 256 * 1024
MAX_ENTRY_CHARACTERS: Final = 64 * 1024 * 1024

# What a stream raises when its file is cut short or damaged.
DAMAGE: Final = (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError, UnicodeError)

_GZIP: Final = b"\x1f\x8b"
_ZSTD: Final = b"\x28\xb5\x2f\xfd"


class DamagedError(Exception):
    """The rest of a file can't be read. What came before still loads."""


class Source:
    """Can be opened any number of times, by one reader at a time."""

    def __init__(
        self, path: Path, context: Context, on_problem: Callable[[str], None], cleanup: ExitStack
    ) -> None:
        self.path = path
        self.name = "standard input" if str(path) == STANDARD_INPUT else str(path)
        self.first_problem: str | None = None
        self._context = context
        self._on_problem = on_problem
        self._copy: IO[bytes] | None = None
        self._noted: set[str] = set()
        if path.is_dir():
            raise ToolPulseError(f"{self.name} is a folder. Name the files in it, as in {path / '*'}.")
        try:
            if str(path) == STANDARD_INPUT or not path.is_file():
                self._copy_pipe(cleanup)
            with self.binary() as stream:
                self.head = _read_head(stream)
        except OSError as error:
            raise ToolPulseError(f"Can't read {self.name}: {error.strerror or error}.") from error
        except DAMAGE as error:
            raise ToolPulseError(f"Can't decompress {self.name}: {error}.") from error
        self._encoding = json.detect_encoding(self.head)
        self.head_text = self.head.decode(self._encoding, "replace").lstrip("\ufeff \t\r\n")

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """The content from its start, decompressed."""
        target = self._copy.fileno() if self._copy else self.path
        with open(target, "rb", BUFFER_BYTES, closefd=not self._copy) as file:
            file.seek(0)
            magic = file.read(len(_ZSTD))
            file.seek(0)
            stream: Any = file
            if magic.startswith(_GZIP):
                stream = gzip.GzipFile(fileobj=file)
            elif magic == _ZSTD:
                stream = io.BufferedReader(
                    zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
                )
            yield stream

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """The content as text with plain line ends. Bytes that are not UTF-8 become lone surrogates."""
        with self.binary() as stream, io.TextIOWrapper(stream, self._encoding, "surrogateescape") as text:
            yield text

    def lines(self) -> Iterator[tuple[int, str | None]]:
        """The lines that aren't blank, stripped, with their numbers. One that is too long is None."""
        with self.text() as text:
            number = 0
            while line := text.readline(MAX_ENTRY_CHARACTERS):
                number += 1
                if len(line) == MAX_ENTRY_CHARACTERS:
                    while line and not line.endswith("\n"):
                        line = text.readline(BUFFER_BYTES)
                    yield number, None
                # Files joined with `cat` have byte-order marks in the middle.
                elif line := line.strip().lstrip("\ufeff\x1a\x1e"):
                    yield number, line

    def problem(self, place: str, cause: str) -> None:
        """Report and count something that was left out."""
        message = f"{self.name}, {place}: {cause}"
        self.first_problem = self.first_problem or message
        self._context.count("dropped", "bad_line")
        self._on_problem(message)

    def note(self, remark: str) -> None:
        """Say something about the whole file, once."""
        if remark not in self._noted:
            self._noted.add(remark)
            self._on_problem(f"{self.name}: {remark}")

    def _copy_pipe(self, cleanup: ExitStack) -> None:
        """A pipe can be read only once. The copy is owner-only, and has no name to be left behind."""
        self._copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        if str(self.path) == STANDARD_INPUT:
            shutil.copyfileobj(sys.stdin.buffer, self._copy)
        else:
            with self.path.open("rb") as pipe:
                shutil.copyfileobj(pipe, self._copy)
        self._copy.flush()


def _read_head(stream: Any) -> bytes:
    head = b""
    try:
        while len(head) < HEAD_BYTES and (piece := stream.read1(HEAD_BYTES)):
            head += piece
    except DAMAGE:
        if not head:
            raise
    return head
