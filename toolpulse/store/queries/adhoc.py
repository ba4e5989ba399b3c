"""Runs a user's own SQL, and gives every value as plain JSON."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import TYPE_CHECKING, Any, Final

import duckdb
import pyarrow as pa

from toolpulse.errors import ToolPulseError
from toolpulse.store.queries.reader import Reader
from toolpulse.store.views.database import definitions, literal

if TYPE_CHECKING:  # DuckDB 1.4.0 lacks this module
    from duckdb.sqltypes import DuckDBPyType

QUERY_OPENINGS: Final = (b"SELECT", b"FROM", b"WITH", b"PIVOT")
ZONED_TIME: Final = "timestamp with time zone"


@dataclass(frozen=True)
class Answer:
    columns: list[str]  # made unique
    rows: Iterator[list[Any]]  # to be read while the reader is open


def ask(reader: Reader, query: str) -> Answer:
    try:
        return reader.run(lambda duck: _ask(duck, query))
    except duckdb.CatalogException as error:
        raise ToolPulseError(
            f"{error}\nThe views are {', '.join(sorted(definitions(reader.layout)))}."
        ) from None
    except duckdb.Error as error:
        raise ToolPulseError(str(error)) from None


def iso_time(expression: str) -> str:
    """SQL for a time as ISO 8601 text. Readers work in UTC."""
    formatted = f"strftime({expression}::TIMESTAMP, '%Y-%m-%dT%H:%M:%S.%f+00:00')"
    return f"CASE WHEN isfinite({expression}) THEN {formatted} ELSE {expression}::VARCHAR END"


def _ask(duck: duckdb.DuckDBPyConnection, query: str) -> Answer:
    relation = duck.sql(_reading_statement(duck, query))
    values = (f"to_json({_plain(f'#{i}', kind)})::VARCHAR" for i, kind in enumerate(relation.types, start=1))
    encoded = relation.project(", ".join(f"{value} AS c{i}" for i, value in enumerate(values)))
    batches = iter(pa.RecordBatchReader.from_stream(encoded))
    first = list(
        islice(_translated(batches), 1)
    )  # here, so that most failures come while a retry is possible
    return Answer(_unique(relation.columns), _rows(chain(first, _translated(batches))))


def _reading_statement(duck: duckdb.DuckDBPyConnection, query: str) -> str:
    """The query without its semicolon, if it is a single statement that only reads."""
    # Where DuckDB splits a PIVOT into several statements, only the last has a text.
    statements = [s for s in duck.extract_statements(query) if s.query or s.type.name == "SELECT"]
    if len(statements) != 1:
        raise ToolPulseError(f"Give one query, not {len(statements)}.")
    text = (statements[0].query or query).encode()
    starts = [start for start, kind in duckdb.tokenize(text.decode()) if kind.name != "comment"]
    # EXPLAIN ANALYZE runs what it explains, so the word after it decides.
    rests = (text[start:].upper() for start in starts)
    opening = next((rest for rest in rests if not rest.startswith((b"EXPLAIN", b"ANALYZE"))), b"")
    if statements[0].type.name != "SELECT" and not (
        statements[0].type.name in ("EXPLAIN", "MULTI") and opening.startswith(QUERY_OPENINGS)
    ):
        raise ToolPulseError(
            "This command only reads. To write calls to a file use `toolpulse export`, and to remove data "
            "use `toolpulse purge`."
        )
    return text[: next((start for start in starts if text.startswith(b";", start)), None)].decode() + "\n"


def _plain(expression: str, kind: "DuckDBPyType", depth: int = 0) -> str:
    """Rewrites the times within a value, since DuckDB's JSON would not give them in ISO 8601."""
    if kind.id == ZONED_TIME:
        return iso_time(expression)
    if ZONED_TIME.upper() not in str(kind):
        return expression
    children: list[tuple[str, Any]] = kind.children if kind.id in ("list", "array", "struct") else []
    if kind.id == "struct" and all(name for name, _ in children):
        pairs = (
            f"{literal(name)}: {_plain(f'struct_extract({expression}, {literal(name)})', child, depth)}"
            for name, child in children
        )
        return f"CASE WHEN {expression} IS NOT NULL THEN {{{', '.join(pairs)}}} END"
    if kind.id in ("list", "array"):
        item = f"item{depth}"
        return f"[{_plain(item, children[0][1], depth + 1)} FOR {item} IN {expression}]"
    return expression


def _translated(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Arrow's stream keeps only the text of DuckDB's errors."""
    try:
        while (batch := next(batches, None)) is not None:
            yield batch
    except (OSError, pa.ArrowException) as error:
        raise duckdb.OperationalError(str(error)) from None


def _rows(batches: Iterator[pa.RecordBatch]) -> Iterator[list[Any]]:
    try:
        for batch in batches:
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                yield [None if value is None else _DECODER.decode(value) for value in row]
    except duckdb.Error as error:
        raise ToolPulseError(str(error)) from None


def _number(text: str) -> float | None:
    """JSON has neither NaN nor infinity."""
    return number if math.isfinite(number := float(text)) else None


_DECODER: Final = json.JSONDecoder(parse_float=_number, parse_constant=lambda _: None)


def _unique(columns: list[str]) -> list[str]:
    names: list[str] = []
    for column in columns:
        candidates = chain([column], (f"{column}_{number}" for number in count(1)))
        names.append(next(name for name in candidates if name not in names))
    return names
