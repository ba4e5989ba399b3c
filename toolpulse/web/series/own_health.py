"""Metrics of ToolPulse itself: whether it keeps up, what it loses, and whether its alerts get out."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib.metadata import version
from typing import Final

from prometheus_client.core import Metric

from toolpulse.alerts import status
from toolpulse.alerts.routing import Routing
from toolpulse.capture.proxy_setup.authority import ca_expires_at
from toolpulse.capture.proxy_setup.bypass import is_bypassed
from toolpulse.config import Settings
from toolpulse.spool import folder as spool_folder
from toolpulse.spool.frames import read_frames
from toolpulse.store.sqlite import counters
from toolpulse.store.state import connect
from toolpulse.web.series.families import OTHER, counter, gauge, single

# The monitor's counters: each one's label, if it has one, and its help.
COUNTERS: Final = {
    "dropped": ("reason", "Records that were lost, or that could not be made into calls."),
    "bodies_skipped": ("reason", "Bodies that passed through, but could not be profiled."),
    "texts_refused": ("reason", "Answers whose text was too large or unsafe to read fields from."),
    "shield_skipped": ("reason", "Answers that the shield let through, though they may show a break."),
    "late_calls": (None, "Calls that came too late to alert on. They are still stored."),
    "overflow": ("cap", "Sightings of tools or fields past their cap."),
    "monitor_errors": ("stage", "Faults that the monitor survived."),
    "future_calls": (None, "Calls whose time lay in the future, and was taken as now."),
    "store_damaged_files": ("table", "Stored files that were found damaged and set aside."),
}
# Its gauges: each one's metric, label and help.
GAUGES: Final = {
    "heartbeat": ("monitor_heartbeat_timestamp_seconds", None, "When the monitor last showed life, or 0."),
    "commit_seconds": ("monitor_commit_seconds", None, "How long the monitor's last commit took."),
    "rules_valid": ("rules_valid", None, "0 while edited settings, baselines or contracts fail to load."),
    "store_bytes": ("store_bytes", "table", "The size of the stored data."),
    "store_files": ("store_files", "table", "The files that hold it."),
}
UNKNOWN_LABEL: Final = "kind"


def monitor_metrics(settings: Settings) -> Iterator[Metric]:
    with closing(connect(settings.data_dir)) as db:
        counts, readings = counters.read(db), counters.read_gauges(db)
    for name in COUNTERS | counts:
        values = counts.get(name, {})
        default = UNKNOWN_LABEL if any(values) else None, f"The monitor's count of {name}."
        label, meaning = COUNTERS.get(name, default)
        # A series that is there from the start lets rules see the very first loss as a rise.
        rows = [((value or OTHER,) if label else (), n) for value, n in [("", 0.0), *values.items()]]
        yield counter(_metric_name(name), meaning, [label] if label else [], rows)
    for name, values in ({"heartbeat": {"": 0.0}} | readings).items():
        unknown = _metric_name(name), UNKNOWN_LABEL if any(values) else None, f"The monitor's {name}."
        metric, label, meaning = GAUGES.get(name, unknown)
        labels = [label] if label else []
        yield gauge(metric, meaning, labels, [((value,) if labels else (), n) for value, n in values.items()])


def alert_metrics(settings: Settings) -> Iterator[Metric]:
    with closing(connect(settings.data_dir)) as db:
        channels = status.channels(db, Routing(settings).channels)
    now = time.time()
    for build, name, meaning, values in (
        (counter, "alerts_delivered", "Messages that the channel accepted.", [c.delivered for c in channels]),
        (counter, "alerts_failed", "Messages that were given up on.", [c.failed for c in channels]),
        (counter, "alert_errors", "Attempts to send that went wrong.", [c.errors for c in channels]),
        (gauge, "alerts_pending", "Messages waiting in the outbox.", [c.pending for c in channels]),
        (
            gauge,
            "alerts_oldest_pending_seconds",
            "How long the oldest message in the outbox has waited.",
            [now - (c.oldest_pending_at or now) for c in channels],
        ),
    ):
        yield build(name, meaning, ["channel"], zip([(c.channel,) for c in channels], values, strict=True))


def spool_metrics(settings: Settings) -> Iterator[Metric]:
    """Read from the spool's own files, so that the backlog shows while the monitor is down."""
    folder = settings.data_dir / "spool"
    stored = spool_folder.read_note(folder).cursors or {}
    backlog, now = 0, time.time()
    oldest: dict[str, float] = {}  # by writer
    for name, stat in spool_folder.list_segments(folder).items():
        offset, writer = stored.get(name, 0), spool_folder.writer_of(name)
        backlog += max(stat.st_size - offset, 0)
        if stat.st_size > offset and writer not in oldest:
            with suppress(FileNotFoundError, StopIteration):  # just stored, or no whole record yet
                frames = read_frames(folder / name, offset, stat.st_size, sealed=False)
                oldest[writer] = next(frame.time for frame in frames if frame.record)
    yield single("spool_backlog_bytes", "Bytes in the spool that are not stored yet.", backlog)
    yield single(
        "spool_lag_seconds", "The age of the oldest record among them.", now - min([now, *oldest.values()])
    )
    yield single("spool_limit_bytes", "The size at which the spool drops records.", settings.spool.max_bytes)


def host_metrics(settings: Settings) -> Iterator[Metric]:
    yield gauge("build_info", "The version of ToolPulse.", ["version"], [((version("toolpulse"),), 1)])
    yield single(
        "disk_free_bytes", "Free space for the data folder.", shutil.disk_usage(settings.data_dir).free
    )
    yield single(
        "bypassed", "1 while the bypass is on, and nothing is recorded.", is_bypassed(settings.data_dir)
    )
    if expiry := ca_expires_at(settings):
        yield single("ca_expiry_timestamp_seconds", "When the proxy's CA expires.", expiry.timestamp())


def _metric_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower())
