"""Turns the conditions that sources state into findings."""

from collections.abc import Iterator

import msgspec

from toolpulse.calls import Condition
from toolpulse.detect.alarm import stable_id
from toolpulse.findings import ADOPTION, Ending, Finding, Report


class Standing(msgspec.Struct):
    finding: Finding
    lapses_at: float | None
    taken_as_normal: bool = False  # so it stays quiet for as long as it goes on holding unchanged


class Conditions(msgspec.Struct):
    standing: dict[tuple[str, str, str, str, str | None], Standing] = {}

    def state(self, condition: Condition) -> Iterator[Report]:
        key = (condition.tool, condition.environment, condition.kind, condition.side, condition.field)
        known, time = self.standing.get(key), condition.time
        if known and known.taken_as_normal and condition.holds and condition.after == known.finding.after:
            return
        known = None if known is None or known.taken_as_normal else known
        if not condition.holds:
            self.standing.pop(key, None)
            if known:
                yield _ended(known, "healed", time)
            return
        shared = (
            "tool",
            "environment",
            "host",
            "kind",
            "side",
            "field",
            "severity",
            "summary",
            "before",
            "after",
        )
        finding = Finding(
            id=known.finding.id if known else stable_id(key, time),
            onset=known.finding.onset if known else time,
            detected_at=known.finding.detected_at if known else time,
            agents=list(condition.agents),
            evidence=condition.evidence,
            **{name: getattr(condition, name) for name in shared},
        )
        lapses_at = finding.detected_at + ADOPTION[finding.severity] if condition.lapses else None
        standing = self.standing[key] = Standing(finding, lapses_at)
        if condition.lapses and finding.severity == "notice":
            del self.standing[key]
            yield _ended(standing, "adopted", time)
        else:
            yield Report(time, finding)

    def advance(self, time: float) -> Iterator[Report]:
        for key, standing in list(self.standing.items()):
            if standing.lapses_at is not None and standing.lapses_at <= time:
                del self.standing[key]
                if not standing.taken_as_normal:
                    yield _ended(standing, "adopted", standing.lapses_at)

    def end(self, findings: set[str], ending: Ending, time: float) -> Iterator[Report]:
        for standing in self.standing.values():
            if standing.finding.id in findings and not standing.taken_as_normal:
                standing.taken_as_normal = True
                yield _ended(standing, ending, time)

    def forget(self, findings: set[str]) -> None:
        self.standing = {key: held for key, held in self.standing.items() if held.finding.id not in findings}


def _ended(standing: Standing, ending: Ending, time: float) -> Report:
    return Report(time, msgspec.structs.replace(standing.finding, ended_at=time, ending=ending))
