"""Calls that broke a declared contract. One is enough, since a contract needs no statistics."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import ClassVar, Final

import msgspec

from toolpulse.baseline.counts import SEEN, added
from toolpulse.calls import DAY, UNKNOWN, Breach
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import CallRange, Detector, ToolView
from toolpulse.detect.phrases import subject
from toolpulse.detect.recovery import HEALING_TIME
from toolpulse.profile.arrays import Array

BROKEN: Final = "broken"
MOST_RECORDS: Final = 100
RECORD_MEMORY: Final = 7 * DAY
FEWEST_CLEAN_CALLS: Final = 10
CLEAN_GAPS: Final = 5  # times the usual number of calls between breaches, so that a rare one doesn't flap


class Record(msgspec.Struct):
    """One rule's breaches. Calls are counted among those that were answered."""

    breach: Breach
    first_call: int
    last_call: int = 0
    last_time: float = 0.0
    hits: int = 0
    raised: bool = False
    accepted: bool = False


class ContractDetector(Detector):
    name: ClassVar[str] = "contracts"
    records: dict[str, Record] = {}
    answered: int = 0

    def on_calls(self, view: ToolView, call_range: CallRange) -> Iterator[Alarm]:
        profile, start, stop = call_range.profile, call_range.start, call_range.stop
        if not any(map(attrgetter("breaches"), profile.calls[start:stop])):
            self.answered += sum(profile.answered[start:stop])
            return
        for position in range(start, stop):
            call = profile.calls[position]
            self.answered += profile.answered[position]
            for breach in call.breaches:
                key = f"{breach.side} {breach.field} {breach.rule}"
                if key not in self.records and len(self.records) >= MOST_RECORDS:
                    continue
                record = self.records.setdefault(key, Record(breach, self.answered))
                record.last_call, record.last_time = self.answered, float(profile.times[position])
                record.hits += 1
                if not record.raised and not record.accepted:
                    record.raised = True
                    yield self._alarm(view, call_range, position, key)

    def _alarm(self, view: ToolView, call_range: CallRange, position: int, key: str) -> Alarm:
        record, call = self.records[key], call_range.profile.calls[position]
        alarm = view.alarm(self, "contract", record.last_time, record.last_time)
        finding = alarm.finding
        finding.side, finding.field = record.breach.side, record.breach.field
        finding.before, finding.after = "as declared", record.breach.rule
        finding.evidence = {"test": "contract", "key": key}
        alarm.headline = f"{subject(finding)} breaks its contract ({record.breach.rule})"
        alarm.position, alarm.onset_call, alarm.adoptable = (
            position,
            view.calls + position - call_range.start,
            False,
        )
        alarm.recovery.outcome, alarm.recovery.level, alarm.recovery.bad = BROKEN, 0.0, {BROKEN: 1, SEEN: 1}
        alarm.note_call(call, hit=True)
        return alarm

    def follow(self, view: ToolView, alarm: Alarm, call_range: CallRange, after: int) -> None:
        breach, recovery = self._record(alarm).breach, alarm.recovery
        for call in call_range.profile.calls[max(call_range.start, after + 1) : call_range.stop]:
            if breach in call.breaches:
                recovery.add_bad({BROKEN: 1, SEEN: 1}, call.time)
                alarm.note_call(call, hit=True)
            elif call.response is not UNKNOWN and not call.failed:
                recovery.calm = added(recovery.calm, {SEEN: 1})

    def has_healed(self, view: ToolView, alarm: Alarm, start: float, end: float) -> bool:
        record = self._record(alarm)
        usual_gap = (record.last_call - record.first_call) / max(record.hits - 1, 1)
        clean = self.answered - record.last_call >= max(FEWEST_CLEAN_CALLS, CLEAN_GAPS * usual_gap)
        record.raised = not (clean and end - record.last_time >= HEALING_TIME)
        return not record.raised

    def on_close(self, view: ToolView, window: Array, time: float) -> Iterable[Alarm]:
        self.records = {
            k: r for k, r in self.records.items() if r.raised or time - r.last_time < RECORD_MEMORY
        }
        return ()

    def on_taken_as_normal(self, alarm: Alarm) -> None:
        record = self._record(alarm)
        record.raised, record.accepted = False, True

    def on_reopened(self, alarm: Alarm) -> None:
        record = self._record(alarm)
        record.raised, record.accepted = True, False

    def on_forgotten(self, alarm: Alarm) -> None:
        self.records.pop(alarm.finding.evidence["key"], None)

    def _record(self, alarm: Alarm) -> Record:
        return self.records[alarm.finding.evidence["key"]]
