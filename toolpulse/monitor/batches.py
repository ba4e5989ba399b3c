"""Cuts a stream of recorded calls into batches that fit in memory, however large their bodies."""

import gc
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Final, TypeVar

MOST_CALLS: Final = 8192
READING_TIME: Final = 0.25  # parsing takes time in proportion to size, so this bounds a batch's bytes
STEP: Final = 16
COLLECT_AFTER: Final = 2_000_000  # new objects

T = TypeVar("T")


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while True:
        batch: list[T] = []
        deadline = time.thread_time() + READING_TIME
        while (
            len(batch) < MOST_CALLS
            and time.thread_time() < deadline
            and (more := list(islice(remaining, STEP)))
        ):
            batch += more
        if not batch:
            return
        yield batch


@contextmanager
def rare_collections() -> Iterator[None]:
    """Parsed bodies hold no cycles, and looking for some in them would take a third of the time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(COLLECT_AFTER)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
