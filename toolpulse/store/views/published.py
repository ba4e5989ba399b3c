"""Copies SQLite state into small files for the views, since DuckDB needs an extension to read SQLite.

They are JSON Lines because they are replaced under running queries. DuckDB opens a Parquet file once for its
footer and again for its rows, and so could mix two versions of it.
"""

import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import msgspec

from toolpulse.store.layout import OWNER_ONLY_FOLDER, Layout, sync
from toolpulse.store.parquet import catalog
from toolpulse.store.sqlite import actions, aliases, incidents, tools
from toolpulse.store.views import changes

Row = dict[str, Any]

TEXT: Final = "VARCHAR"
TEXTS: Final = "VARCHAR[]"
COUNT: Final = "BIGINT"
NUMBER: Final = "DOUBLE"
TIME: Final = "TIMESTAMPTZ"  # written as epoch seconds


@dataclass(frozen=True)
class Publication:
    name: str
    sources: frozenset[str]  # the state tables whose changes outdate it
    columns: dict[str, str]  # with their DuckDB types
    rows: Callable[[sqlite3.Connection], Iterable[Row]]

    def path(self, layout: Layout) -> Path:
        return layout.published / f"{self.name}.jsonl"

    def content(self, db: sqlite3.Connection) -> bytes:
        rows = [{name: row[name] for name in self.columns} for row in self.rows(db)]
        return msgspec.json.Encoder().encode_lines(rows)


def publish(db: sqlite3.Connection, layout: Layout, *, everything: bool = False) -> None:
    """Rewrites what has changed. The caller holds the files lock."""
    changed = changes.pending(db)
    for publication in (*STATE_VIEWS, MANIFEST):
        if everything or not publication.sources.isdisjoint(changed):
            write_whole(layout, publication.content(db), publication.path(layout))
    changes.clear(db, changed)


def write_whole(layout: Layout, content: bytes, target: Path) -> None:
    """Readers get the old file or the new one, never a part."""
    for folder in (layout.staging, target.parent):
        folder.mkdir(mode=OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
    staged = layout.staging / target.name
    staged.write_bytes(content)
    sync(staged)
    staged.replace(target)


def _incidents(db: sqlite3.Connection) -> Iterable[Row]:
    names = aliases.load_tools(db)
    for incident in incidents.load_all(db):
        yield msgspec.structs.asdict(incident) | {"tool": names.get(incident.tool, incident.tool)}


def _findings(db: sqlite3.Connection) -> Iterable[Row]:
    paths, names = aliases.load_fields(db), aliases.load_tools(db)
    for incident in _incidents(db):
        for finding in incident["findings"]:
            tool = names.get(finding.tool, finding.tool)
            renamed = paths.get(aliases.Scope(tool, finding.environment, finding.side), {})
            yield msgspec.structs.asdict(finding) | {
                "incident_id": incident["id"],
                "tool": tool,
                "field": renamed.get(finding.field, finding.field),
            }


def _tools(db: sqlite3.Connection) -> Iterable[Row]:
    return map(msgspec.structs.asdict, tools.load_all(db))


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


def _of(kind: str, names: str) -> dict[str, str]:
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
        | {"agents": TEXTS, "sql": TEXT, "shadow": "BOOLEAN"},
        _incidents,
    ),
    Publication(
        "findings",
        frozenset({"incidents", "aliases"}),
        _of(TEXT, "id incident_id tool environment host kind side field severity")
        | _of(TIME, "onset detected_at ended_at")
        | _of(TEXT, "ending summary before after")
        | _of(NUMBER, "share baseline_share")
        | {"calls": COUNT, "agents": TEXTS, "traces": TEXTS, "evidence": "JSON", "muted": "BOOLEAN"}
        | {"last_bad_at": TIME, "clean_calls": COUNT, "exemption": TEXT, "signs": TEXTS},
        _findings,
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
        | {"reach": "STRUCT(change VARCHAR, seconds DOUBLE)[]"},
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
        | {"expires_at": TIME, "detail": "JSON"},
        _actions,
    ),
)
