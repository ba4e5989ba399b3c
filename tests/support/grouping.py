"""Findings made by hand, and the incidents that they are grouped into."""

from msgspec.structs import replace

from tests.support.histories import settings
from toolpulse.findings import Finding, Report
from toolpulse.incidents.grouping import Grouping
from toolpulse.incidents.policy import Policy

T = 1_700_000_000.0  # 22:13 UTC


def finding(name, severity="page", onset=T, **fields):
    fields = {"tool": "search", "kind": "type", "field": name, "summary": f"`{name}` broke"} | fields
    return Finding(id=name, severity=severity, onset=onset, **{"detected_at": onset + 10} | fields)


class Grouped:
    def __init__(self, **values):
        self.grouping, self._incidents, self._open = Grouping(Policy(settings(**values)), []), {}, {}

    @property
    def incidents(self):
        return list(self._incidents.values())

    def open(self, found, call=1, **facts):
        self._open[found.id] = Report(found.detected_at, found, call, call, **facts)
        return self._keep(self.grouping.file([self._open[found.id]]))

    def end(self, found, time, ending="healed"):
        ended = replace(found, ended_at=time, ending=ending)
        return self._keep(self.grouping.file([replace(self._open.pop(found.id), time=time, finding=ended)]))

    def mute(self, *mutes, time=T):
        return self._keep(self.grouping.review(self._open.values(), mutes, time))

    def wait(self, time):
        return self._keep(self.grouping.advance(time))

    def _keep(self, changed):
        self._incidents |= {incident.id: incident for incident in changed}
        return self
