"""Reads one tool's outcomes at a fraction of the view's cost.

The view opens the files of every day kept, renames fields row by row, and sums each window's rows before a
query can sum them again.
"""

from typing import Any

import duckdb

from toolpulse.store.parquet import catalog
from toolpulse.store.parquet.tables import OUTCOMES
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, where
from toolpulse.store.sqlite import aliases
from toolpulse.store.views import database


def select(
    reader: Reader, subject: Subject, period: Period, columns: str, condition: str = "true", **values: object
) -> list[tuple[Any, ...]]:
    """Rows of side, field, aspect, outcome and `columns`, grouped by all that is no aggregate.

    A field has today's name, and comes once for each name that it was stored under.
    """

    def work(duck: duckdb.DuckDBPyConnection) -> list[tuple[Any, ...]]:
        files = catalog.overlapping(reader.db, OUTCOMES.name, period.since, period.until)
        stored = database.narrowed(reader.layout, OUTCOMES, files, aliases.names_of(reader.db, subject.tool))
        query = f"""SELECT side, field, aspect, outcome, {columns} FROM ({stored})
            WHERE {where(period)} AND ({condition}) GROUP BY ALL"""
        found = duck.execute(query, subject._asdict() | values).fetchnumpy()  # a list comes as one array
        return list(zip(*(column.tolist() for column in found.values()), strict=True))

    renamed = {
        (scope.side, old): new
        for scope, names in aliases.load_fields(reader.db).items()
        if scope[:2] == subject
        for old, new in names.items()
    }
    return [(side, renamed.get((side, field), field), *rest) for side, field, *rest in reader.run(work)]
