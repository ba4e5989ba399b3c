"""Copies SQLite state into small Parquet files, since DuckDB cannot read SQLite without an extension."""

import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from toolpulse.store import actions, aliases, catalog, changes, incidents, tools
from toolpulse.store.layout import OWNER_ONLY_FOLDER, Layout, sync
from toolpulse.store.tables import MICROSECONDS, TEXT, TIME

Row = dict[str, Any]

TEXTS: Final = pa.list_(TEXT)
COUNT: Final = pa.int64()
NUMBER: Final = pa.float64()


@dataclass(frozen=True)
class Publication:
    name: str
    sources: frozenset[str]  # the state tables whose changes outdate it
    columns: dict[str, pa.DataType]
    rows: Callable[[sqlite3.Connection], Iterable[Row]]
    json_columns: tuple[str, ...] = ()

    def path(self, layout: Layout) -> Path:
        return layout.published / f"{self.name}.parquet"

    def frame(self, db: sqlite3.Connection) -> pa.Table:
        rows = list(self.rows(db))
        columns = {name: [row[name] for row in rows] for name in self.columns}
        for name, values in columns.items():
            if name in self.json_columns:
                columns[name] = [msgspec.json.encode(value).decode() for value in values]
            elif self.columns[name] == TIME:
                columns[name] = [None if value is None else round(value * MICROSECONDS) for value in values]
        return pa.table(columns, schema=pa.schema(self.columns))


def publish(db: sqlite3.Connection, layout: Layout, *, everything: bool = False) -> None:
    """Rewrites what has changed. The caller holds the files lock."""
    changed = changes.pending(db)
    for publication in (*STATE_VIEWS, MANIFEST):
        if everything or not publication.sources.isdisjoint(changed):
            write_whole(layout, publication.frame(db), publication.path(layout))
    changes.clear(db, changed)


def write_whole(layout: Layout, frame: pa.Table, target: Path) -> None:
    """Readers get the old file or the new one, never a part."""
    for folder in (layout.staging, target.parent):
        folder.mkdir(mode=OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
    staged = layout.staging / target.name
    pq.write_table(frame, staged, compression="zstd")
    sync(staged)
    staged.replace(target)


def _incidents(db: sqlite3.Connection) -> Iterable[Row]:
    names = aliases.load_tools(db)
    for incident in incidents.load_all(db):
        yield msgspec.structs.asdict(incident) | {"tool": names.get(incident.tool, incident.tool)}


def _findings(db: sqlite3.Connection) -> Iterable[Row]:
    paths = aliases.load_fields(db)
    for incident in _incidents(db):
        for finding in incident["findings"]:
            renamed = paths.get(aliases.Scope(incident["tool"], finding.environment, finding.side), {})
            yield msgspec.structs.asdict(finding) | {
                "incident_id": incident["id"],
                "tool": incident["tool"],
                "field": renamed.get(finding.field, finding.field),
            }


def _tools(db: sqlite3.Connection) -> Iterable[Row]:
    return map(msgspec.to_builtins, tools.load_all(db))


def _aliases(db: sqlite3.Connection) -> Iterable[Row]:
    for old, new in aliases.load_tools(db).items():
        scope = {"tool": new, "environment": None, "side": None}
        yield {"kind": "tool", **scope, "old_name": old, "new_name": new}
    for place, paths in aliases.load_fields(db).items():
        for old, new in paths.items():
            yield {"kind": "field", **place._asdict(), "old_name": old, "new_name": new}


def _actions(db: sqlite3.Connection) -> Iterable[Row]:
    return map(msgspec.structs.asdict, actions.since(db))


def _files(db: sqlite3.Connection) -> Iterable[Row]:
    return (file._asdict() for file in catalog.everything(db))


def _of(kind: pa.DataType, names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names.split(), kind)


MANIFEST: Final = Publication(
    "files", frozenset({"files"}), _of(TEXT, "path") | _of(TIME, "shown_at hidden_at"), _files
)

# Each of these is a view of the same name.
STATE_VIEWS: Final = (
    Publication(
        "incidents",
        frozenset({"incidents", "aliases"}),
        _of(TEXT, "id tool environment host severity")
        | _of(TIME, "onset opened_at paged_at resolved_at")
        | _of(TEXT, "resolution title story origin")
        | {"agents": TEXTS, "sql": TEXT, "shadow": pa.bool_()},
        _incidents,
    ),
    Publication(
        "findings",
        frozenset({"incidents", "aliases"}),
        _of(TEXT, "id incident_id tool environment host kind side field severity")
        | _of(TIME, "onset detected_at ended_at")
        | _of(TEXT, "ending summary before after")
        | _of(NUMBER, "share baseline_share")
        | {"calls": COUNT, "agents": TEXTS, "traces": TEXTS, "evidence": TEXT, "muted": pa.bool_()},
        _findings,
        json_columns=("evidence",),
    ),
    Publication(
        "tools",
        frozenset({"tools"}),
        _of(TEXT, "tool environment host state needs")
        | _of(TIME, "first_seen last_seen")
        | _of(COUNT, "calls errors empties retries")
        | _of(NUMBER, "duration_seconds calls_per_day")
        | _of(COUNT, "fields fields_dropped")
        | _of(NUMBER, "divergence drift_score")
        | {"reach": pa.list_(pa.struct({"change": TEXT, "seconds": NUMBER}))},
        _tools,
    ),
    Publication(
        "aliases", frozenset({"aliases"}), _of(TEXT, "kind tool environment side old_name new_name"), _aliases
    ),
    Publication(
        "actions",
        frozenset({"actions"}),
        {"id": COUNT, "time": TIME}
        | _of(TEXT, "actor action tool target reason")
        | {"expires_at": TIME, "detail": TEXT},
        _actions,
        json_columns=("detail",),
    ),
)
