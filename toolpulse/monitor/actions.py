"""Carries out the actions that commands and pages have logged."""

import sqlite3
from collections.abc import Iterable

from toolpulse.findings import Report
from toolpulse.incidents.policy import Mute
from toolpulse.monitor import operations
from toolpulse.monitor.changes import Changes
from toolpulse.monitor.pipeline import Pipeline
from toolpulse.store import purge
from toolpulse.store.sqlite import journal
from toolpulse.store.sqlite.actions import ACCEPT, MUTE, SHIELD_OFF, SHIELD_ON, UNDO_ACCEPT, UNMUTE, Action


def apply(action: Action, db: sqlite3.Connection, pipeline: Pipeline, unsaved: Iterable[Report]) -> Changes:
    """`unsaved` are the reports that the journal doesn't have yet."""
    pipeline.state.last_action, time = action.id, pipeline.present or action.time
    if action.action == ACCEPT:
        return pipeline.accept(set(action.detail.get("shown") or action.detail["findings"]), time)
    if action.action == UNDO_ACCEPT:
        return pipeline.undo_accept(set(action.detail["findings"]), time)
    if action.action in (MUTE, UNMUTE):
        return review(db, pipeline)
    if action.action in (SHIELD_ON, SHIELD_OFF):
        return _switch_shield(action, pipeline)
    if action.action == purge.ACTION:
        return _purge(purge.Selection.of(action), [*journal.read(db), *unsaved], pipeline, action)
    return Changes()


def review(db: sqlite3.Connection, pipeline: Pipeline) -> Changes:
    """Apply the present rules and mutes to what is open. The log of actions is the one record of mutes."""
    mutes = [
        Mute(m.tool or "", m.target, m.detail["environment"], m.expires_at or 0.0, m.detail.get("incident"))
        for m in operations.active_mutes(db)
    ]
    return pipeline.review(mutes, pipeline.present)


def _switch_shield(action: Action, pipeline: Pipeline) -> Changes:
    changes, detail = Changes(), action.detail
    for name in detail["tools"]:
        if tool := pipeline.tools.get((name, detail["environment"])):
            own_rules = detail["rules"] if name == action.tool else []
            counts = tool.guard.switch(detail["findings"], detail["mode"], own_rules)
            changes.add(Changes(counts=counts, tools={tool.key}))
    return changes


def _purge(selection: purge.Selection, reports: list[Report], pipeline: Pipeline, action: Action) -> Changes:
    """The command has removed what was stored; this removes what the monitor remembers."""
    held = [report for group in pipeline.state.groups for report in group.reports.values()]
    latest = {r.finding.id: r.finding for r in (*reports, *held, *pipeline.state.lifecycle.open_reports())}
    findings = {name for name, finding in latest.items() if selection.covers_finding(finding)}
    period = None if purge.is_whole(action) else (selection.since, selection.until)
    return pipeline.forget(selection.names, period, findings)
