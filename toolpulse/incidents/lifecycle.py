"""Which findings are open. Detectors and sources only say what holds; every other ending is decided here."""

from collections.abc import Container, Iterable, Iterator

import msgspec
from msgspec.structs import replace

from toolpulse.calls import WINDOW, Condition
from toolpulse.findings import ADOPTION, UNDO_WITHIN, Ending, Finding, Report
from toolpulse.incidents.conditions import name_of, report_of

Subject = tuple[str, str]  # a tool, or whatever else has findings, and its environment


class Tracked(msgspec.Struct):
    """An open finding, or an accepted one that may yet be stated again or reopened."""

    report: Report
    since: float  # when it was raised or accepted, moved later by each downtime
    clock: float  # how far it has been watched

    @property
    def is_open(self) -> bool:
        return self.report.finding.ended_at is None

    @property
    def due(self) -> float:
        """When it is adopted, or once accepted, forgotten."""
        if not self.report.adoptable:
            return float("inf")
        wait = ADOPTION[self.report.finding.severity] if self.is_open else UNDO_WITHIN
        return ((self.since + wait) // WINDOW + 1) * WINDOW


class Lifecycle(msgspec.Struct):
    """Each method returns the reports that follow from it. `clock` is the monitor's own time."""

    # A detector's finding is under its id, and a condition's under its name.
    subjects: dict[Subject, dict[str, Tracked]] = {}

    def open_reports(self) -> list[Report]:
        return [tracked.report for _, _, tracked in self._all() if tracked.is_open]

    def state(self, reports: Iterable[Report], clock: float) -> list[Report]:
        return [self._track(report.finding.id, report, clock) for report in reports]

    def state_condition(self, condition: Condition, clock: float, is_used: bool = True) -> list[Report]:
        subject, name, time = (condition.tool, condition.environment), name_of(condition), condition.time
        reports = self.adopt(subject, time, only=name)
        known = self.subjects.get(subject, {}).get(name)
        earlier = known.report.finding if known and known.is_open else None
        if not condition.holds:
            if known:
                self._drop(subject, name)
            return [*reports, _ended(known.report, "healed", time)] if known and earlier else reports
        if known and not earlier and condition.after == known.report.finding.after:
            return reports  # just this was accepted
        return [*reports, self._track(name, report_of(condition, earlier, is_used), clock)]

    def adopt(self, subject: Subject, time: float, only: str | None = None) -> list[Report]:
        """Let one subject's time pass. What was left alone for long enough becomes the new normal."""
        reports = []
        for name, tracked in list(self.subjects.get(subject, {}).items()):
            if only in (None, name):
                tracked.clock = max(tracked.clock, time)
                if tracked.due <= time:
                    self._drop(subject, name)
                    reports += [_ended(tracked.report, "adopted", tracked.due)] * tracked.is_open
        return reports

    def hold(self, subject: Subject, time: float) -> None:
        """Its findings have not been left alone until this time, so their wait for adoption starts again."""
        for tracked in self.subjects.get(subject, {}).values():
            tracked.since = max(tracked.since, time) if tracked.is_open else tracked.since

    def resume(self, time: float, backwards: bool) -> None:
        """Nothing was watched until `time`, and nobody could have been told, so it doesn't count."""
        for _, _, tracked in self._all():
            gap = time - tracked.clock
            if gap > WINDOW or (backwards and gap < 0):
                tracked.since, tracked.clock = tracked.since + gap, time

    def accept(self, shown: Container[str], time: float) -> list[Report]:
        """`shown` holds ids, or the revisions of findings that must not have changed since."""
        reports = []
        for _, _, tracked in self._all():
            finding = tracked.report.finding
            if tracked.is_open and (finding.id in shown or finding.revision in shown):
                tracked.report = _ended(tracked.report, "accepted", time)
                tracked.since = tracked.clock = max(time, tracked.clock)
                reports.append(tracked.report)
        return reports

    def accepted(self, findings: Container[str]) -> list[tuple[Finding, bool]]:
        """Those that may be reopened, and for each whether a detector raised it."""
        ended = ((name, tracked.report.finding) for _, name, tracked in self._all() if not tracked.is_open)
        return [(finding, name == finding.id) for name, finding in ended if finding.id in findings]

    def reopen(self, findings: Container[str], time: float) -> list[Report]:
        return [
            self._track(name, _reopened(tracked.report, time), time)
            for _, name, tracked in self._all()
            if not tracked.is_open and tracked.report.finding.id in findings
        ]

    def retire(self, subject: Subject, time: float) -> list[Report]:
        """The tool's calls are no longer analysed, so its detectors can't say when their findings heal."""
        raised = [(n, t) for n, t in self.subjects.get(subject, {}).items() if n == t.report.finding.id]
        for name, _ in raised:
            self._drop(subject, name)
        return [_ended(tracked.report, "retired", time) for _, tracked in raised if tracked.is_open]

    def forget(self, findings: Container[str]) -> None:
        for subject, name, tracked in self._all():
            if tracked.report.finding.id in findings:
                self._drop(subject, name)

    def _track(self, name: str, report: Report, clock: float) -> Report:
        finding = report.finding
        subject = (finding.tool, finding.environment)
        known = self.subjects.get(subject, {}).get(name)
        if finding.ended_at is not None:
            if known:
                self._drop(subject, name)
        elif known and known.is_open:
            earlier, known.report = known.report.finding, report
            return replace(
                report, is_news=(earlier.severity, earlier.covers) != (finding.severity, finding.covers)
            )
        else:
            since = max(report.time, clock)  # in a backlog, it is only raised now
            self.subjects.setdefault(subject, {})[name] = Tracked(report, since, since)
        return report

    def _drop(self, subject: Subject, name: str) -> None:
        del self.subjects[subject][name]
        if not self.subjects[subject]:
            del self.subjects[subject]

    def _all(self) -> Iterator[tuple[Subject, str, Tracked]]:
        return iter([(s, name, each) for s, named in self.subjects.items() for name, each in named.items()])


def _ended(report: Report, ending: Ending, time: float) -> Report:
    time = max(time, report.finding.detected_at)
    return replace(report, time=time, finding=replace(report.finding, ended_at=time, ending=ending))


def _reopened(report: Report, time: float) -> Report:
    return replace(report, time=time, finding=replace(report.finding, ended_at=None, ending=None))
