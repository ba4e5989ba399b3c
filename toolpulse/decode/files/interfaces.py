"""What a file format must do. Subclass FileFormat, and add a line to `registry`."""

from collections.abc import Iterator
from typing import Protocol

from toolpulse.calls import Call, Condition
from toolpulse.decode.context import Context
from toolpulse.decode.files.source import Source
from toolpulse.spool.records import Record

# Records go through the decoder once they are in time order.
Item = Call | Condition | Record


class FileFormat(Protocol):
    description: str  # for the message about a file that no format recognises, such as "HAR"

    def recognises(self, source: Source) -> bool:
        """Judge by `source.head` or `source.head_text`, never by the name."""
        ...

    def read(self, source: Source, context: Context) -> Iterator[Item]:
        """Items in any order, with ids that depend only on their content.

        Report what is left out with `source.problem`. Items of one file that share a time and an id are
        numbered apart, and those that another file has too are dropped.
        """
        ...

    def count_if_ordered(self, source: Source) -> int | None:
        """How many entries there are, if `read` will yield them in time order. That spares the sort."""
        return None
