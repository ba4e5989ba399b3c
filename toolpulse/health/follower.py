"""Follows the configured folders and workspaces: scores them, and sends calls and conditions to the spool."""

import copy
import logging
import sqlite3
import threading
import time
from contextlib import closing
from typing import Final

import msgspec

from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.config import Settings
from toolpulse.decode.digests import digest
from toolpulse.decode.transcripts.calls import record_of
from toolpulse.decode.transcripts.events import Answered
from toolpulse.decode.transcripts.reader import Reader
from toolpulse.errors import ToolPulseError
from toolpulse.health import saved
from toolpulse.health.reading import workspaces
from toolpulse.health.reading.scanner import Scanner
from toolpulse.health.reading.tables import HealthTables
from toolpulse.health.scoring import conditions
from toolpulse.health.scoring.report import Report
from toolpulse.health.scoring.scores import make_report
from toolpulse.redact import valid_text
from toolpulse.spool.folder import list_segments
from toolpulse.spool.records import Record
from toolpulse.spool.writer import MAX_QUEUED_BYTES, SpoolWriter
from toolpulse.store.sqlite.health import ALARMS, CHECKED_AT, FOLLOWED_SINCE, REPORT
from toolpulse.store.state import connect, transaction

WORKSPACES_EVERY: Final = MINUTE
EXPIRY_EVERY: Final = HOUR
HEARTBEAT_EVERY: Final = 10.0
FLUSH_SECONDS: Final = 30.0
RETRY_SECONDS: Final = 30.0
# Older history stays out. With a day of it a tool has a baseline, and a break that is long past would page.
LOOK_BACK: Final = 12 * HOUR
SPOOL_SHARE: Final = 0.25  # transcripts can wait, and live traffic can't

log = logging.getLogger(__name__)


def serve(settings: Settings, stop: threading.Event) -> None:
    """Follows until `stop`. A fault is logged, and it starts again from what was last stored."""
    while not stop.is_set():
        try:
            with closing(connect(settings.data_dir)) as db, closing(Follower(settings, db, stop)) as follower:
                follower.step()
                while not stop.wait(settings.health.refresh_seconds):
                    follower.step()
        except (ToolPulseError, sqlite3.Error, OSError) as error:
            log.error("Transcripts are not being followed: %s", error)
            stop.wait(RETRY_SECONDS)


class Follower:
    def __init__(self, settings: Settings, db: sqlite3.Connection, stop: threading.Event | None = None):
        self._settings, self._db, self._stop = settings, db, stop or threading.Event()
        known = saved.get(db, FOLLOWED_SINCE, dict[str, float]) or {}
        folders = (valid_text(str(folder)) for folder in settings.health.folders)
        now = time.time()
        self._since = {folder: known.get(folder, now) for folder in folders}
        saved.put(db, FOLLOWED_SINCE, self._since)
        self._tables = HealthTables(db)
        self._scanner = Scanner(settings, self._tables, self, self._stop.is_set)
        self._report = saved.get(db, REPORT, Report)
        self._alarms = saved.get(db, ALARMS, conditions.Alarms) or {}
        self._due: dict[str, float] = {}
        self._unflushed_bytes = 0
        self._spool = SpoolWriter(settings.data_dir / "spool")

    def step(self) -> None:
        settings, now = self._settings.health, time.time()
        changed = self._scanner.refresh(settings.folders)
        if self._stop.is_set():
            return
        changed |= not saved.has(self._db, REPORT)  # a purge removes it
        if self._is_due("expiry", EXPIRY_EVERY):
            self._tables.expire(map(str, settings.folders), now - self._settings.store.retention_days * DAY)
            changed = True
        looks = self._is_due("workspaces", WORKSPACES_EVERY)
        if changed or (looks and settings.workspaces):
            self._publish(changed, looks, now)
        if self._is_due("heartbeat", HEARTBEAT_EVERY):
            saved.put(self._db, CHECKED_AT, time.time())

    def send(self, answered: Answered, reader: Reader, path: str) -> None:
        if answered.time >= self._followed_since(path) - LOOK_BACK and (
            record := record_of(answered, reader, self._settings.decode.max_body_bytes)
        ):
            self._append(record)

    def flush(self) -> None:
        if self._unflushed_bytes and not self._spool.flush(FLUSH_SECONDS):
            raise ToolPulseError("the spool can't be written")
        self._unflushed_bytes = 0

    def close(self) -> None:
        self._spool.close()

    def _publish(self, changed: bool, looks: bool, now: float) -> None:
        settings, before, holding = self._settings.health, self._report, self._alarms
        report = make_report(self._tables, settings) if changed or not before else copy.copy(before)
        report.workspaces = earlier = before.workspaces if before else []
        backups = {subject: each for subject, each in holding.items() if each.kind == conditions.STALE_BACKUP}
        if looks:
            by_path = {workspace.path: workspace for workspace in earlier}
            report.workspaces = [
                workspaces.inspect(folder, settings.stale_backup_hours, now, by_path.get(str(folder)))
                for folder in settings.workspaces
            ]
            backups = conditions.backup_alarms(report.workspaces, earlier, holding)
        raised = conditions.agent_alarms(report, holding, now) | backups
        for condition in conditions.news(holding, raised, time.time()):
            meta = msgspec.to_builtins(condition) | {"environment": self._settings.environment}
            self._append(Record("condition", meta | {"id": digest(meta)}))
        self.flush()
        with transaction(self._db):
            saved.put(self._db, REPORT, report)
            saved.put(self._db, ALARMS, raised)
            saved.put(self._db, CHECKED_AT, time.time())
        self._report, self._alarms = report, raised

    def _followed_since(self, path: str) -> float:
        inside = f"{valid_text(path)}/"
        times = (
            since for folder, since in self._since.items() if inside.startswith(f"{folder.rstrip('/')}/")
        )
        return min(times, default=time.time())

    def _append(self, record: Record) -> None:
        if not self._unflushed_bytes:
            self._wait_for_room()
        self._spool.append(record)
        self._unflushed_bytes += 1 + len(record.request) + len(record.response)
        if self._unflushed_bytes > min(MAX_QUEUED_BYTES, self._settings.spool.max_bytes) * SPOOL_SHARE:
            self.flush()

    def _wait_for_room(self) -> None:
        folder, most = self._settings.data_dir / "spool", self._settings.spool.max_bytes * SPOOL_SHARE
        while sum(each.st_size for each in list_segments(folder).values()) > most:
            if self._stop.wait(self._settings.health.refresh_seconds):
                return

    def _is_due(self, chore: str, every: float) -> bool:
        if time.monotonic() < self._due.get(chore, 0):
            return False
        self._due[chore] = time.monotonic() + every
        return True
