"""Decides which agents and workspaces have an incident."""

from collections.abc import Iterable, Iterator
from typing import Final

import msgspec

from toolpulse.calls import DAY, Condition
from toolpulse.health.scoring.names import name_on_calls
from toolpulse.health.scoring.report import Agent, Report, Workspace
from toolpulse.wording import count

AGENT_HEALTH: Final = "agent_health"
STALE_BACKUP: Final = "stale_backup"
LEAST_SESSIONS: Final = 5  # one bad run of two says little
DORMANT_AFTER: Final = DAY  # a project that nobody works on opens no incident
RECOVERY_MARGIN: Final = 0.1  # so that a score at the threshold doesn't open an incident with every other run

Alarms = dict[str, Condition]  # by subject


def agent_alarms(report: Report, holding: Alarms, now: float) -> Alarms:
    alarms = {}
    for agent in report.agents:
        subject = f"agent:{agent.agent}"
        if subject in holding:
            holds = report.threshold > 0 and agent.score < min(
                1, round(report.threshold + RECOVERY_MARGIN, 9)
            )
        else:
            is_active = (agent.last_written_at or 0) >= now - DORMANT_AFTER
            has_enough = agent.recent.sessions >= min(LEAST_SESSIONS, report.window)
            holds = is_active and has_enough and agent.score < report.threshold
        if holds and not agent.is_gone:
            alarms[subject] = _unhealthy(subject, agent, report.threshold)
    return alarms


def backup_alarms(workspaces: Iterable[Workspace], before: Iterable[Workspace], holding: Alarms) -> Alarms:
    alarms: Alarms = {}
    unreadable_before = {each.path for each in before if each.problem}
    for workspace in workspaces:
        subject = f"workspace:{workspace.path}"
        # Git may fail once, in the middle of someone's rebase or on a busy disk.
        if workspace.problem and workspace.path not in unreadable_before:
            alarms |= {subject: holding[subject]} if subject in holding else {}
        elif workspace.stale or workspace.problem:
            alarms[subject] = _stale(subject, workspace)
    return alarms


def news(holding: Alarms, alarms: Alarms, now: float) -> Iterator[Condition]:
    for subject in holding.keys() - alarms.keys():
        yield msgspec.structs.replace(holding[subject], time=now, holds=False)
    for subject, alarm in alarms.items():
        if alarm != holding.get(subject):
            yield msgspec.structs.replace(alarm, time=now)


def _unhealthy(subject: str, agent: Agent, threshold: float) -> Condition:
    sessions = agent.recent.sessions
    summary = f"{sessions - round(agent.score * sessions)} of the last {count(sessions, 'transcript')} failed"
    return Condition(
        time=0,
        tool=subject,
        kind=AGENT_HEALTH,
        summary=f"{summary}; fix first: {agent.fixes[0].summary}" if agent.fixes else summary,
        before=f"a score of {threshold:.0%} or more",
        after=f"a score below {threshold:.0%}",  # unchanging, so that an accepted incident stays quiet
        agents=(name_on_calls(agent.agent),),
        evidence={"score": agent.score, "errors": agent.recent.errors},
    )


def _stale(subject: str, workspace: Workspace) -> Condition:
    unsaved = [(workspace.uncommitted, "uncommitted file"), (workspace.unpushed, "unpushed commit")]
    unsaved.append((workspace.stashes, "stashed change"))
    listed = " and ".join(count(number, noun) for number, noun in unsaved if number)
    summary = f"can't be checked: {workspace.problem}" if workspace.problem else f"is stale, with {listed}"
    return Condition(
        time=0,
        tool=subject,
        kind=STALE_BACKUP,
        summary=f"the backup {summary}",
        before="backed up",
        after="unknown" if workspace.problem else "stale",
    )
