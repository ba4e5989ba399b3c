"""What the partitions have learned, which a node's view leaves out."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

from toolpulse.config import Settings
from toolpulse.fleet.jetstream import setup
from toolpulse.fleet.jetstream.connection import Connection
from toolpulse.fleet.jetstream.leases import Leases
from toolpulse.fleet.partitions import snapshots
from toolpulse.fleet.partitions.storage import open_storage


def memories(settings: Settings) -> Iterator[sqlite3.Connection]:
    """Each partition's whole state as of its last commit, for the caller to close."""
    storage = open_storage(settings)
    with closing(Connection(settings.fleet)) as connection:
        observed = Leases(connection, setup.require(connection).partitions).look()
    for seen in observed:
        if seen.entry.head:
            yield snapshots.open_whole(storage, seen.entry.head)
