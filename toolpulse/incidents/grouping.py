"""Groups findings into incidents. Only the grouping and its times are remembered: the rest is derived."""

from collections.abc import Container, Iterable, Sequence
from math import inf
from typing import Final

import msgspec
from msgspec.structs import replace

from toolpulse.calls import DAY, HOUR, MINUTE, Severity
from toolpulse.detect.alarm import stable_id
from toolpulse.findings import RANK, UNDO_WITHIN, Ending, Finding, Incident, Report, loudest, on_one_server
from toolpulse.incidents.policy import Mute, Policy
from toolpulse.incidents.story import described

# A change that begins both this long and this many calls after an incident's alert is a new incident.
DISTINCT_AFTER: Final = HOUR
DISTINCT_CALLS: Final = 50
# A page's effects get this long to heal after it, before they go on as an incident of their own.
LINGER: Final = 45 * MINUTE
# A seldom called tool shows a change of its server this much later at most, and still joins its incident.
LONGEST_IDLE: Final = DAY


class Group(msgspec.Struct, kw_only=True):
    """An incident that can still change."""

    id: str
    opened_at: float
    reports: dict[str, Report] = {}  # the latest of each finding, in the order of their joining
    severity: Severity = "notice"  # of its open findings, or of the last ones
    alerted_at: float  # when it reached that severity
    alerted_calls: dict[str, int] = {}  # how many calls each tool had had by then, or when it joined
    paged_at: float | None = None
    resolved_at: float | None = None
    resolution: Ending | None = None
    passed_on: set[str] = set()  # the findings that have outlasted it

    @property
    def first(self) -> Finding:
        return next(iter(self.reports.values())).finding

    @property
    def lingering(self) -> list[Report]:
        held = (report for name, report in self.reports.items() if name not in self.passed_on)
        return [] if self.resolved_at is None else [each for each in held if each.finding.ended_at is None]

    def is_over(self, time: float) -> bool:
        """Whether no finding can join it, end in it or be reopened any more."""
        findings = [report.finding for report in self.reports.values()]
        if self.resolved_at is None or any(finding.ended_at is None for finding in findings):
            return False
        accepts = (f.ended_at or 0 for f in findings if f.ending == "accepted")
        joinable = LONGEST_IDLE if self.severity == "notice" else 0
        return time > max(self.resolved_at + joinable, max(accepts, default=-inf) + UNDO_WITHIN)


