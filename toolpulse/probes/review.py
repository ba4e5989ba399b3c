"""How the probes have fared, and people's word on which of their alarms were false."""

import math
import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Final

import msgspec

from toolpulse.errors import ToolPulseError
from toolpulse.findings import Incident
from toolpulse.probe_runs import ProbeRun
from toolpulse.probes.definitions.probe import names_tool
from toolpulse.probes.recording import FAILED
from toolpulse.store.documents import iso
from toolpulse.store.sqlite import actions, incidents, probes
from toolpulse.store.sqlite.probes import ProbeState

FALSE_ALARM: Final = "false_alarm"
LATER_RUNS_SHOWN: Final = 3


@dataclass(frozen=True)
class ProbeHistory:
    state: ProbeState
    runs: list[ProbeRun]  # newest first
    alarms: int  # its stored incidents with a wrong answer
    false_alarms: int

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
    failed = {
        (each.id, (f.tool, f.environment)) for each in raised for f in each.findings if f.kind == FAILED
    }
    alarms, false = Counter(key for _, key in failed), Counter(key for name, key in failed if name in marked)
    found = []
    for state in states:
        key = (state.probe, state.environment)
        runs = {run.id: run for run in unstored if (run.probe, run.environment) == key}
        runs |= {run.id: run for run in probes.latest_runs(db, *key)}
        latest = sorted(runs.values(), key=lambda run: -run.time)[: probes.RUNS_KEPT]
        found.append(ProbeHistory(state, latest, alarms[key], false[key]))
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


def false_alarms(db: sqlite3.Connection) -> dict[str | None, actions.Action]:
    """By incident."""
    return {action.target: action for action in actions.since(db) if action.action == FALSE_ALARM}


def mark_false(db: sqlite3.Connection, incident: Incident, *, actor: str, reason: str) -> None:
    if not is_alarm(incident):
        raise ToolPulseError(f"The incident {incident.id} is not about a failed probe.")
    if incident.id not in false_alarms(db):
        actions.append(db, FALSE_ALARM, actor=actor, tool=incident.tool, target=incident.id, reason=reason)


def open_probe_findings(incident: Incident) -> list[str]:
    """The incident may also hold a break of a tool on the probe's host, which is no false alarm."""
    return [finding.id for finding in incident.open_findings if finding.tool.startswith(probes.PREFIX)]
