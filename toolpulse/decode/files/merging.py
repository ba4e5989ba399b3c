"""Merges recordings into one stream of items in time order."""

import heapq
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Final

from toolpulse.calls import Condition
from toolpulse.decode.context import Context
from toolpulse.decode.files.interfaces import FileFormat, Item
from toolpulse.decode.files.registry import FORMATS
from toolpulse.decode.files.source import DAMAGE, DamagedError, Source
from toolpulse.errors import ToolPulseError
from toolpulse.spool.records import Record

MAX_OPEN_FILES: Final = 64
PROGRESS_STEP: Final = 1024

_Timed = tuple[float, int, Item]  # with the position of its file


def merged_items(
    paths: Sequence[Path],
    context: Context,
    on_problem: Callable[[str], None],
    on_progress: Callable[[int, int], None],
) -> Iterator[Item]:
    with ExitStack() as cleanup:
        sources = [Source(path, context, on_problem, cleanup) for path in paths]
        formats = [_format_of(source) for source in sources]
        spill = cleanup.enter_context(closing(_Spill()))
        streams: list[Iterable[_Timed]] = []
        total = 0
        for position, (source, file_format) in enumerate(zip(sources, formats, strict=True)):
            if file_format is None:
                source.note("the file is empty.")
                continue
            count = file_format.count_if_ordered(source) if len(streams) < MAX_OPEN_FILES else None
            items = _read(source, file_format, context, position)
            if count is None:
                while batch := list(islice(items, PROGRESS_STEP // 16)):
                    spill.add(batch)
                    total += len(batch)
                    on_progress(0, total)
            else:
                # Lines appended since the count may be out of order, so they wait for the next replay.
                streams.append(islice(chain(list(islice(items, 1)), items), count))
                total += count
        if spill.used:
            streams.append(spill.in_order())
        merged = streams[0] if len(streams) == 1 else heapq.merge(*streams, key=itemgetter(0, 1))
        for done, item in enumerate(_numbered(merged, context)):
            if not done % PROGRESS_STEP:
                on_progress(done, total)
            yield item
        on_progress(total, total)


class _Spill:
    """Sorts on disk, in SQLite's temporary database: owner-only, and unlinked as soon as it is opened."""

    def __init__(self) -> None:
        self.used = False
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE;"
            "CREATE TABLE items (time REAL, file INTEGER, item BLOB)"
        )

    def add(self, batch: list[_Timed]) -> None:
        self.used = True
        rows = [(time, position, pickle.dumps(item)) for time, position, item in batch]
        try:
            self._database.executemany("INSERT INTO items VALUES (?, ?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise ToolPulseError(
                f"Can't sort the calls: {error}. Set TMPDIR to a folder with room."
            ) from error

    def in_order(self) -> Iterator[_Timed]:
        self._database.execute("CREATE INDEX by_time ON items (time, file)")
        for time, position, item in self._database.execute("SELECT * FROM items ORDER BY time, file, rowid"):
            yield time, position, pickle.loads(item)

    def close(self) -> None:
        self._database.close()


def _format_of(source: Source) -> FileFormat | None:
    if not source.head_text:
        return None
    for file_format in FORMATS:
        if file_format.recognises(source):
            return file_format
    if source.head.startswith(b"PK\x03\x04"):
        raise ToolPulseError(f"{source.name} is a zip archive. Unpack it, and name the files inside.")
    known = ", ".join(file_format.description for file_format in FORMATS)
    raise ToolPulseError(f"{source.name} is in none of the formats that ToolPulse reads: {known}.")


def _read(source: Source, file_format: FileFormat, context: Context, position: int) -> Iterator[_Timed]:
    count = 0
    try:
        for item in file_format.read(source, context):
            count += 1
            yield item.meta["time"] if isinstance(item, Record) else item.time, position, item
    except (DamagedError, OSError, *DAMAGE) as error:
        source.problem(f"after {count:,} entries", f"the file is cut short or damaged ({error}).")
    if not count and source.first_problem:
        raise ToolPulseError(f"No call could be read. The first problem is in {source.first_problem}")


def _numbered(items: Iterable[_Timed], context: Context) -> Iterator[Item]:
    """Equal entries have equal times, so only the entries of one instant need remembering."""
    instant = None
    in_file: dict[tuple[int, str], int] = {}
    yielded: set[str] = set()
    for time, position, item in items:
        if isinstance(item, Condition):
            yield item
            continue
        if time != instant:
            instant = time
            in_file.clear()
            yielded.clear()
        name = item.meta["id"] if isinstance(item, Record) else item.id
        repeats = in_file.get((position, name), 0)
        in_file[position, name] = repeats + 1
        if repeats:
            name = f"{name}-{repeats}"
            if isinstance(item, Record):
                item.meta["id"] = name
            else:
                item.id = name
        if name in yielded:
            context.count("dropped", "duplicate_call")
        else:
            yielded.add(name)
            yield item