class Grouping:
    """Each public method returns the incidents that it changed."""

    def __init__(self, policy: Policy, groups: list[Group]) -> None:
        self.policy, self._groups = policy, groups
        self._mutes: list[Mute] = []

    def file(self, reports: Iterable[Report]) -> list[Incident]:
        """Takes reports in the order of their times."""
        changed: list[Group] = []
        for report in reports:
            changed += self._pass_time(report.time, report.finding.tool)
            changed += self._file(report, report.time)
        return self._incidents(changed)

    def advance(self, time: float) -> list[Incident]:
        incidents = self._incidents(self._pass_time(time))
        self._groups[:] = [group for group in self._groups if not group.is_over(time)]
        return incidents

    def review(self, reports: Iterable[Report], mutes: Sequence[Mute], time: float) -> list[Incident]:
        """Judge all the open findings again, under these mutes and the present policy."""
        self._mutes = list(mutes)
        return self._incidents([group for report in reports for group in self._file(report, time)])

    def forget(self, findings: Container[str], time: float) -> list[Incident]:
        """An incident that is left without findings goes too, and is not returned."""
        changed = [group for group in self._groups if any(name in findings for name in group.reports)]
        for group in changed:
            group.reports = {name: report for name, report in group.reports.items() if name not in findings}
        self._groups[:] = [group for group in self._groups if group.reports]
        changed = [group for group in changed if group.reports]
        for group in changed:
            self._settle(group, time, "retired")
        return self._incidents(changed)

    def _pass_time(self, time: float, tool: str | None = None) -> list[Group]:
        """One tool's clock moves only its own incidents. Mutes go by the wall clock, never behind it."""
        changed: list[Group] = []
        while (expiry := min((mute.expires_at for mute in self._mutes), default=inf)) < time:
            self._mutes = [mute for mute in self._mutes if mute.expires_at > expiry]
            for group in (group for group in self._groups if group.resolved_at is None):
                self._settle(group, expiry)
                changed.append(group)
        for group in [g for g in self._groups if (g.resolved_at or inf) + LINGER < time]:
            for report in (each for each in group.lingering if tool in (None, each.finding.tool)):
                group.passed_on.add(report.finding.id)
                changed += self._file(replace(report, is_news=True), (group.resolved_at or 0) + LINGER)
        return changed

    def _file(self, report: Report, time: float) -> list[Group]:
        finding, changed, holder = report.finding, [], None
        for group in (group for group in self._groups if finding.id in group.reports):
            earlier = group.reports[finding.id]
            if finding.id not in group.passed_on:
                holder = group
            elif finding.ended_at is not None:
                ended = replace(earlier.finding, ended_at=finding.ended_at, ending=finding.ending)
                group.reports[finding.id] = replace(earlier, finding=ended)
                changed.append(group)
        if holder and not report.is_news:
            is_same = holder.reports[finding.id].finding == finding
            holder.reports[finding.id] = report
            return [] if is_same else [holder]
        severity = self.policy.severity(finding)
        if holder and holder.resolved_at is not None and finding.ended_at is None:
            if holder.reports[finding.id].finding.ending == "accepted":
                holder.resolved_at = holder.resolution = None
            elif severity == "page":  # a lingering warning has turned into a break
                holder.passed_on.add(finding.id)
                holder = None
        if holder is None:
            if severity is None or changed:
                return changed
            holder = self._group_to_join(report, severity, time) or self._open_group(finding, time)
            holder.resolved_at = holder.resolution = None
            holder.alerted_calls.setdefault(finding.tool, report.calls_so_far)
        holder.reports[finding.id] = report
        self._settle(holder, time, finding.ending)
        return [*changed, holder]

    def _group_to_join(self, report: Report, severity: Severity, time: float) -> Group | None:
        finding = report.finding
        candidates = [
            group
            for group in reversed(self._groups)
            if group.first.environment == finding.environment
            and (group.resolved_at is None or group.severity == "notice")
            and finding.id not in group.reports
        ]
        own = next((group for group in candidates if _continues(group, report, severity)), None)
        within = self.policy.group_seconds
        return own or next((g for g in candidates if _began_with(g, report, time, within)), None)

    def _open_group(self, finding: Finding, time: float) -> Group:
        self._groups.append(Group(id=stable_id(finding.id, time), opened_at=time, alerted_at=time))
        return self._groups[-1]

    def _settle(self, group: Group, time: float, ending: Ending | None = None) -> None:
        """Bring an open group's severity and times up to date. `ending` is that of a finding just now."""
        if group.resolved_at is not None:
            return
        ongoing = [f for f in self._findings(group) if f.ended_at is None and self.policy.severity(f)]
        severity = loudest(ongoing)
        if not ongoing or (
            ending and RANK[severity] < RANK[group.severity]
        ):  # warnings never hold a page open
            ends = (report.finding.ended_at or time for report in group.reports.values())
            group.resolved_at, group.resolution = max([time, group.opened_at, *ends]), ending or "retired"
            return
        pages = group.paged_at is None and loudest(f for f in ongoing if not f.muted) == "page"
        if pages or RANK[severity] > RANK[group.severity]:
            group.alerted_at, latest = (
                time,
                sorted(group.reports.values(), key=lambda each: each.calls_so_far),
            )
            group.alerted_calls = {report.finding.tool: report.calls_so_far for report in latest}
        group.severity, group.paged_at = severity, time if pages else group.paged_at

    def _findings(self, group: Group) -> list[Finding]:
        """As the user's rules and mutes have them."""
        tools, findings = {report.finding.tool for report in group.reports.values()}, []
        for report in group.reports.values():
            finding, related = report.finding, tools.intersection(report.related)
            severity = self.policy.severity(finding)
            muted = severity is None or any(mute.covers(finding, group.id, related) for mute in self._mutes)
            shadow = self.policy.is_shadow(finding.tool)
            findings.append(replace(finding, severity=severity or "notice", muted=muted, shadow=shadow))
        return findings

    def _incidents(self, groups: Iterable[Group]) -> list[Incident]:
        return [self._incident(group) for group in {group.id: group for group in groups}.values()]

    def _incident(self, group: Group) -> Incident:
        first, findings = group.first, self._findings(group)
        kept = ("id", "severity", "opened_at", "paged_at", "resolved_at", "resolution")
        incident = Incident(
            tool=first.tool,
            environment=first.environment,
            onset=first.onset,
            shadow=all(finding.shadow for finding in findings),
            findings=findings,
            **{name: getattr(group, name) for name in kept},
        )
        return described(incident)


def _continues(group: Group, report: Report, severity: Severity) -> bool:
    """Whether the finding is more of an incident that its own tool, or its wrapper or request, is in."""
    finding = report.finding
    if group.alerted_calls.keys().isdisjoint((finding.tool, *report.related)):
        return False
    if group.resolved_at is not None:
        return group.resolved_at == finding.ended_at == finding.detected_at
    soon = finding.onset < group.alerted_at + DISTINCT_AFTER
    few_calls = 0 < report.onset_call < group.alerted_calls.get(finding.tool, -inf) + DISTINCT_CALLS
    return soon or few_calls or (group.severity == "page" and severity != "page")


def _began_with(group: Group, report: Report, time: float, within: float) -> bool:
    """Whether another tool of the server changed with it. A tool's second break never hides in its first."""
    finding, first = report.finding, group.first
    if not on_one_server(finding, first) or (finding.tool in group.alerted_calls and not group.resolved_at):
        return False
    earliest = max(report.idle_since or finding.onset, finding.onset - LONGEST_IDLE)
    together = within and earliest - within < first.onset < finding.onset + within
    return bool(together) or abs(time - group.alerted_at) < within
