"""One reading of transcripts and workspaces, which leaves nothing behind."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.health.reading import workspaces
from toolpulse.health.reading.scanner import Scanner
from toolpulse.health.reading.tables import HealthTables, temporary_database
from toolpulse.health.scoring.report import Report
from toolpulse.health.scoring.scores import make_report


def report_once(settings: Settings, roots: Sequence[Path]) -> Report:
    health = settings.health
    try:
        with closing(temporary_database()) as db:
            tables = HealthTables(db)
            Scanner(settings, tables).refresh([root.absolute() for root in roots])
            report = make_report(tables, health)
    except sqlite3.OperationalError as error:
        raise ToolPulseError(f"Can't keep count: {error}. Set TMPDIR to a folder with room.") from error
    now = time.time()
    report.workspaces = [
        workspaces.inspect(path, health.stale_backup_hours, now) for path in health.workspaces
    ]
    return report
