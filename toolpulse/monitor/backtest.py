"""What other settings would have made of the findings in the journal."""

from collections.abc import Iterable
from contextlib import closing
from typing import Literal, NamedTuple

from toolpulse.config import Settings
from toolpulse.findings import RANK, Incident, Report
from toolpulse.incidents.grouping import Grouping
from toolpulse.incidents.policy import Policy
from toolpulse.store import state
from toolpulse.store.sqlite import incidents, journal, tools


class Comparison(NamedTuple):
    """An incident as it was raised, as it would have been, or both."""

    recorded: Incident | None
    tested: Incident | None

    @property
    def incident(self) -> Incident:
        incident = self.tested or self.recorded
        assert incident is not None
        return incident

    @property
    def change(self) -> Literal["same", "louder", "quieter"]:
        before, after = (-1 if i is None else RANK[i.severity] for i in self)
        return "same" if before == after else "louder" if after > before else "quieter"


def backtest(settings: Settings, since: float | None, until: float | None) -> list[Comparison]:
    with closing(state.connect(settings.data_dir)) as db:
        db.execute("BEGIN")
        recorded = incidents.load_all(db)
        end = max((status.last_seen for status in tools.load_all(db)), default=0.0)
        tested = _raise(Policy(settings), journal.read(db), end)
    unmatched = sorted(recorded, key=lambda incident: incident.opened_at)
    comparisons = []
    for incident in tested:
        findings = {finding.id for finding in incident.findings}
        same = next((i for i in unmatched if findings.intersection(f.id for f in i.findings)), None)
        unmatched = [other for other in unmatched if other is not same]
        comparisons.append(Comparison(same, incident))
    comparisons += [Comparison(incident, None) for incident in unmatched]
    return sorted(
        (
            comparison
            for comparison in comparisons
            if (since or 0) <= comparison.incident.opened_at < (until or float("inf"))
            and any(incident and incident.severity != "notice" for incident in comparison)
        ),
        key=lambda comparison: comparison.incident.opened_at,
    )


def _raise(policy: Policy, reports: Iterable[Report], end: float) -> list[Incident]:
    grouping = Grouping(policy, [])
    changed = [*grouping.file(reports), *grouping.advance(end)]
    return list({incident.id: incident for incident in changed}.values())
