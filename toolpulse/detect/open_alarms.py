"""A tool's open alarms: how they become findings, and when those no longer hold."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from typing import Final

from toolpulse.baseline.counts import SEEN, shares
from toolpulse.baseline.past import Healed, NewNormal
from toolpulse.calls import HOUR, Severity
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.blame import blame, confined
from toolpulse.detect.exemptions import grade
from toolpulse.detect.following import follow
from toolpulse.detect.interface import CallRange, Detector, ToolView
from toolpulse.detect.merging import merge
from toolpulse.detect.recovery import HEALING_TIME, PAUSE_FACTOR
from toolpulse.detect.shift_wording import bin_name
from toolpulse.detect.takeover import add_quote
from toolpulse.findings import RANK, Ending, Report
from toolpulse.profile.vocabulary import BINNED, VOID

MOST_ALARMS: Final = 2000
MOST_OUTCOMES_SHOWN: Final = 40
USUAL_SHARE: Final = 0.01
# Trouble that is back this soon had only paused, and must now stay away for longer, up to a limit.
RELAPSE_WITHIN: Final = 12 * HOUR
LONGEST_CALM: Final[dict[Severity, int]] = {"page": 3 * HOUR, "warning": 12 * HOUR, "notice": 0}
CLEAN_CALLS_OF_HIT_AGENTS: Final = 5


@dataclass(frozen=True)
class OpenAlarms:
    """Works on `view.alarms`. A finding is a leading alarm, and those that it speaks for."""

    view: ToolView
    detectors: Mapping[str, Detector]

    def open(self, alarms: list[Alarm], call_range: CallRange | None = None) -> list[Report]:
        view, order, reports = self.view, list(self.detectors), []
        alarms.sort(
            key=lambda a: (
                a.position,
                order.index(a.detector),
                a.finding.field or "",
                str(a.recovery.outcome),
            )
        )
        alarms = _without_repeats(alarms, view.alarms)
        for position, together in groupby(alarms, key=lambda alarm: alarm.position):
            new = _without_twins(view.alarms, together)[: max(0, MOST_ALARMS - len(view.alarms))]
            for alarm in new:
                self._prepare(alarm)
                if call_range:
                    add_quote(view, alarm, call_range.profile, position)
            merge(view, new, call_range.profile.counts[:, position] if call_range else None)
            calls = view.calls + (position - call_range.start if call_range else 0)
            view.alarms.extend(alarm for alarm in new if not alarm.over)
            reports += [
                self._report(alarm, alarm.finding.detected_at, calls, "adopted" if alarm.over else None)
                for alarm in new
                if alarm.lead is None
            ]
        if call_range:
            for alarm in alarms:
                follow(self.detectors[alarm.detector], view, alarm, call_range, alarm.position)
        return reports

    def close_window(self, start: float, end: float) -> list[Report]:
        view, reports = self.view, []
        for alarm in view.alarms:
            if not alarm.over:
                healed = self.detectors[alarm.detector].has_healed(view, alarm, start, end)
                alarm.over = healed and not _awaits_its_agents(alarm)
        for lead, *others in self._findings():
            ongoing = [alarm for alarm in (lead, *others) if not alarm.over]
            ending: Ending | None = None
            if not ongoing:
                ending = "healed"
                view.past.healed += [_healed(alarm, lead, end) for alarm in (lead, *others)]
            elif all((view.field(alarm).retired or end) < end for alarm in ongoing):
                ending = "retired"
            for alarm in ongoing:
                severity, exemption = grade(view, alarm)
                if RANK[severity] > RANK[lead.finding.severity]:
                    lead.finding.severity, lead.finding.exemption = severity, exemption
            reports.append(self._report(lead, end, view.calls, ending))
            if ending:
                self.remove(lead.finding.id)
        return reports

    def reports(self, time: float) -> list[Report]:
        """The latest numbers, without waiting for the window to close."""
        return [self._report(alarm, time, self.view.calls) for alarm in self.view.alarms if not alarm.lead]

    def take_as_normal(self, finding: str, time: float) -> list[Alarm]:
        alarms = self.remove(finding)
        for alarm in (alarm for alarm in alarms if not alarm.over):
            self.detectors[alarm.detector].on_taken_as_normal(alarm)
            if alarm.signal != VOID:
                recovery = alarm.recovery
                outcomes = [name for name, share in recovery.normal.items() if share >= USUAL_SHARE]
                outcomes += [] if recovery.outcome is None else [recovery.outcome]
                counts = alarm.scope.whole if alarm.scope else recovery.current
                normal = NewNormal(alarm.signal, alarm.finding.onset, time, counts, outcomes)
                self.view.past.normals.append(normal)
        return alarms

    def reopen(self, alarms: list[Alarm]) -> None:
        """The reverse of `take_as_normal`."""
        past, undone = self.view.past, {(alarm.signal, alarm.finding.onset) for alarm in alarms}
        past.normals = [normal for normal in past.normals if (normal.signal, normal.onset) not in undone]
        self.view.alarms.extend(alarms)
        for alarm in (alarm for alarm in alarms if not alarm.over):
            self.detectors[alarm.detector].on_reopened(alarm)

    def remove(self, finding: str) -> list[Alarm]:
        alarms = self.view.alarms
        removed = [alarm for alarm in alarms if (alarm.lead or alarm.finding.id) == finding]
        alarms[:] = [alarm for alarm in alarms if (alarm.lead or alarm.finding.id) != finding]
        return removed

    def _findings(self) -> list[list[Alarm]]:
        findings = {alarm.finding.id: [alarm] for alarm in self.view.alarms if not alarm.lead}
        for alarm in self.view.alarms:
            if alarm.lead:
                findings[alarm.lead].append(alarm)
        return list(findings.values())

    def _prepare(self, alarm: Alarm) -> None:
        view, finding, recovery = self.view, alarm.finding, alarm.recovery
        view.identify(alarm)
        finding.severity, finding.exemption = grade(view, alarm)
        recovery.last_bad_at = finding.detected_at
        for earlier in view.past.healed_before(alarm.signal, recovery.outcome):
            if (away := finding.onset - earlier.onset - earlier.duration) < RELAPSE_WITHIN:
                calm = min(PAUSE_FACTOR * (away + HEALING_TIME), LONGEST_CALM[finding.severity])
                recovery.least_calm_seconds = max(recovery.least_calm_seconds, calm)

    def _report(self, alarm: Alarm, time: float, calls: int, ending: Ending | None = None) -> Report:
        view, finding, recovery = self.view, alarm.finding, alarm.recovery
        if where := finding.evidence.pop("where", None):
            finding.summary = finding.summary.replace(f", {where}", "")
        self.detectors[alarm.detector].describe(view, alarm)
        if alarm.scope:  # it goes with the claim, before any evidence
            where = finding.evidence["where"] = alarm.scope.phrase
            claim, *evidence = (
                finding.summary.partition(": it held") if finding.kind == "relation" else [finding.summary]
            )
            finding.summary = f"{claim}, {where}{''.join(evidence)}"
        if reply := finding.evidence.get("reply"):
            finding.summary += f": “{reply}”"
        finding.agents = alarm.hit_agents
        finding.origin, finding.origin_reason = blame(view, alarm)
        finding.clean_calls = recovery.clean_calls
        finding.last_bad_at = recovery.last_bad_at if finding.clean_calls else None
        if alarm.signal != VOID and recovery.bad:
            finding.evidence |= _histograms(view, alarm)
        reported = deepcopy(finding)
        reported.ended_at, reported.ending = (max(time, finding.detected_at) if ending else None), ending
        idle_since = view.history.idle_since(finding.onset)
        return Report(
            time, reported, alarm.onset_call, calls, adoptable=alarm.adoptable, idle_since=idle_since
        )


def _without_repeats(alarms: list[Alarm], known: list[Alarm]) -> list[Alarm]:
    """The fast test and the session test may both find one outcome. The first to do so follows it."""
    firsts = {(alarm.signal, alarm.recovery.outcome): alarm for alarm in reversed([*known, *alarms])}
    return [
        alarm
        for alarm in alarms
        if alarm.signal == VOID
        or alarm.recovery.outcome is None
        or firsts[alarm.signal, alarm.recovery.outcome] is alarm
    ]


def _without_twins(earlier: list[Alarm], alarms: Iterable[Alarm]) -> list[Alarm]:
    """The test of a slice and that of the whole tool may find one change in one range of calls."""
    new: list[Alarm] = []
    for alarm in alarms:
        about = (alarm.signal, alarm.recovery.outcome)
        if not any(
            (a.scope or alarm.scope) and (a.signal, a.recovery.outcome) == about for a in earlier + new
        ):
            new.append(alarm)
    return new


def _awaits_its_agents(alarm: Alarm) -> bool:
    """A break that only some agents get is not over because they have paused."""
    hit = confined(alarm.agents) if alarm.finding.severity == "page" else []
    clean = sum(calls for (agent, _), calls in alarm.since_last_hit.items() if agent in hit)
    return bool(hit) and clean < CLEAN_CALLS_OF_HIT_AGENTS


def _healed(alarm: Alarm, lead: Alarm, time: float) -> Healed:
    onset, agents = alarm.finding.onset, alarm.hit_agents if alarm.finding.origin == "caller" else []
    paged = lead.finding.severity == "page"
    return Healed(alarm.signal, alarm.recovery.outcome, onset, time - onset, agents, paged)


def _histograms(view: ToolView, alarm: Alarm) -> dict[str, dict[str, float]]:
    recovery, aspect = alarm.recovery, view.signal(alarm).aspect
    counts = recovery.current
    observed = shares(counts)
    if recovery.outcome is not None:
        observed = {name: min(1.0, counts[name] / max(counts.get(SEEN, 0), 1)) for name in observed}
    ranked = sorted(
        {*observed, *recovery.normal}, key=lambda n: (-observed.get(n, 0) - recovery.normal.get(n, 0), str(n))
    )
    outcomes = ranked[:MOST_OUTCOMES_SHOWN]
    names = (
        {n: bin_name(int(n), aspect) for n in sorted(outcomes)}
        if aspect in BINNED
        else {n: str(n) for n in outcomes}
    )
    return {
        title: {name: round(side.get(outcome, 0.0), 4) for outcome, name in names.items()}
        for title, side in (("baseline", recovery.normal), ("observed", observed))
    }
