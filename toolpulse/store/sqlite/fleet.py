"""What a fleet's node last learned about the fleet, kept in its view for commands, metrics and probes."""

import sqlite3
from typing import Final

import msgspec

from toolpulse.store.sqlite import checkpoints

_PLACE: Final = ("fleet", "status")


class PartitionStatus(msgspec.Struct):
    holder: str | None
    is_mine: bool
    stored_until: float  # the view has all that was in the partition's stream by this time


class FleetStatus(msgspec.Struct):
    seen_at: float  # when NATS last answered
    nodes: int
    partitions: list[PartitionStatus]

    @property
    def stored_until(self) -> float:
        return min(partition.stored_until for partition in self.partitions)


def save(db: sqlite3.Connection, status: FleetStatus) -> None:
    checkpoints.put(db, *_PLACE, msgspec.json.encode(status))


def load(db: sqlite3.Connection) -> FleetStatus | None:
    """None on a single machine."""
    saved = checkpoints.get(db, *_PLACE)
    return msgspec.json.decode(saved, type=FleetStatus) if saved else None
