"""Reads recordings as one stream of calls."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from toolpulse.calls import Call, Condition
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.files import read_ahead
from toolpulse.decode.files.merging import merged_items
from toolpulse.spool.records import Record


def recorded(
    paths: Sequence[Path],
    decoder: Decoder,
    on_problem: Callable[[str], None],
    on_progress: Callable[[int, int], None],
) -> Iterator[Call | Condition]:
    """All that the files hold, and then the requests that they left unanswered."""
    yield from read_files(paths, decoder, on_problem, on_progress)
    yield from (item for item in decoder.expire(math.inf) if isinstance(item, Call | Condition))


def read_files(
    paths: Sequence[Path],
    decoder: Decoder,
    on_problem: Callable[[str], None],
    on_progress: Callable[[int, int], None],
) -> Iterator[Call | Condition]:
    """Everything in the files, oldest first. The path `-` is standard input.

    `on_progress` gets the entries done and their total, which grows until every file has been looked over.
    Raises ToolPulseError, before yielding anything, if a file can't be read at all.
    """
    read = read_ahead.merged_items if read_ahead.is_worthwhile(paths) else merged_items
    for item in read(paths, decoder.context, on_problem, on_progress):
        if isinstance(item, Record):
            yield from (each for each in decoder.decode([item]) if isinstance(each, Call | Condition))
        else:
            yield item
