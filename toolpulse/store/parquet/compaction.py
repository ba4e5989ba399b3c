"""Merges small files into large ones, since a query pays for every file that it opens."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Final

import pyarrow as pa

from toolpulse.calls import DAY, HOUR
from toolpulse.store.parquet.catalog import DataFile
from toolpulse.store.parquet.files import Files
from toolpulse.store.parquet.tables import TABLES

MAX_WEIGHT: Final = 64 * 2**20  # the most that one step holds in memory
TRIVIAL_WEIGHT: Final = 2**20  # cheap enough to rewrite as often as needed
BUSY_MIN_FILES: Final = 12
MAX_FILES: Final = 200
QUIET_AFTER: Final = HOUR


def choose(files: Iterable[DataFile], now: float) -> list[DataFile]:
    """The merge that removes most files, or nothing."""
    groups: dict[tuple[str, float], list[DataFile]] = {}
    for file in files:
        if file.table in TABLES:
            # Rows that expire on different days stay apart, or new rows would keep old ones alive.
            groups.setdefault((file.folder, max(file.stored_at, file.earliest) // DAY), []).append(file)
    return max((_choose_within(group, now) for group in groups.values()), key=len, default=[])


def merge(files: Files, chosen: Sequence[DataFile]) -> None:
    table = TABLES[chosen[0].table]
    frames = {}
    for file in chosen:
        if (frame := files.read(file)) is None:
            files.set_aside(file)
        else:
            frames[file] = table.conform(frame)
    if len(frames) > 1:
        files.replace(list(frames), table.merge(pa.concat_tables(frames.values())))


def _choose_within(group: list[DataFile], now: float) -> list[DataFile]:
    quiet = max(file.stored_at for file in group) < now - QUIET_AFTER
    smallest = sorted(group, key=lambda file: file.weight)[:MAX_FILES]
    chosen: list[DataFile] = []
    for count, total in enumerate(accumulate(file.weight for file in smallest), start=1):
        if total > MAX_WEIGHT:
            break
        # While files still arrive, a large one is rewritten only if that at least doubles it.
        balanced = smallest[count - 1].weight <= max(total / 2, TRIVIAL_WEIGHT)
        worthwhile = count >= BUSY_MIN_FILES or total > MAX_WEIGHT / 2
        if count > 1 and (quiet or (balanced and worthwhile)):
            chosen = smallest[:count]
    return chosen
