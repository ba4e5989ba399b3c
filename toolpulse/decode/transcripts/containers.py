"""The transcripts in a file: the file itself, or each session in an OpenClaw database."""

import io
import json
import re
import shutil
import sqlite3
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Final, NamedTuple, Protocol

import zstandard

from toolpulse.decode.files.objects import split_objects
from toolpulse.decode.files.source import BUFFER_BYTES, MAX_ENTRY_CHARACTERS, DamagedError, Source
from toolpulse.decode.labels import label
from toolpulse.decode.transcripts.dialect import State
from toolpulse.decode.transcripts.openclaw import session_in

SQLITE: Final = b"SQLite format 3\0"
ZSTD: Final = b"\x28\xb5\x2f\xfd"
GUARDED_BYTES: Final = 512
BUSY_SECONDS: Final = 5
ARCHIVE_TABLES: Final = ("session_transcript_archives", "session_transcript_cold_archives")
REMARKS: Final = ("#", "//", "```")

_DOCUMENT = re.compile(r"\[\s*\{|\{[ \t]*[\r\n]")
_HOLDS_JSON = re.compile(r'(?:^|[\r\n])[ \t\x1e]*(?:\[\s*)?\{\s*"')


class Line(NamedTuple):
    text: str | None  # None if it is too long
    position: int = 0  # where to go on from after it; 0 where only the start can be gone to
    is_whole: bool = True  # False for a last line that may still be being written


Lines = Generator[Line, None, None]


class Transcript(Protocol):
    part: str  # its name within the file
    extent: str  # changes when it does; empty where the file's own size and time must tell

    def state(self) -> State:
        """The state that a reading from the start begins with."""

    def guard(self, position: int) -> int:
        """A checksum of what comes just before a position. If it changes, the transcript was rewritten."""

    def lines(self, position: int) -> Lines: ...


def is_database(source: Source) -> bool:
    return source.head.startswith(SQLITE)


@contextmanager
def transcripts_in(source: Source) -> Iterator[list[Transcript]]:
    """May raise what reading a damaged file raises, and sqlite3.Error."""
    owner = owner_of(source.path)
    if is_database(source):
        with _open_database(source) as db:
            yield list(_sessions(db, owner))
    else:
        yield [_File(source, owner)] if _HOLDS_JSON.search(source.head_text) else []


def owner_of(path: Path) -> str | None:
    """The agent in OpenClaw's `agents/<id>/sessions/` and `agents/<id>/agent/`."""
    folders = path.absolute().parts[:-1]
    if ".pi" in folders:
        return "pi"
    for position in range(len(folders) - 1, 1, -1):
        if folders[position] in ("sessions", "agent") and folders[position - 2] == "agents":
            return label(folders[position - 1])
    return label(folders[-2]) if folders[-1] == "sessions" and len(folders) > 2 else None


class _File:
    part = extent = ""

    def __init__(self, source: Source, owner: str | None) -> None:
        self._source, self._owner = source, owner

    def state(self) -> State:
        return State(session_in(self._source.path.name), self._owner)

    def guard(self, position: int) -> int:
        with self._source.binary() as stream:
            if not _is_plain(stream):
                return -1
            size = min(position, GUARDED_BYTES)
            stream.seek(position - size)
            return zlib.crc32(self._source.head[:size] + stream.read(size))

    def lines(self, position: int) -> Lines:
        source = self._source
        if _DOCUMENT.match(source.head_text):
            with source.text() as text:
                yield from (Line(entry) for _, entry in split_objects(text))
            return
        encoding = json.detect_encoding(source.head).removesuffix("-sig")
        with source.binary() as stream:
            if _is_plain(stream) and encoding == "utf-8":
                stream.seek(position)
                yield from _lines(stream, encoding, position)
            else:
                yield from _lines(stream, encoding, None, may_grow=_is_plain(stream))


class _Archive:
    def __init__(
        self, part: str, extent: str, state: State, blob: Callable[[], AbstractContextManager[sqlite3.Blob]]
    ) -> None:
        self.part, self.extent = part, extent
        self._state, self._blob = state, blob

    def state(self) -> State:
        return self._state

    def guard(self, position: int) -> int:
        return 0

    def lines(self, position: int) -> Lines:
        with self._blob() as blob, tempfile.SpooledTemporaryFile(BUFFER_BYTES) as copy:
            shutil.copyfileobj(blob, copy)
            copy.seek(0)
            blob.seek(0)
            yield from _lines(_inflated(copy) if blob.read(len(ZSTD)) == ZSTD else copy, "utf-8", None, False)


