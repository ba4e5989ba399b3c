"""A tool's open alarms: how they become findings, and how those end."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import groupby
from typing import Final

from toolpulse.calls import WINDOW, Severity
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.blame import blame, is_a_job_of_its_own
from toolpulse.detect.course import SEEN, shares
from toolpulse.detect.merging import merge
from toolpulse.detect.scene import Detector, Scene, Stretch
from toolpulse.detect.shifts import bin_name
from toolpulse.findings import ADOPTION, RANK, Ending, Report
from toolpulse.profile.vocabulary import BINNED, VOID

MOST_ALARMS: Final = 2000
MOST_OUTCOMES_SHOWN: Final = 40


class Docket:
    """Works on `scene.alarms`, and collects what there is to tell in `reports`."""

    def __init__(self, detectors: dict[str, Detector]) -> None:
        self.detectors = detectors
        self.reports: list[Report] = []

    def open(self, scene: Scene, alarms: list[Alarm], stretch: Stretch | None = None) -> None:
        order = list(self.detectors)
        alarms.sort(
            key=lambda a: (a.position, order.index(a.detector), a.finding.field or "", str(a.course.outcome))
        )
        for position, together in groupby(alarms, key=lambda alarm: alarm.position):
            new = list(together)[: max(0, MOST_ALARMS - len(scene.alarms))]
            for alarm in new:
                scene.identify(alarm)
                alarm.finding.severity = self._grade(scene, alarm, alarm.finding.detected_at)
            merge(scene, new, stretch.profile.counts[:, position] if stretch else None)
            calls = scene.calls + (position - stretch.start if stretch else 0)
            for alarm in new:
                if alarm.over:
                    alarm.finding.ended_at, alarm.finding.ending = alarm.finding.detected_at, "adopted"
                else:
                    scene.alarms.append(alarm)
                if alarm.lead is None:
                    self._report(scene, alarm, alarm.finding.detected_at, calls)
        for alarm in alarms if stretch else ():
            assert stretch is not None
            self.detectors[alarm.detector].follow(scene, alarm, stretch, alarm.position)

    def close_window(self, scene: Scene, start: float, end: float) -> None:
        for alarm in scene.alarms:
            if not alarm.over:
                alarm.over = self.detectors[alarm.detector].has_healed(scene, alarm, start, end)
        for lead, members in self._findings(scene):
            if all(alarm.over for alarm in members):
                if lead.finding.severity != "page":
                    for alarm in members:
                        scene.memory.note_healed(alarm, end)
                self._end(scene, members, "healed", end)
            elif all(alarm.over or (scene.field(alarm).retired or end) < end for alarm in members):
                self._end(scene, members, "retired", end)
            else:
                grades = [self._grade(scene, alarm, end) for alarm in members if not alarm.over]
                lead.finding.severity = max(lead.finding.severity, *grades, key=RANK.__getitem__)
                self._report(scene, lead, end, scene.calls)

    def adopt_lasting(self, scene: Scene, until: float) -> None:
        for lead, members in self._findings(scene):
            due = lead.finding.detected_at + ADOPTION[lead.finding.severity] + lead.downtime
            time = (due // WINDOW + 1) * WINDOW
            if lead.adoptable and time <= until:
                self._take_as_normal(scene, members, "adopted", time)

    def end(self, scene: Scene, findings: set[str], ending: Ending, time: float) -> None:
        for lead, members in self._findings(scene):
            if lead.finding.id in findings:
                self._take_as_normal(scene, members, ending, time)

    def refresh(self, scene: Scene, time: float) -> None:
        """Report the latest numbers, without waiting for the window to close."""
        for lead, _ in self._findings(scene):
            self._report(scene, lead, time, scene.calls)

    def _findings(self, scene: Scene) -> Iterator[tuple[Alarm, list[Alarm]]]:
        members: dict[str, list[Alarm]] = {
            alarm.finding.id: [alarm] for alarm in scene.alarms if not alarm.lead
        }
        for alarm in scene.alarms:
            if alarm.lead:
                members[alarm.lead].append(alarm)
        return ((group[0], group) for group in members.values())

    def _take_as_normal(self, scene: Scene, members: list[Alarm], ending: Ending, time: float) -> None:
        for alarm in members:
            if not alarm.over:
                self.detectors[alarm.detector].on_taken_as_normal(alarm)
                if alarm.signal != VOID:
                    scene.memory.take_as_normal(alarm, time)
        self._end(scene, members, ending, time)

    def _end(self, scene: Scene, members: list[Alarm], ending: Ending, time: float) -> None:
        lead = members[0]
        lead.finding.ended_at, lead.finding.ending = time, ending
        scene.alarms[:] = [
            alarm for alarm in scene.alarms if lead.finding.id not in (alarm.finding.id, alarm.lead)
        ]
        self._report(scene, lead, time, scene.calls)

    def _grade(self, scene: Scene, alarm: Alarm, time: float) -> Severity:
        severity = self.detectors[alarm.detector].grade(scene, alarm)
        if severity == "page" and alarm.detector == "shape" and is_a_job_of_its_own(scene, alarm):
            severity = "warning"
        return "notice" if severity == "warning" and scene.memory.is_habit(alarm, time) else severity

    def _report(self, scene: Scene, alarm: Alarm, time: float, calls: int) -> None:
        finding = alarm.finding
        self.detectors[alarm.detector].describe(scene, alarm)
        finding.agents = alarm.hit_agents
        finding.origin, finding.origin_reason = blame(scene, alarm)
        if alarm.signal != VOID and alarm.course.bad:
            finding.evidence |= _histograms(scene, alarm)
        self.reports.append(Report(time, deepcopy(finding), alarm.onset_call, calls))


def _histograms(scene: Scene, alarm: Alarm) -> dict[str, dict[str, float]]:
    course, aspect = alarm.course, scene.signal(alarm).aspect
    counts = course.current
    observed = shares(counts)
    if course.outcome is not None:
        observed = {name: min(1.0, counts[name] / max(counts.get(SEEN, 0), 1)) for name in observed}
    ranked = sorted(
        {*observed, *course.normal}, key=lambda n: (-observed.get(n, 0) - course.normal.get(n, 0), str(n))
    )
    outcomes = ranked[:MOST_OUTCOMES_SHOWN]
    names = (
        {n: bin_name(int(n), aspect) for n in sorted(outcomes)}
        if aspect in BINNED
        else {n: str(n) for n in outcomes}
    )
    return {
        title: {name: round(side.get(outcome, 0.0), 4) for outcome, name in names.items()}
        for title, side in (("baseline", course.normal), ("observed", observed))
    }
