"""Groups findings into incidents. It is driven by the reports' own times, and never reads the clock."""

from copy import deepcopy
from typing import Final, Literal

import msgspec

from toolpulse.calls import HOUR, MINUTE, Severity
from toolpulse.detect.alarm import stable_id
from toolpulse.findings import RANK, Announcement, Finding, Incident, Report
from toolpulse.incidents.policy import Mute, Policy
from toolpulse.incidents.story import tell

# A change that begins both this long and this many calls after an incident's alert is a new incident.
DISTINCT_AFTER: Final = HOUR
DISTINCT_CALLS: Final = 50
# A page's effects get this long to heal after it, before they go on as an incident of their own.
LINGER: Final = 45 * MINUTE


class Case(msgspec.Struct):
    """An incident that can still change."""

    incident: Incident
    alerted_at: float
    alerted_call: int
    announced: Severity | None = None
    told: list[str] = []  # the findings that channels have heard of


class BookState(msgspec.Struct):
    cases: list[Case] = []
    reports: dict[str, Report] = {}  # the latest of each open finding, ignored ones too
    mutes: list[Mute] = []


class Book:
    def __init__(self, policy: Policy, state: BookState | None = None) -> None:
        self.policy, self.state = policy, state or BookState()
        self._changed: dict[str, Incident] = {}
        self._announcements: list[Announcement] = []

    def apply(self, report: Report) -> None:
        self.advance(report.time)
        if report.finding.ended_at is None:
            self.state.reports[report.finding.id] = report
        else:
            self.state.reports.pop(report.finding.id, None)
        self._file(report, report.time)

    def advance(self, time: float) -> None:
        """Act on the mutes that expire, and on the warnings that outlast their page, up to this time."""
        state = self.state
        while (due := min(self._deadlines(), default=time)) < time:
            state.mutes = [mute for mute in state.mutes if mute.expires_at > due]
            state.cases = [case for case in state.cases if not _lingered_until(case) <= due]
            self.review(due)

    def review(self, time: float) -> None:
        """Judge the open findings again, after the settings or the mutes have changed."""
        for report in list(self.state.reports.values()):
            self._file(report, time)

    def open_findings(self, target: str) -> list[Finding]:
        """Those of the incident with this id, or the finding with it."""
        found = [
            f.id for case in self.state.cases if case.incident.id == target for f in case.incident.findings
        ]
        return [self.state.reports[name].finding for name in found or [target] if name in self.state.reports]

    def withdraw(self, incident: Incident, time: float) -> None:
        """Drop an incident from the books, and take back its alert."""
        for case in [case for case in self.state.cases if case.incident.id == incident.id]:
            self.state.cases.remove(case)
            incident.resolved_at, incident.resolution = incident.resolved_at or time, "retired"
            self._announce(case, None, time)
        self._changed.pop(incident.id, None)

    def take_changes(self) -> tuple[list[Incident], list[Announcement]]:
        changes = list(self._changed.values()), self._announcements
        self._changed, self._announcements = {}, []
        return changes

    def _deadlines(self) -> list[float]:
        return [mute.expires_at for mute in self.state.mutes] + [_lingered_until(c) for c in self.state.cases]

    def _file(self, report: Report, time: float) -> None:
        severity = self.policy.severity(report.finding)
        muted = severity is None or any(mute.covers(report.finding) for mute in self.state.mutes)
        finding = msgspec.structs.replace(report.finding, severity=severity or "notice", muted=muted)
        case = next(
            (c for c in self.state.cases if any(f.id == finding.id for f in c.incident.findings)), None
        )
        if (
            case
            and case.incident.resolved_at is not None
            and finding.severity == "page"
            and not finding.ended_at
        ):
            self.state.cases.remove(case)  # a lingering warning has turned into a break
            case = None
        if case is None:
            if severity is None:
                return
            case = self._case_to_join(report, finding, time) or self._open_case(report, time)
        elif finding in case.incident.findings and case.incident.shadow == self.policy.is_shadow(
            case.incident.tool
        ):
            return
        incident = case.incident
        incident.findings = [other for other in incident.findings if other.id != finding.id] + [finding]
        tell(incident)
        if incident.resolved_at is None:
            self._judge(case, report, time)
        self._changed[incident.id] = incident

    def _case_to_join(self, report: Report, finding: Finding, time: float) -> Case | None:
        for case in reversed(self.state.cases):
            incident = case.incident
            if incident.environment != finding.environment or incident.tool not in (
                finding.tool,
                *report.related,
            ):
                continue
            if incident.resolved_at is not None:
                if (
                    incident.resolved_at == finding.ended_at == finding.detected_at
                    and incident.severity == "notice"
                ):
                    return case
                continue
            soon = finding.onset < case.alerted_at + DISTINCT_AFTER
            few_calls = (
                incident.tool == finding.tool and 0 < report.onset_call < case.alerted_call + DISTINCT_CALLS
            )
            effect = incident.severity == "page" and finding.severity != "page"
            if soon or few_calls or effect:
                return case
        return None

    def _open_case(self, report: Report, time: float) -> Case:
        finding = report.finding
        incident = Incident(
            id=stable_id(finding.id, time),
            tool=finding.tool,
            environment=finding.environment,
            host=finding.host,
            severity="notice",
            onset=finding.onset,
            opened_at=time,
        )
        self.state.cases.append(Case(incident, time, report.calls_so_far))
        return self.state.cases[-1]

    def _judge(self, case: Case, report: Report, time: float) -> None:
        incident = case.incident
        incident.shadow = self.policy.is_shadow(incident.tool)
        ongoing = [finding for finding in incident.findings if finding.ended_at is None]
        severities: list[Severity] = ["notice", *(f.severity for f in ongoing if not f.muted)]
        loudest = max(severities, key=RANK.__getitem__)
        incident.severity = max(incident.severity, loudest, key=RANK.__getitem__)
        if loudest == "page" and incident.paged_at is None:
            incident.paged_at, case.alerted_at, case.alerted_call = time, time, report.calls_so_far
        # Warnings never hold a page open.
        if not any(RANK[finding.severity] >= RANK[incident.severity] for finding in ongoing):
            incident.resolved_at, incident.resolution = time, report.finding.ending or "retired"
        heard = incident.resolved_at is None and not incident.shadow and loudest != "notice"
        self._announce(case, loudest if heard else None, time)

    def _announce(self, case: Case, severity: Severity | None, time: float) -> None:
        """`severity` is what channels should now be hearing, if anything."""

        def say(action: Literal["trigger", "update", "resolve"]) -> None:
            self._announcements.append(Announcement(action, time, deepcopy(case.incident)))

        told = [f.id for f in case.incident.findings if not f.muted and f.severity != "notice"]
        if case.announced and (severity is None or RANK[severity] < RANK[case.announced]):
            say("resolve")
            case.announced = None
        if severity and severity == case.incident.severity and severity != case.announced:
            say("trigger")
            case.announced = severity
        elif case.announced and not set(told) <= set(case.told):
            say("update")
        case.told = told


def _lingered_until(case: Case) -> float:
    resolved_at = case.incident.resolved_at
    return float("inf") if resolved_at is None else resolved_at + LINGER