class _Session:
    """A position is the `seq` of the next row."""

    def __init__(
        self, db: sqlite3.Connection, session: str, extent: str, owner: str | None, columns: str
    ) -> None:
        self.part, self.extent = session, extent
        self._db, self._owner = db, owner
        self._select = f"SELECT seq, {columns} FROM transcript_events WHERE session_id = ? AND seq"

    def state(self) -> State:
        return State(self.part, self._owner)

    def guard(self, position: int) -> int:
        row = self._db.execute(f"{self._select} = ?", (self.part, position - 1)).fetchone()
        return zlib.crc32(row[1] or row[2] or b"") if row else -1

    def lines(self, position: int) -> Lines:
        for seq, plain, packed in self._db.execute(
            f"{self._select} >= ? ORDER BY seq", (self.part, position)
        ):
            try:
                content = plain or _inflated(io.BytesIO(packed or b"")).read(MAX_ENTRY_CHARACTERS)
            except zstandard.ZstdError:
                content = b""  # counts as a bad line, and the rows after it are still read
            yield Line(content.decode(errors="replace"), seq + 1)


def _is_plain(stream: IO[bytes]) -> bool:
    return isinstance(getattr(stream, "raw", None), io.FileIO)


def _inflated(stream: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True))


def _lines(stream: IO[bytes], encoding: str, position: int | None, may_grow: bool = True) -> Lines:
    with io.TextIOWrapper(stream, encoding, "surrogateescape", newline="") as text:
        too_long = False
        while piece := text.readline(MAX_ENTRY_CHARACTERS):
            if position is not None:
                position += len(piece if piece.isascii() else piece.encode(errors="surrogateescape"))
            is_whole = piece.endswith(("\n", "\r"))
            if not is_whole and len(piece) == MAX_ENTRY_CHARACTERS:
                too_long = True
                continue
            line = piece.strip().lstrip("\ufeff\x00\x1a\x1e").removesuffix(",")
            if too_long or (line and not line.startswith(REMARKS)):
                # Zstandard's reader ends quietly when its input is cut short.
                if not (is_whole or may_grow or line.endswith("}")):
                    raise DamagedError("it ends in the middle of a line")
                yield Line(None if too_long else line, position or 0, is_whole)
            too_long = False


@contextmanager
def _open_database(source: Source) -> Iterator[sqlite3.Connection]:
    """Opens it without creating or changing any file beside it, which plain `mode=ro` would do."""
    path = source.path.resolve()
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    with ExitStack() as cleanup:
        with source.binary() as stream:
            if not (path.is_file() and _is_plain(stream)) or (log.exists() and not index.exists()):
                path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "copy")
                with path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
                if log.exists():
                    shutil.copyfile(log, f"{path}-wal")
                options = "mode=rw"
            else:
                options = "mode=ro&readonly_shm=1" if log.exists() else "immutable=1"
        db = sqlite3.connect(f"{path.as_uri()}?{options}", uri=True, timeout=BUSY_SECONDS)
        yield cleanup.enter_context(closing(db))


def _sessions(db: sqlite3.Connection, owner: str | None) -> Iterator[Transcript]:
    def columns_of(table: str) -> set[str]:
        return {name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))}

    if owner is None and "agent_id" in columns_of("schema_meta"):
        owner = label(db.execute("SELECT max(agent_id) FROM schema_meta").fetchone()[0])
    for table in ARCHIVE_TABLES:
        if columns_of(table) >= {"session_id", "archive_blob"}:
            listing = f"SELECT rowid, session_id, length(archive_blob) FROM {table}"
            for row, session, size in db.execute(f"{listing} WHERE length(archive_blob) > 0"):
                blob = partial(db.blobopen, table, "archive_blob", row, readonly=True)
                yield _Archive(f"{table}/{session}/{row}", str(size), State(str(session), owner), blob)
    columns = columns_of("transcript_events")
    if columns >= {"session_id", "seq", "event_json"}:
        content = f"CAST(event_json AS BLOB), {'event_zstd' if 'event_zstd' in columns else 'NULL'}"
        listing = "SELECT session_id, max(seq), count(*) FROM transcript_events GROUP BY session_id"
        for session, *extent in db.execute(listing):
            yield _Session(db, str(session), str(extent), owner, content)
