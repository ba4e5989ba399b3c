"""Writes stored calls to a file."""

from pathlib import Path
from typing import Final

import duckdb

from toolpulse.errors import ToolPulseError
from toolpulse.store.parquet.tables import CALLS, TEXT
from toolpulse.store.queries.adhoc import iso_time
from toolpulse.store.queries.reader import Reader
from toolpulse.store.views.database import literal

COPY_OPTIONS: Final = {
    "parquet": "FORMAT parquet, COMPRESSION zstd",
    "csv": "FORMAT csv, HEADER",
    "jsonl": "FORMAT json",
}
FORMULA_START: Final = r"^([=+\-@\t\r])"


def export_calls(
    reader: Reader,
    target: Path,
    form: str,
    *,
    gzip: bool = False,
    since: float | None = None,
    until: float | None = None,
    tool: str | None = None,
    environment: str | None = None,
) -> int:
    """Writes the matching rows of `calls` in time order, and says how many there were."""
    filters = {
        "calls.time >= to_timestamp({})": since,
        "calls.time < to_timestamp({})": until,
        "calls.tool = {}": tool and literal(tool),
        "calls.environment = {}": environment and literal(environment),
    }
    condition = " AND ".join(test.format(value) for test, value in filters.items() if value is not None)
    options = COPY_OPTIONS[form] + (", COMPRESSION gzip" if gzip else "")
    statement = (
        f"COPY (SELECT {_columns(form)} FROM calls WHERE {condition or 'true'} "
        f"ORDER BY calls.time, calls.id) TO {literal(target)} ({options}, USE_TMP_FILE false)"
    )
    try:
        return int(reader.rows(statement)[0][0])
    except duckdb.Error as error:
        raise ToolPulseError(f"The export failed: {error}") from None


def _columns(form: str) -> str:
    if form == "parquet":
        return "*"
    rewritten = {"time": iso_time("time")}
    if form == "csv":
        # A spreadsheet would run a tool's error message that looks like a formula.
        texts = (column.name for column in CALLS.schema if column.type == TEXT)
        rewritten |= {name: f"regexp_replace(\"{name}\", '{FORMULA_START}', '''\\1')" for name in texts}
    return "* REPLACE (" + ", ".join(f'{value} AS "{name}"' for name, value in rewritten.items()) + ")"
