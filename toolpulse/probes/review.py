"""How the probes have fared, and people's word on which of their alarms were false."""

import math
import sqlite3
import time
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Final

import msgspec

from toolpulse.calls import MINUTE
from toolpulse.errors import ToolPulseError
from toolpulse.findings import Finding, Incident
from toolpulse.probe_runs import ProbeRun
from toolpulse.probes.definitions.probe import names_tool
from toolpulse.probes.recording import FAILED
from toolpulse.store.documents import iso
from toolpulse.store.sqlite import actions, incidents, probes
from toolpulse.store.sqlite.probes import ProbeState

FALSE_ALARM: Final = "false_alarm"
LATER_RUNS_SHOWN: Final = 3
OVERDUE_AFTER: Final = 10 * MINUTE  # time for the slow run before it, or for a restart


@dataclass(frozen=True)
class FalseAlarms:
    marks: dict[str | None, actions.Action]  # by finding; in format 1, by incident

    def mark_of(self, incident: Incident, finding: Finding) -> actions.Action | None:
        is_probes = finding.tool.startswith(probes.PREFIX)
        return self.marks.get(finding.id) or (self.marks.get(incident.id) if is_probes else None)

    def ending(self, incident: Incident) -> str | None:
        """How an incident ended, for people. A false mark is stored as an accept."""
        accepted = [finding for finding in incident.findings if finding.ending == "accepted"]
        is_false = accepted and all(self.mark_of(incident, finding) for finding in accepted)
        return "false alarm" if incident.resolution == "accepted" and is_false else incident.resolution


@dataclass(frozen=True)
class ProbeHistory:
    state: ProbeState
    runs: list[ProbeRun]  # newest first
    alarms: int  # its stored incidents with a wrong answer
    false_alarms: int
    problem: str | None = None  # why its file does not load

    @property
    def result(self) -> str:
        """The last outcome, unless that no longer says how things stand."""
        if self.problem:
            return "broken_file"
        if self.state.due is not None and time.time() - self.state.due > OVERDUE_AFTER:
            return "overdue"
        return self.runs[0].outcome if self.runs else "waiting"

    @property
    def flakiness(self) -> float | None:
        """How often an attempt's verdict differs from the one before. A lasting break counts only once."""
        verdicts = [
            each for run in reversed(self.runs) for each in run.attempts if each in ("passed", "failed")
        ]
        changes = [one != other for one, other in pairwise(verdicts)]
        return sum(changes) / len(changes) if changes else None

    @property
    def false_rate(self) -> float | None:
        return self.false_alarms / self.alarms if self.alarms else None

    def document(self) -> dict[str, Any]:
        state = self.state
        return {
            "probe": state.probe,
            "environment": state.environment,
            "file": state.file,
            "question": state.question,
            "every_seconds": state.every,
            "next_run_at": None if state.due is None else iso(state.due),
            "result": self.result,
            "problem": self.problem,
            "runs": state.totals,
            "flakiness": self.flakiness,
            "alarms": self.alarms,
            "false_alarms": self.false_alarms,
            "false_rate": self.false_rate,
            "last_run": run_document(self.runs[0]) if self.runs else None,
        }


def run_document(run: ProbeRun) -> dict[str, Any]:
    document: dict[str, Any] = msgspec.to_builtins(run)
    return document | {"time": iso(run.time)}


def histories(
    db: sqlite3.Connection, states: Sequence[ProbeState] | None = None, unstored: Sequence[ProbeRun] = ()
) -> list[ProbeHistory]:
    states = probes.load_states(db) if states is None else states
    if not states:
        return []
    raised, marked = [each for each in incidents.load_all(db) if is_alarm(each)], false_alarms(db)
    failed = {f.id: (each, f) for each in raised for f in each.findings if f.kind == FAILED}.values()
    alarms = Counter((f.tool, f.environment) for _, f in failed)
    false = Counter((f.tool, f.environment) for each, f in failed if marked.mark_of(each, f))
    found, problems = [], probes.load_problems(db)
    for state in states:
        key = (state.probe, state.environment)
        runs = {run.id: run for run in unstored if (run.probe, run.environment) == key}
        runs |= {run.id: run for run in probes.latest_runs(db, *key)}
        latest = sorted(runs.values(), key=lambda run: -run.time)[: probes.RUNS_KEPT]
        found.append(ProbeHistory(state, latest, alarms[key], false[key], problems.get(state.file)))
    return found


def concerns(incident: Incident, state: ProbeState) -> bool:
    """Whether it is about a tool that the probe names, or has been seen to use."""
    if incident.environment != state.environment or incident.tool.startswith(probes.PREFIX):
        return False
    return any(names_tool(name, tool) for tool in incident.tools for name in state.tools + state.seen_tools)


def results_for(db: sqlite3.Connection, incident: Incident) -> list[tuple[ProbeHistory, list[ProbeRun]]]:
    """Of each probe concerned, newest first: the run that raised it or that it set off, and the latest."""
    own = {(tool, incident.environment) for tool in incident.tools}
    states = [s for s in probes.load_states(db) if (s.probe, s.environment) in own or concerns(incident, s)]
    causes = {finding.evidence.get("run") for finding in incident.findings}
    set_off = probes.runs_set_off_by(db, incident.id) if states else []
    until = incident.resolved_at or math.inf
    results = []
    for each in histories(db, states):
        runs = [run for run in each.runs if incident.onset <= run.time <= until][:LATER_RUNS_SHOWN]
        runs += [run for run in each.runs if run.id in causes]
        runs += [run for run in set_off if run.probe == each.state.probe]
        results.append((each, sorted({run.id: run for run in runs}.values(), key=lambda run: -run.time)))
    return results


def is_alarm(incident: Incident) -> bool:
    return any(finding.kind == FAILED for finding in incident.findings)


def false_alarms(db: sqlite3.Connection) -> FalseAlarms:
    """Undoing the accept that went with a mark takes the mark back."""
    marks: dict[str | None, actions.Action] = {}
    for action in actions.since(db):
        named = action.detail.get("findings") or [action.target]
        if action.action == FALSE_ALARM:
            marks |= dict.fromkeys(named, action)
        elif action.action == actions.UNDO_ACCEPT:
            marks = {name: mark for name, mark in marks.items() if name not in (*named, action.target)}
    return FalseAlarms(marks)


def mark_false(
    db: sqlite3.Connection, incident: Incident, *, actor: str, reason: str, only: Container[str] | None = None
) -> list[str]:
    """Marks its probes' findings, or those of `only` these probes. Returns the open ones, to be accepted.

    The incident may also hold a break of a tool on the probe's host, which is no false alarm.
    """
    probed = [f for f in incident.findings if f.tool.startswith(probes.PREFIX)]
    chosen = [finding for finding in probed if only is None or finding.tool in only]
    if all(finding.kind != FAILED for finding in chosen):
        what = "a failed probe" if only is None else "a failure of that probe"
        raise ToolPulseError(f"The incident {incident.id} is not about {what}.")
    marks = false_alarms(db)
    if unmarked := [finding for finding in chosen if not marks.mark_of(incident, finding)]:
        tool, detail = unmarked[0].tool, {"findings": [finding.id for finding in unmarked]}
        actions.append(
            db, FALSE_ALARM, actor=actor, tool=tool, target=incident.id, reason=reason, detail=detail
        )
    return [finding.id for finding in chosen if finding.ended_at is None]
