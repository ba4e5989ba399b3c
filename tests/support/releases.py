"""Samples of stored data, one folder for each format. A sample is never changed once it is released.

`python -m tests.support.releases tests/releases/format-N` makes one with today's code.
"""

import gzip
import hashlib
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.support.demo import rows
from tests.support.faults import CALLS_TO_PAGE, answered, learn, settings_of
from tests.support.service import toolpulse
from tests.support.shipping import spool
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor

HEALTHY, BROKEN, MUTED = "healthy", "broken", "muted"
SPOOLED_CALLS = 3
QUEUED_RUN = "queued"


def fingerprint(data_dir, view, columns, rows=rows):
    listed = ", ".join(f'"{column}"' for column in columns)
    texts = sorted(
        map(repr, rows(data_dir, f"SELECT COLUMNS(*)::VARCHAR FROM (SELECT {listed} FROM {view})"))
    )
    return {"rows": len(texts), "sha256": hashlib.sha256("\n".join(texts).encode()).hexdigest()}


def views(data_dir, rows=rows):
    found = {}
    for (view,) in rows(data_dir, "SELECT view_name FROM duckdb_views() WHERE NOT internal ORDER BY 1"):
        columns = [name for name, *_ in rows(data_dir, f"DESCRIBE {view}")]
        found[view] = {"columns": columns, "held": fingerprint(data_dir, view, columns, rows)}
    return found


def queue_probe_run(db, at):
    """As format 1 left one for the monitor."""
    run = {"id": QUEUED_RUN, "time": at, "probe": "probe:a/b", "environment": "default", "outcome": "passed"}
    run |= {
        "attempts": ["passed"],
        "checks": [{"check": "contains", "verdict": "passed", "expected": "é", "got": "é"}],
    }
    db.execute(
        "INSERT INTO probe_runs VALUES (:id, :probe, :environment, :time, 0, :body)",
        run | {"body": json.dumps(run)},
    )


def command(data_dir, *arguments):
    done = toolpulse(*arguments, "--data-dir", data_dir)
    assert done.returncode == 0, done.stderr
    return done.stdout


def make(sample, data_dir):
    """Three learned tools: one is muted, and one has a page that is still queued. Some calls are unread."""
    learn(data_dir, [HEALTHY, BROKEN, MUTED])
    command(data_dir, "baseline", "export", HEALTHY, "--output", sample / "baselines")
    command(data_dir, "mute", MUTED, "--for", "1d", "--reason", "vendor migration")
    spool(data_dir, [answered(BROKEN, broken=True) for _ in range(CALLS_TO_PAGE)])
    with (
        PagerDutyStandIn() as pagerduty,
        open_monitor(settings_of(data_dir, pagerduty), sends=True) as monitor,
    ):
        Live(monitor).step()
        monitor.commit()
    backup = data_dir.parent / "backup.tar"
    command(data_dir, "backup", backup)
    (sample / "backup.tar.gz").write_bytes(gzip.compress(backup.read_bytes(), mtime=0))
    (sample / "held.json").write_text(json.dumps({"time": time.time(), "views": views(data_dir)}) + "\n")
    spool(data_dir.parent / "unread", [answered(HEALTHY) for _ in range(SPOOLED_CALLS)])
    shutil.copytree(data_dir.parent / "unread/spool", sample / "spool")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with tempfile.TemporaryDirectory() as folder:
        make(Path(sys.argv[1]).resolve(), Path(folder) / "data")
