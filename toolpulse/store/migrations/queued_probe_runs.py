"""Format 1 queued probe runs in SQLite for the monitor to copy to Parquet. Now they come by the spool."""

import json
import sqlite3

from toolpulse.store.layout import OWNER_ONLY_FOLDER, Layout


def store_queued_probe_runs(db: sqlite3.Connection, layout: Layout) -> None:
    if queued := db.execute("SELECT body FROM probe_runs WHERE NOT copied").fetchall():
        _stage(db, layout, [body for (body,) in queued])
    db.execute("DROP INDEX probe_runs_to_copy")
    db.execute("ALTER TABLE probe_runs DROP COLUMN copied")


def _stage(db: sqlite3.Connection, layout: Layout, bodies: list[str]) -> None:
    """The next holder of the files lock moves the files into place, or after a failure discards them."""
    import pyarrow as pa

    from toolpulse.store.parquet import catalog
    from toolpulse.store.parquet.files import Files
    from toolpulse.store.parquet.tables import MICROSECONDS, PROBE_RUNS

    rows = []
    for run in map(json.loads, bodies):
        checks = json.dumps(run["checks"], ensure_ascii=False, separators=(",", ":"))
        rows.append(run | {"tool": run["probe"], "time": round(run["time"] * MICROSECONDS), "checks": checks})
    layout.staging.mkdir(mode=OWNER_ONLY_FOLDER, exist_ok=True)
    catalog.record(db, Files(db, layout).stage(PROBE_RUNS, pa.Table.from_pylist(rows, PROBE_RUNS.schema)))
