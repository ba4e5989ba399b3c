"""Records of kind `probe_run`, whose response is a ProbeRun as JSON. The prober has taken the secrets out."""

from collections.abc import Iterator
from typing import Any, Final

import msgspec

from toolpulse.decode.context import Context
from toolpulse.decode.interfaces import RecordDecoder
from toolpulse.probe_runs import ProbeRun
from toolpulse.spool.records import Record

KIND: Final = "probe_run"


def as_record(run: ProbeRun) -> Record:
    return Record(KIND, {"id": run.id, "time": run.time}, response=msgspec.json.encode(run))


def from_record(record: Record) -> ProbeRun:
    """The time is the record's, which shipping has corrected for the sender's clock."""
    return msgspec.convert(msgspec.json.decode(record.response) | {"time": record.meta["time"]}, ProbeRun)


class ProbeRunDecoder(RecordDecoder):
    def __init__(self, context: Context, saved: Any) -> None:
        """It keeps no state."""

    def decode(self, record: Record) -> Iterator[ProbeRun]:
        yield from_record(record)
