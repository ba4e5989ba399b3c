"""`toolpulse.duckdb`: a disposable file of views over the Parquet files, which no writer keeps open."""

import glob
import hashlib
import io
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Final

import pyarrow.parquet as pq

from toolpulse.store.layout import Layout, sync
from toolpulse.store.parquet.catalog import DataFile
from toolpulse.store.parquet.tables import TABLES, Table
from toolpulse.store.views.published import (
    MANIFEST,
    NUMBER,
    STATE_VIEWS,
    TIME,
    Publication,
    publish,
    write_whole,
)

OLDEST_SHELL: Final = "v1.0.0"

# What a view makes of its table's stored rows. A table without an entry is shown as it is.
SHAPES: Final = {
    "calls": "SELECT *, error IS NOT NULL OR coalesce(status >= 400, false) AS failed FROM stored",
    "windows": """
        SELECT window_start, tool, environment, max(profile_version) AS profile_version,
            sum(calls)::BIGINT AS calls, sum(errors)::BIGINT AS errors, sum(empties)::BIGINT AS empties,
            sum(retries)::BIGINT AS retries, sum(skipped)::BIGINT AS skipped,
            sum(duration_ms_sum) AS duration_ms_sum,
            arg_max(request_schema, schema_calls) AS request_schema,
            arg_max(response_schema, schema_calls) AS response_schema,
            max(schema_calls) AS schema_calls,
            CASE WHEN count(timed) = count(*) THEN sum(timed)::BIGINT END AS timed
        FROM stored GROUP BY window_start, tool, environment""",
    "outcomes": """
        SELECT window_start, s.tool, s.environment, max(profile_version) AS profile_version, s.side,
            coalesce(a.new_name, s.field) AS field, aspect, outcome, sum(calls) AS calls
        FROM stored s LEFT JOIN (SELECT * FROM aliases WHERE kind = 'field') a
            ON a.tool = s.tool AND a.environment = s.environment AND a.side = s.side AND a.old_name = s.field
        GROUP BY ALL""",
}

# The columns of `fields` that map an aspect's outcomes to calls: column, aspect and type of key.
FIELD_MAPS: Final = (
    ("types", "type", "VARCHAR"),
    ("formats", "format", "VARCHAR"),
    ("enum_values", "value", "VARCHAR"),
    ("number_bins", "number", "DOUBLE"),
    ("length_bins", "length", "DOUBLE"),
    ("count_bins", "count", "DOUBLE"),
    ("latency_bins", "latency", "DOUBLE"),
)

# Calls may be tested a little out of order, so one that began just before the onset counts too.
# A retry is what an agent did about a break, and not the break.
AFFECTED_CALLS: Final = """
    SELECT f.incident_id, c.id, c.time, c.tool, c.environment, c.agent, c.session, c.release, c.trace_id,
        c.shield, c.shield_skipped, list_sort(list(f.id)) AS finding_ids
    FROM calls c JOIN findings f ON c.tool = f.tool AND c.environment = f.environment
        AND c.time >= to_timestamp(epoch(f.onset) - 60) AND c.time <= coalesce(f.ended_at, 'infinity')
    WHERE f.severity <> 'notice' AND f.kind <> 'retry_rate' AND c.signs <> ''
        AND list_has_any(string_split(c.signs, ' '), f.signs)
    GROUP BY ALL"""


class UnreadableError(OSError):
    """DuckDB could not read some file beneath the views."""


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def definitions(layout: Layout) -> dict[str, str]:
    """Each view's query. Later ones may use earlier ones."""
    return (
        {view.name: _state_view(layout, view) for view in STATE_VIEWS}
        | {table.name: _table_view(layout, table) for table in TABLES.values()}
        | {"fields": _fields_view(), "affected_calls": AFFECTED_CALLS}
    )


def narrowed(layout: Layout, table: Table, files: Iterable[DataFile], names: Sequence[str]) -> str:
    """The rows that these files hold of one tool, given all its names."""
    paths = [seed(layout, table), *(layout.tables / file.path for file in files)]
    return f"""SELECT * REPLACE ({literal(names[0])} AS tool) FROM read_parquet(
            [{", ".join(literal(glob.escape(str(path))) for path in paths)}], hive_partitioning = false) s
        WHERE s.tool IN ({", ".join(map(literal, names))})"""


def are_current(layout: Layout) -> bool:
    """False once the folder has moved, ToolPulse has changed, or a part has been deleted."""
    parts = [
        layout.views,
        _stamp(layout),
        *(publication.path(layout) for publication in (*STATE_VIEWS, MANIFEST)),
        *(seed(layout, table) for table in TABLES.values()),
    ]
    return all(part.exists() for part in parts) and _stamp(layout).read_bytes() == _fingerprint(layout)


