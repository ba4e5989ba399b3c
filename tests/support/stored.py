"""Builds rows for the store, and reads them back through the views."""

import json
from datetime import UTC, datetime

import pyarrow as pa

from toolpulse.config import Settings
from toolpulse.findings import Finding, Incident, ToolStatus
from toolpulse.store.parquet.tables import TABLES
from toolpulse.store.queries.reader import Reader
from toolpulse.store.store import Store

START = datetime(2026, 5, 20, tzinfo=UTC).timestamp()


def open_store(folder, **store_settings):
    return Store(Settings(data_dir=folder, store=store_settings))


def frame(table, rows):
    """Rows are dicts with times in epoch seconds. Columns that they leave out are null."""
    clock = TABLES[table].time
    rows = [row | {clock: round(row[clock] * 1e6)} for row in rows]
    return pa.Table.from_pylist(rows, schema=TABLES[table].schema)


def calls(count, tool="search", start=START, step=1.0, **columns):
    times = [start + i * step for i in range(count)]
    base = {"tool": tool, "environment": "default", "status": 200}
    return frame("calls", [base | {"id": f"{tool}-{at}", "time": at} | columns for at in times])


def window(at, tool="search", calls=10, schema=None, **columns):
    counts = {"calls": calls, "errors": 0, "empties": 0, "retries": 0, "skipped": 0, "schema_calls": calls}
    row = {"window_start": at, "tool": tool, "environment": "default", "profile_version": 1, **counts}
    return (
        row | {"duration_ms_sum": 100.0 * calls, "response_schema": schema and json.dumps(schema)} | columns
    )


def outcomes(at, field, aspect, counts, tool="search", side="response", environment="default"):
    """The rows of one aspect of one field, with the row of its total."""
    key = {"window_start": at, "tool": tool, "environment": environment, "profile_version": 1, "side": side}
    return [
        key | {"field": field, "aspect": aspect, "outcome": outcome, "calls": float(count)}
        for outcome, count in {**counts, None: sum(counts.values())}.items()
    ]


def incident(id="a1b2c3", tool="search", onset=START, **attributes):
    finding = Finding(
        id=f"{id}-1",
        tool=tool,
        kind="type",
        field="results[*].rank",
        severity="page",
        onset=onset,
        detected_at=onset + 13,
        summary="results[*].rank is now a string.",
        before="number",
        after="string",
        share=1.0,
        baseline_share=0.0,
        calls=12,
        agents=["researcher"],
        evidence={"score": 19.5},
        ended_at=attributes.get("resolved_at"),
    )
    usual = {
        "severity": "page",
        "opened_at": onset + 13,
        "paged_at": onset + 13,
        "title": "results[*].rank became a string",
        "findings": [finding],
    }
    return Incident(id=id, tool=tool, onset=onset, **usual | attributes)


def status(tool="search", **attributes):
    return ToolStatus(
        tool=tool, **{"state": "watching", "first_seen": START, "last_seen": START} | attributes
    )


def query(folder, sql):
    with Reader(folder) as reader:
        return reader.rows(sql)
