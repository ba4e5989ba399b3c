"""The Parquet tables. A new one is an entry in `TABLES`, and gets a view, retention, purge and backup.

Columns may be added but never changed or removed, since old files are read beside new ones.
"""

from dataclasses import dataclass
from typing import Final

import pyarrow as pa

from toolpulse.calls import WINDOW

TIME: Final = pa.timestamp("us", tz="UTC")
TEXT: Final = pa.string()
MICROSECONDS: Final = 1_000_000


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema
    time: str = "time"  # the column that picks a row's day
    span: float = 0  # the seconds after that time which a row covers
    keys: tuple[str, ...] = ()  # rows that agree on these are merged; with none, every row stands alone
    sums: tuple[str, ...] = ()
    rank: str | None = None  # columns that are neither keys nor sums come from the row highest in this
    scattered: tuple[str, ...] = ()  # every row group has all sorts, so their ranges would skip none

    @property
    def has_tool(self) -> bool:
        return "tool" in self.schema.names

    def conform(self, frame: pa.Table, *, keep_dictionaries: bool = False) -> pa.Table:
        """The frame with this table's column order and types. Columns that it lacks are null."""
        if unknown := set(frame.column_names) - set(self.schema.names):
            raise ValueError(f"The table {self.name} has no column {', '.join(sorted(unknown))}")
        kept = {each.name: each for each in frame.schema if pa.types.is_dictionary(each.type)}
        schema = (
            pa.schema(kept.get(each.name, each) for each in self.schema) if keep_dictionaries else self.schema
        )
        columns = [
            frame[column.name].cast(column.type)
            if column.name in frame.column_names
            else pa.nulls(frame.num_rows, column.type)
            for column in schema
        ]
        return pa.Table.from_arrays(columns, schema=schema)

    def merge(self, frame: pa.Table) -> pa.Table:
        """Fewer rows that read the same through the views."""
        if not self.keys:
            return frame
        if self.rank:
            frame = frame.sort_by(self.rank)
        rules = {
            name: "sum" if name in self.sums else "last"
            for name in self.schema.names
            if name not in self.keys
        }
        merged = frame.group_by(list(self.keys), use_threads=False).aggregate(list(rules.items()))
        columns = [merged[f"{name}_{rules[name]}" if name in rules else name] for name in self.schema.names]
        return pa.Table.from_arrays(columns, schema=self.schema)


_WINDOW_KEY: Final = {"window_start": TIME, "tool": TEXT, "environment": TEXT, "profile_version": pa.int32()}
_WINDOW_COUNTS: Final = dict.fromkeys(("calls", "errors", "empties", "retries", "skipped"), pa.int64())
_OUTCOME_KEY: Final = _WINDOW_KEY | dict.fromkeys(("side", "field", "aspect", "outcome"), TEXT)

CALLS: Final = Table(
    "calls",
    pa.schema(
        {
            "id": TEXT,
            "source": TEXT,
            "time": TIME,
            "tool": TEXT,
            "environment": TEXT,
            "host": TEXT,
            "agent": TEXT,
            "session": TEXT,
            "release": TEXT,
            "trace_id": TEXT,
            "parent_id": TEXT,
            "probe": pa.bool_(),
            "method": TEXT,
            "url": TEXT,
            "status": pa.int32(),
            "error": TEXT,
            "duration_ms": pa.float64(),
            "shape_hash": TEXT,
            "empty": pa.bool_(),
            "retry": pa.bool_(),
            "results": pa.int32(),
            "skipped": TEXT,
            "shield": TEXT,
            "shield_skipped": TEXT,
            "signs": TEXT,
        }
    ),
)

WINDOWS: Final = Table(
    "windows",
    pa.schema(
        _WINDOW_KEY
        | _WINDOW_COUNTS
        | {
            "duration_ms_sum": pa.float64(),
            "request_schema": TEXT,
            "response_schema": TEXT,
            "schema_calls": pa.int64(),
            "timed": pa.int64(),
        }
    ),
    time="window_start",
    span=WINDOW,
    keys=tuple(_WINDOW_KEY),
    sums=(*_WINDOW_COUNTS, "duration_ms_sum", "timed"),
    rank="schema_calls",
)

OUTCOMES: Final = Table(
    "outcomes",
    pa.schema(_OUTCOME_KEY | {"calls": pa.float64()}),
    time="window_start",
    span=WINDOW,
    keys=tuple(_OUTCOME_KEY),
    sums=("calls",),
    scattered=("side", "field", "aspect", "outcome"),
)

EXAMPLES: Final = Table(
    "examples",
    pa.schema(
        {"time": TIME}
        | dict.fromkeys(("tool", "environment", "shape_hash", "call_id", "request", "response"), TEXT)
    ),
)

PROBE_RUNS: Final = Table(
    "probe_runs",
    pa.schema(
        {"id": TEXT, "time": TIME}
        | dict.fromkeys(("probe", "tool", "environment", "agent", "outcome", "summary"), TEXT)
        | {"attempts": pa.list_(TEXT), "duration_ms": pa.float64(), "trace_id": TEXT, "answer": TEXT}
        | {"tools": pa.list_(TEXT), "checks": TEXT, "incident_id": TEXT}
        | dict.fromkeys(("judge_input_tokens", "judge_output_tokens"), pa.int64())
    ),
)

TABLES: Final = {table.name: table for table in (CALLS, WINDOWS, OUTCOMES, EXAMPLES, PROBE_RUNS)}