def rebuild(db: sqlite3.Connection, layout: Layout) -> None:
    """Replaces the file by rename, so an open shell is no obstacle. The caller holds the files lock."""
    import duckdb

    publish(db, layout, everything=True)
    for table in TABLES.values():
        pq.write_table(table.schema.empty_table(), content := io.BytesIO())
        write_whole(layout, content.getvalue(), seed(layout, table))
    staged = layout.staging / layout.views.name
    try:
        with duckdb.connect() as builder:
            builder.execute(f"ATTACH {literal(staged)} AS built (STORAGE_VERSION '{OLDEST_SHELL}')")
            builder.execute("USE built")
            for name, query in definitions(layout).items():
                builder.execute(f"CREATE VIEW {name} AS {query}")
            builder.execute("CHECKPOINT built")
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
    except duckdb.Error as error:
        raise UnreadableError(str(error)) from error
    sync(staged)
    staged.replace(layout.views)
    _stamp(layout).write_bytes(_fingerprint(layout))


def seed(layout: Layout, table: Table) -> Path:
    """A file without rows, which gives the view every column before there is any data."""
    return layout.tables / table.name / "empty" / "columns.parquet"


def _stamp(layout: Layout) -> Path:
    return layout.published / "views.sha256"


def _fingerprint(layout: Layout) -> bytes:
    return hashlib.sha256(repr(definitions(layout)).encode()).hexdigest().encode()


def _state_view(layout: Layout, view: Publication) -> str:
    types = (f"'{name}': '{NUMBER if kind == TIME else kind}'" for name, kind in view.columns.items())
    columns = (
        f'to_timestamp("{name}") AS "{name}"' if kind == TIME else f'"{name}"'
        for name, kind in view.columns.items()
    )
    return f"""SELECT {", ".join(columns)} FROM read_json(
        {literal(glob.escape(str(view.path(layout))))},
        format = 'newline_delimited', hive_partitioning = false, columns = {{{", ".join(types)}}})"""


def _table_view(layout: Layout, table: Table) -> str:
    pattern = literal(glob.escape(str(layout.tables / table.name)) + "/*/*.parquet")
    scan = f"read_parquet({pattern}, union_by_name = true, filename = true, hive_partitioning = false) s"
    columns = [f's."{name}"' for name in table.schema.names]
    listed = f"SELECT {', '.join(columns)}, filename FROM {scan}"
    if table.has_tool:
        # Two branches, since a filter on a name worked out by an outer join could not skip any data.
        renamed = ", ".join("a.new_name" if column == 's."tool"' else column for column in columns)
        listed = f"""
            {listed} ANTI JOIN names a ON s.tool = a.old_name
            UNION ALL SELECT {renamed}, filename FROM {scan} JOIN names a ON s.tool = a.old_name"""
    # `now()` is when the query began, so the listing of the folder holds every file that counted by then.
    # That makes a compaction one step for a reader, however listing and manifest are interleaved with it.
    stored = f"""
        SELECT {", ".join(columns)} FROM ({listed}) s WHERE filename IN (
            SELECT {literal(f"{layout.tables}/")} || path FROM ({_state_view(layout, MANIFEST)})
            WHERE coalesce(shown_at <= now(), true) AND coalesce(now() < hidden_at, true))"""
    # DuckDB 1.4.0 and 1.4.1 lose a WITH clause that is stored on a UNION, so `names` stands at the top.
    return f"""
        WITH names AS MATERIALIZED (SELECT old_name, new_name FROM aliases WHERE kind = 'tool'),
        stored AS ({stored}) {SHAPES.get(table.name, "SELECT * FROM stored")}"""


def _fields_view() -> str:
    maps = ", ".join(
        f"map_from_entries(list_sort(list({{'key': TRY_CAST(outcome AS {key}), 'value': calls}}) "
        f"FILTER (aspect = '{aspect}' AND outcome IS NOT NULL))) AS {column}"
        for column, aspect, key in FIELD_MAPS
    )
    return f"""
        SELECT window_start, tool, environment, side, field,
            coalesce(max(calls) FILTER (outcome IS NULL AND aspect <> 'presence'), 0) AS calls,
            coalesce(sum(calls) FILTER (aspect = 'presence' AND outcome = 'absent'), 0) AS absent,
            coalesce(sum(calls) FILTER (aspect = 'type' AND outcome = 'null'), 0)
                / nullif(sum(calls) FILTER (aspect = 'type' AND outcome IS NULL), 0) AS null_share,
            {maps}
        FROM outcomes GROUP BY window_start, tool, environment, side, field"""
