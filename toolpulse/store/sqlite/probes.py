"""Probes' schedules and totals, which the prober keeps, and their latest runs, which the monitor adds."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final

import msgspec

from toolpulse.probe_runs import ProbeRun
from toolpulse.store.state import transaction

if TYPE_CHECKING:
    import pyarrow as pa

RUNS_KEPT: Final = 100  # of each probe, besides those that an incident set off; Parquet has them all
# A probe stands where a tool would in incidents, mutes, routes and `[tools]`, under this prefix.
PREFIX: Final = "probe:"

_CAUSE: Final = "json_extract(body, '$.incident_id')"


class Failure(msgspec.Struct):
    """How a probe fails, as of the first run that failed so."""

    checks: list[str]
    faults: dict[str, float | None]  # with the answer's number, for a check of one
    way: int = 1  # counts the ways in which these same checks have failed since the last pass


class ProbeState(msgspec.Struct, kw_only=True):
    probe: str
    environment: str
    file: str = ""
    question: str = ""
    fingerprint: str = ""  # of its definition
    every: float = 0.0
    due: float | None = None  # None if it is not on the schedule
    tools: list[str] = []  # those that it names
    seen_tools: list[str] = []
    answered: list[str] = []  # the open incidents that it has run for
    totals: dict[str, int] = {}  # runs by outcome
    judge_tokens: dict[str, int] = {}
    undecided: int = 0  # runs in a row that were unknown or rate limited
    failure: Failure | None = None  # None since its last pass


def load_states(db: sqlite3.Connection) -> list[ProbeState]:
    rows = db.execute("SELECT body FROM probes ORDER BY probe, environment")
    return [msgspec.json.decode(body, type=ProbeState) for (body,) in rows]


def load_state(db: sqlite3.Connection, probe: str, environment: str) -> ProbeState:
    """A fresh one, if none is stored."""
    query = "SELECT body FROM probes WHERE probe = ? AND environment = ?"
    row = db.execute(query, (probe, environment)).fetchone()
    return (
        msgspec.json.decode(row[0], type=ProbeState)
        if row
        else ProbeState(probe=probe, environment=environment)
    )


def save_state(db: sqlite3.Connection, state: ProbeState) -> None:
    db.execute(
        "INSERT OR REPLACE INTO probes VALUES (?, ?, ?)", (state.probe, state.environment, _json(state))
    )


def delete_state(db: sqlite3.Connection, state: ProbeState) -> None:
    db.execute("DELETE FROM probes WHERE probe = ? AND environment = ?", (state.probe, state.environment))


def add_runs(db: sqlite3.Connection, runs: Sequence[ProbeRun]) -> None:
    db.executemany(
        "INSERT OR REPLACE INTO probe_runs (id, probe, environment, time, body) VALUES (?, ?, ?, ?, ?)",
        ((run.id, run.probe, run.environment, run.time, _json(run)) for run in runs),
    )
    db.executemany(
        f"DELETE FROM probe_runs WHERE {_CAUSE} IS NULL AND id IN (SELECT id FROM probe_runs "
        "WHERE probe = ? AND environment = ? ORDER BY time DESC LIMIT -1 OFFSET ?)",
        {(run.probe, run.environment, RUNS_KEPT) for run in runs},
    )


def latest_runs(
    db: sqlite3.Connection, probe: str, environment: str, limit: int = RUNS_KEPT
) -> list[ProbeRun]:
    """Newest first."""
    query = "SELECT body FROM probe_runs WHERE probe = ? AND environment = ? ORDER BY time DESC LIMIT ?"
    return _runs(db.execute(query, (probe, environment, limit)))


def runs_set_off_by(db: sqlite3.Connection, incident_id: str) -> list[ProbeRun]:
    return _runs(db.execute(f"SELECT body FROM probe_runs WHERE {_CAUSE} = ?", (incident_id,)))


def frames(runs: Sequence[ProbeRun]) -> "dict[str, pa.Table]":
    """The runs as rows for a commit."""
    import pyarrow as pa

    from toolpulse.store.parquet.tables import MICROSECONDS, PROBE_RUNS

    rows = [
        msgspec.structs.asdict(run)
        | {"tool": run.probe, "time": round(run.time * MICROSECONDS), "checks": _json(run.checks)}
        for run in runs
    ]
    return {PROBE_RUNS.name: pa.Table.from_pylist(rows, PROBE_RUNS.schema)} if rows else {}


def purge_runs(db: sqlite3.Connection, names: Sequence[str], since: float, until: float) -> None:
    """Those of these probes, or of any if there are no names."""
    db.execute(
        "DELETE FROM probe_runs WHERE time >= ? AND time < ? "
        "AND (? OR probe IN (SELECT value FROM json_each(?)))",
        (since, until, not names, _json(names)),
    )


def expire(db: sqlite3.Connection, before: float) -> None:
    if db.execute("SELECT 1 FROM probe_runs WHERE time < ? LIMIT 1", (before,)).fetchone():
        db.execute("DELETE FROM probe_runs WHERE time < ?", (before,))


def load_problems(db: sqlite3.Connection) -> dict[str, str]:
    """What is wrong with each probe file that fails to load."""
    return dict(db.execute("SELECT file, problem FROM probe_file_problems ORDER BY file"))


def save_problems(db: sqlite3.Connection, problems: Mapping[str, str]) -> None:
    with transaction(db):
        db.execute("DELETE FROM probe_file_problems")
        db.executemany("INSERT INTO probe_file_problems VALUES (?, ?)", problems.items())


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _runs(rows: sqlite3.Cursor) -> list[ProbeRun]:
    return [msgspec.json.decode(body, type=ProbeRun) for (body,) in rows]
