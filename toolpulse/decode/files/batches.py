"""Cuts a stream of recorded calls into batches that fit in memory, however large their bodies."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Final, TypeVar

from toolpulse.calls import Call

MOST_CALLS: Final = 2048  # more would outgrow the processor's cache, and cost more each
MOST_BYTES: Final = 8 * 2**20  # parsed, they take about six times as much
COLLECT_AFTER: Final = 2_000_000  # new objects

T = TypeVar("T")


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    """They are cut by what they hold and never by the clock, so that each replay gives the same results."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        if isinstance(item, Call):
            size += item.size or len(repr((item.request, item.response)))
        if len(batch) == MOST_CALLS or size >= MOST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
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
