"""Removes a tool or a time range for good, whether or not a monitor is running."""

import math
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from toolpulse.errors import ToolPulseError
from toolpulse.findings import Finding, Incident
from toolpulse.incidents.story import described
from toolpulse.store import state
from toolpulse.store.layout import Layout
from toolpulse.store.parquet import catalog
from toolpulse.store.parquet.catalog import DataFile
from toolpulse.store.parquet.files import Files
from toolpulse.store.parquet.tables import MICROSECONDS, TABLES, Table
from toolpulse.store.sqlite import actions, aliases, health, incidents, probes, tools

ACTION: Final = "purge"
READER_GRACE_SECONDS: Final = 0.2  # lets a query that is listing the folder finish doing so


@dataclass(frozen=True)
class Selection:
    """What to remove: rows of these tools (of any, if there are none) that touch this time range."""

    names: tuple[str, ...] = ()
    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def of(cls, action: actions.Action) -> "Selection":
        """What a logged purge covered. It never reaches past the time when it was made."""
        since, until = action.detail.get("since"), action.detail.get("until")
        return cls(
            tuple(action.detail.get("names") or filter(None, [action.tool])),
            -math.inf if since is None else since,
            action.time if until is None else min(until, action.time),
        )

    def keep(self, table: Table, frame: pa.Table) -> pa.Table:
        """The rows of a frame that stay."""
        if self.names and not table.has_tool:
            return frame
        start = pc.divide(frame[table.time].cast(pa.int64()).cast(pa.float64(), safe=False), MICROSECONDS)
        reaches = pc.greater if table.span else pc.greater_equal
        doomed = pc.and_(reaches(start, self.since - table.span), pc.less(start, self.until))
        if self.names:
            doomed = pc.and_(doomed, pc.is_in(frame["tool"], pa.array(self.names)))
        return frame.filter(pc.invert(doomed))

    def covers(self, incident: Incident) -> bool:
        """Whether any of the incident goes."""
        if incident.findings:
            return any(map(self.covers_finding, incident.findings))
        return self._touches(incident.tool, incident.onset, incident.resolved_at)

    def covers_finding(self, finding: Finding) -> bool:
        return self._touches(finding.tool, finding.onset, finding.ended_at)

    def _touches(self, tool: str, onset: float, end: float | None) -> bool:
        return (
            (not self.names or tool in self.names) and onset < self.until and (end or math.inf) >= self.since
        )


def is_whole(action: actions.Action) -> bool:
    """Whether a logged purge took its tools altogether, and not a time range of them."""
    return action.detail.get("since") is None and action.detail.get("until") is None


def purge(
    data_dir: Path,
    *,
    actor: str,
    tool: str | None = None,
    since: float | None = None,
    until: float | None = None,
    reason: str = "",
    dry_run: bool = False,
) -> dict[str, int]:
    """Returns how many stored rows of each table, and how many incidents, it removed (or would)."""
    with closing(state.connect(data_dir)) as db:
        files = Files(db, Layout(data_dir))
        names = () if tool is None else tuple(aliases.names_of(db, tool))
        selection = Selection(names)
        selection = selection if since is None else replace(selection, since=since)
        selection = selection if until is None else replace(selection, until=until)
        removed = Counter(dict.fromkeys([*TABLES, "incidents"], 0))
        removed["incidents"] = sum(map(selection.covers, incidents.load_all(db)))
        if dry_run or files.layout.is_view:  # in a fleet, the partitions' holders follow the log
            _purge_files(files, selection, removed, dry_run=True)
        if dry_run:
            return dict(removed)
        with files.locked():
            # Logged first: from here on the writer leaves these rows out of what it commits.
            current = names[0] if names else None
            detail = {"tool": current, "since": since, "until": until, "names": names}
            action = actions.append(db, ACTION, actor=actor, tool=current, reason=reason, detail=detail)
            purge_state(db, action)
            files.bring_views_up_to_date()
        if not files.layout.is_view:
            remove_rows(files, selection, removed)
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise ToolPulseError(
                f"The data is purged, but a reader of {files.layout.state} kept its log from being wiped. "
                "Close that reader and purge again."
            )
        return dict(removed)


def remove_rows(files: Files, selection: Selection, removed: Counter[str]) -> None:
    _purge_files(files, selection, removed, dry_run=False)
    time.sleep(READER_GRACE_SECONDS)
    with files.locked():
        files.sweep(time.time())
        # Neither can be filtered, and both may hold what was purged.
        for folder in (files.layout.damaged, files.layout.snapshots):
            if folder.exists():
                shutil.rmtree(folder)


def purge_state(db: sqlite3.Connection, action: actions.Action) -> None:
    selection = Selection.of(action)
    with state.transaction(db):
        probes.purge_runs(db, selection.names, selection.since, selection.until)
        health.purge_errors(db, selection.names, selection.since, selection.until)
        for incident in filter(selection.covers, incidents.load_all(db)):
            if rest := [finding for finding in incident.findings if not selection.covers_finding(finding)]:
                incidents.save(db, described(msgspec.structs.replace(incident, findings=rest)))
            else:
                incidents.delete(db, incident.id)
        if is_whole(action):
            aliases.forget(db, selection.names)
            for name in selection.names:
                tools.delete(db, name)


def _purge_files(files: Files, selection: Selection, removed: Counter[str], *, dry_run: bool) -> None:
    """Takes the lock for one file at a time, so that a running monitor is never held up for long."""
    began = time.time()
    clean: set[str] = set()
    while True:
        with files.locked():
            # The list is read afresh, since compaction may have moved rows into a new file meanwhile.
            waiting = [
                file
                for table in TABLES
                for file in catalog.overlapping(files.db, table, selection.since, selection.until)
                if file.path not in clean
            ]
            if not waiting:
                return
            # What arrives meanwhile is done in one go, or a busy monitor could keep this running for ever.
            older = [file for file in waiting if file.stored_at < began]
            for file in older[:1] or waiting:
                written = _purge_file(files, file, selection, removed, dry_run)
                clean.update(done.path for done in (file, *written))
            if not older:
                return


def _purge_file(
    files: Files, file: DataFile, selection: Selection, removed: Counter[str], dry_run: bool
) -> list[DataFile]:
    table = TABLES[file.table]
    # Two columns tell whether the file needs rewriting at all.
    keys = files.read(file, [table.time, "tool"] if table.has_tool else [table.time])
    doomed = 0 if keys is None else keys.num_rows - selection.keep(table, keys).num_rows
    removed[table.name] += doomed
    if dry_run or (keys is not None and not doomed):
        return []
    if (frame := files.read(file)) is None:
        files.set_aside(file)
        return []
    return files.replace([file], selection.keep(table, table.conform(frame)))
