"""Carries out the actions that commands and pages have logged."""

import sqlite3
from collections.abc import Callable
from functools import partial

from toolpulse.decode.decoder import Decoder
from toolpulse.incidents.policy import Mute
from toolpulse.monitor import operations
from toolpulse.monitor.pipeline import Pipeline
from toolpulse.store import purge
from toolpulse.store.sqlite import actions, journal


def follow_actions(
    db: sqlite3.Connection,
    pipeline: Pipeline,
    decoder: Decoder,
    writes: list[Callable[[sqlite3.Connection], None]],
) -> bool:
    news = actions.since(db, pipeline.state.last_action)
    for action in news:
        pipeline.state.last_action = action.id
        if action.action == operations.ACCEPT:
            pipeline.end_findings(set(action.detail["findings"]), "accepted", _time(pipeline, action))
        elif action.action in (operations.MUTE, operations.UNMUTE):
            pipeline.book.state.mutes = [
                Mute(mute.tool or "", mute.target, mute.detail["environment"], mute.expires_at or 0.0)
                for mute in operations.active_mutes(db)
            ]
            pipeline.book.review(_time(pipeline, action))
        elif action.action == purge.ACTION:
            forgotten = _purge(db, pipeline, decoder, action)
            writes.append(partial(journal.forget, findings=forgotten))
    return bool(news)


def _time(pipeline: Pipeline, action: actions.Action) -> float:
    """The monitor's own time, which after a replay lies in the past."""
    return (
        max([pipeline.clock, *(stream.watch.state.clock for stream in pipeline.streams.values())])
        or action.time
    )


def _purge(db: sqlite3.Connection, pipeline: Pipeline, decoder: Decoder, action: actions.Action) -> set[str]:
    """The command has removed what was stored; this removes what the monitor remembers."""
    selection, book, now = purge.Selection.of(action), pipeline.book, _time(pipeline, action)
    findings = {
        report.finding.id
        for report in (*journal.read(db), *pipeline.journal)
        if (not selection.names or report.finding.tool in selection.names)
        and selection.since <= report.time
        and report.finding.onset < selection.until
    }
    for incident in [case.incident for case in book.state.cases if selection.covers(case.incident)]:
        findings.update(finding.id for finding in incident.findings)
        book.withdraw(incident, now)
    book.state.reports = {name: report for name, report in book.state.reports.items() if name not in findings}
    pipeline.state.conditions.forget(findings)
    whole = action.detail.get("since") is None and action.detail.get("until") is None
    for key, stream in list(pipeline.streams.items()):
        if not selection.names or stream.tool in selection.names:
            stream.watch.forget(selection.since, selection.until, findings)
            stream.changed = True
            if whole:
                pipeline.remove(key)
    for name in selection.names if whole else ():
        decoder.forget(name)
        pipeline.links.forget(name)
    return findings
