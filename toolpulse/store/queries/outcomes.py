"""Reads one tool's outcomes at a fraction of the view's cost.

The view opens the files of every day kept, and sums each window's rows before a query can sum them again.
"""

from collections.abc import Mapping
from typing import Any

import duckdb

from toolpulse.store import aliases, catalog, views
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, where
from toolpulse.store.tables import OUTCOMES


def select(
    reader: Reader, subject: Subject, period: Period, query: str, values: Mapping[str, object] | None = None
) -> list[tuple[Any, ...]]:
    """Runs a query over `counts`, which is like `outcomes` but may hold a window's count in several rows."""

    def work(duck: duckdb.DuckDBPyConnection) -> list[tuple[Any, ...]]:
        files = catalog.overlapping(reader.db, OUTCOMES.name, period.since, period.until)
        stored = views.narrowed(reader.layout, OUTCOMES, files, aliases.names_of(reader.db, subject.tool))
        counts = f"""
            SELECT window_start, s.side, coalesce(a.new_name, field) AS field, aspect, outcome, calls
            FROM (FROM ({stored}) WHERE {where(period)}) s LEFT JOIN (
                FROM aliases WHERE kind = 'field' AND tool = $tool AND environment = $environment
            ) a ON a.side = s.side AND a.old_name = field"""
        asked = duck.execute(f"WITH counts AS ({counts}) {query}", {**subject._asdict(), **(values or {})})
        return asked.fetchall()

    return reader.run(work)
