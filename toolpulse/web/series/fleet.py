"""Metrics of a fleet, as this node sees it."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from prometheus_client.core import Metric

from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.store.sqlite import fleet
from toolpulse.store.state import connect
from toolpulse.web.series.families import gauge, single


def fleet_metrics(settings: Settings) -> Iterator[Metric]:
    (status, is_fresh), now = _status(settings), time.time()
    yield single("fleet_connected", "1 while this monitor hears from NATS.", is_fresh)
    yield single("fleet_monitors", "Monitors that want a share.", status.nodes if status else 0)
    partitions = [((str(number),), each) for number, each in enumerate(status.partitions if status else [])]
    yield gauge(
        "fleet_partition_owned",
        "1 while this monitor holds the partition's lease.",
        ["partition"],
        ((label, is_fresh and each.is_mine) for label, each in partitions),
    )
    yield gauge(
        "fleet_lag_seconds",
        "How far what this monitor shows of the partition is behind its stream.",
        ["partition"],
        ((label, max(now - each.stored_until, 0)) for label, each in partitions if each.stored_until),
    )


def speaks_for_fleet(settings: Settings) -> bool:
    """Only the first partition's holder shows the fleet's totals, so that a sum over nodes is right."""
    with suppress(ToolPulseError, sqlite3.Error):  # which the fleet's own metrics report
        status, is_fresh = _status(settings)
        return bool(status and is_fresh and status.partitions[0].is_mine)
    return False


def _status(settings: Settings) -> tuple[fleet.FleetStatus | None, bool]:
    """And whether it is recent enough for its leases to hold."""
    with closing(connect(settings.data_dir)) as db:
        status = fleet.load(db)
    return status, status is not None and time.time() - status.seen_at < settings.fleet.lease_seconds
