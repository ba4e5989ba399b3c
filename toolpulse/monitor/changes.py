"""What a step of the pipeline has changed, until a commit stores it."""

from collections import Counter
from dataclasses import dataclass, field

from toolpulse.findings import Incident, Report
from toolpulse.incidents.lifecycle import Subject
from toolpulse.monitor.rows import Rows
from toolpulse.probe_runs import ProbeRun


@dataclass
class Changes:
    rows: Rows = field(default_factory=Rows)
    probe_runs: list[ProbeRun] = field(default_factory=list)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by counter and label
    reports: list[Report] = field(default_factory=list)  # once filed, only those that are news
    incidents: dict[str, Incident] = field(default_factory=dict)
    tools: set[Subject] = field(default_factory=set)  # whose state must be saved
    removed: set[Subject] = field(default_factory=set)
    forgotten: set[str] = field(default_factory=set)  # findings that were purged

    def add(self, later: "Changes") -> None:
        self.rows.extend(later.rows)
        self.probe_runs += later.probe_runs
        self.counts.update(later.counts)
        self.reports += later.reports
        self.incidents |= later.incidents
        self.tools |= later.tools
        self.removed |= later.removed
        self.forgotten |= later.forgotten

    def __bool__(self) -> bool:
        parts = (self.probe_runs, +self.counts, self.reports, self.incidents, self.tools, self.removed)
        return self.rows.calls > 0 or any(parts)
