"""Turns changes into one write to the store: rows, state, incidents, and the alerts that those call for."""

import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from msgspec.structs import replace

from toolpulse.alerts.outbox import Outbox
from toolpulse.calls import Side
from toolpulse.findings import Incident
from toolpulse.incidents.story import described
from toolpulse.monitor import checkpoint
from toolpulse.monitor.changes import Changes
from toolpulse.monitor.pipeline import Pipeline
from toolpulse.store.sqlite import aliases, checkpoints, counters, incidents, journal, probes, tools

Write = Callable[[sqlite3.Connection], None]


@dataclass(frozen=True)
class Commit:
    """It holds all that it writes, so it can be tried again after a failure."""

    frames: dict[str, pa.Table]
    writes: list[Write]

    def write(self, db: sqlite3.Connection) -> None:
        for write in self.writes:
            write(db)


def prepare(pipeline: Pipeline, changes: Changes, outbox: Outbox, others: Iterable[Write]) -> Commit:
    frames = changes.rows.frames() | probes.frames(changes.probe_runs)  # before a sweep renumbers the cells
    writes: list[Write] = [partial(_remove_tool, key=key) for key in changes.removed]
    changed = [pipeline.tools[key] for key in sorted(changes.tools) if key in pipeline.tools]
    for tool in changed:
        writes += [partial(_add_field_alias, alias=(*tool.key, *alias)) for alias in tool.new_field_aliases()]
        tool.sweep()
        writes.append(
            partial(checkpoint.write, space=checkpoint.namespace(*tool.key), blobs=checkpoint.of(tool))
        )
    state, statuses = checkpoint.encode(pipeline.state), [tool.status() for tool in changed]

    def write(db: sqlite3.Connection) -> None:
        checkpoints.put(db, checkpoint.MONITOR, checkpoint.PIPELINE, state)
        for (name, label), amount in (+changes.counts).items():
            counters.add(db, name, amount, label)
        tools.save(db, statuses)
        probes.add_runs(db, changes.probe_runs)
        journal.append(db, changes.reports)
        if changes.forgotten:
            journal.forget(db, changes.forgotten)
        _save_incidents(db, changes, outbox)

    return Commit(frames, [*writes, write, *others])


def _save_incidents(db: sqlite3.Connection, changes: Changes, outbox: Outbox) -> None:
    changed = [
        i for i in changes.incidents.values() if changes.forgotten.isdisjoint(f.id for f in i.findings)
    ]
    brief = [_while_open(incident) for incident in changed if _came_and_went(db, incident)]
    for incident in changed:
        incidents.save(db, incident)
    ongoing = incidents.load_open(db)
    if brief:
        outbox.reconcile(db, [*changed, *ongoing, *brief])
    outbox.reconcile(db, [*changed, *ongoing])


def _came_and_went(db: sqlite3.Connection, incident: Incident) -> bool:
    """Whether it reached its severity and ended since the last commit, as in a replay or a backlog."""
    if incident.resolved_at is None or incident.severity == "notice":
        return False
    stored = incidents.load(db, incident.id)
    return stored is None or stored.severity != incident.severity


def _while_open(incident: Incident) -> Incident:
    findings = [replace(finding, ended_at=None, ending=None) for finding in incident.findings]
    return described(replace(incident, resolved_at=None, resolution=None, findings=findings))


def _remove_tool(db: sqlite3.Connection, key: tuple[str, str]) -> None:
    checkpoints.delete_namespace(db, checkpoint.namespace(*key))
    tools.delete(db, *key)


def _add_field_alias(db: sqlite3.Connection, alias: tuple[str, str, Side, str, str]) -> None:
    aliases.add_field(db, *alias)
