"""Says how capture can tell, from one answer and with no baseline, that it shows a finding."""

from collections.abc import Sequence
from math import ceil, log
from typing import Final

import msgspec

from toolpulse.calls import Breach, Call
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.detection import Detection
from toolpulse.detect.detectors.contracts import ContractDetector
from toolpulse.detect.detectors.enums import other_spelling
from toolpulse.detect.interface import ToolView
from toolpulse.detect.signs import REPLY
from toolpulse.monitor.shielding import declared
from toolpulse.monitor.shielding.habits import Habits
from toolpulse.paths import Path
from toolpulse.profile.replies import Reply
from toolpulse.profile.vocabulary import VOID, Aspect
from toolpulse.shield.shapes import FORMAT, SPELLING, VALUE, Misfit
from toolpulse.shield.steps import field_name
from toolpulse.shield.symptoms import ANY_WORD, EMPTY, ERROR_BODY, MARK, SymptomData, features

MOST_REPLIES: Final = 16
# What healthy answers show too is blocked only in a run that a healthy tool has this small a chance of.
RUN_CHANCE: Final = 1e-5
SHORTEST_RUN: Final = 3

_PROBLEMS: Final = {Aspect.TYPE: "", Aspect.PRESENCE: "", Aspect.FORMAT: FORMAT, Aspect.VALUE: VALUE}
_WHOLE: Final = {Aspect.ERROR_BODY: ERROR_BODY, Aspect.EMPTY: EMPTY}
_SAID_IN_TEXT: Final = (Aspect.ERROR_TEXT, Aspect.EMPTY_TEXT)


class Texts(msgspec.Struct):
    """What the broken texts of one finding have had in common."""

    replies: dict[int, list[int]] = {}  # templates, by the monitor's id for each
    lacks: list[str] | None = None
    has: list[str] = []

    def learn(
        self, view: ToolView, alarms: Sequence[Alarm], call: Call, reply: Reply | None, habits: Habits
    ) -> None:
        if reply and any(_is_about_replies(view, alarm) for alarm in alarms):
            if reply.id in self.replies or len(self.replies) < MOST_REPLIES:
                pairs = zip(self.replies.get(reply.id, reply.words), reply.words, strict=True)
                self.replies[reply.id] = [word if word == other else ANY_WORD for word, other in pairs]
        elif type(call.response) is str and not (reply and reply.means) and _needs_features(view, alarms):
            found = features(call.response)
            if self.lacks is None:
                lost = [test for alarm in alarms for test in alarm.tests if test.startswith(MARK)]
                self.lacks, self.has = lost or habits.frame, sorted(found)
            self.lacks = [feature for feature in self.lacks if feature not in found]
            self.has = [feature for feature in self.has if feature in found]

    @property
    def symptoms(self) -> list[SymptomData]:
        found: list[SymptomData] = [{"replies": list(self.replies.values())}] if self.replies else []
        return [*found, {"features": [self.lacks, self.has]}] if self.lacks else found


def of_alarms(detection: Detection, alarms: Sequence[Alarm]) -> list[SymptomData]:
    """Those that need no sample."""
    view = detection.view()
    aspects = {view.signal(alarm).aspect for alarm in alarms if alarm.signal != VOID}
    found: list[SymptomData] = [{"whole": name} for aspect, name in _WHOLE.items() if aspect in aspects]
    places = dict.fromkeys(misfit for alarm in alarms for misfit in misfits(detection, alarm))
    return found + [{"misfit": [field_name(path), problem]} for path, problem in places]


def misfits(detection: Detection, alarm: Alarm) -> list[Misfit]:
    view = detection.view()
    if alarm.finding.side != "response":
        return []
    if found := breach_of(detection, alarm):
        return declared.misfits_of(*found)
    if alarm.signal == VOID or alarm.recovery.outcome is None:
        return []
    field, aspect = view.field(alarm), view.signal(alarm).aspect
    if field.root != "response" or aspect not in _PROBLEMS or (field.path and view.layout.vocabulary.reader):
        return []
    is_respelled = aspect is Aspect.VALUE and other_spelling(alarm) is not None
    return [(field.path, SPELLING if is_respelled else f"{_PROBLEMS[aspect]}{alarm.recovery.outcome}")]


def breach_of(detection: Detection, alarm: Alarm) -> tuple[Breach, Path] | None:
    """A contract's alarm, and the place in the answer that it is about."""
    detector, vocabulary = detection.detectors[alarm.detector], detection.profiler.vocabulary
    if not isinstance(detector, ContractDetector) or alarm.finding.side != "response" or vocabulary.reader:
        return None
    breach = detector.records[alarm.finding.evidence["key"]].breach
    path = declared.path_of(breach)
    # An MCP server's schema is about its structuredContent, which may wrap the answer.
    is_wrapped = path[:1] == ("result",) and path[1:] and "result" not in vocabulary.root("response").children
    return breach, path[1:] if is_wrapped else path


def run_needed(alarms: Sequence[Alarm]) -> int:
    """How many answers in a row must show the finding before one is blocked."""
    shares = (a.recovery.normal.get(a.recovery.outcome or "", a.finding.baseline_share or 0) for a in alarms)
    usual = min(max(shares), 0.9)
    return max(SHORTEST_RUN, ceil(log(RUN_CHANCE) / log(usual))) if usual else 0


def _is_about_replies(view: ToolView, alarm: Alarm) -> bool:
    if alarm.signal == VOID:
        return any(test.startswith(REPLY) for test in alarm.tests)
    return view.signal(alarm).aspect in _SAID_IN_TEXT


def _needs_features(view: ToolView, alarms: Sequence[Alarm]) -> bool:
    """Whether the finding is about a text's marks, its format, or the fields that were read from it."""

    def is_within_text(alarm: Alarm) -> bool:
        if alarm.signal == VOID:
            return any(test.startswith(MARK) for test in alarm.tests)
        field, aspect = view.field(alarm), view.signal(alarm).aspect
        is_read = bool(field.path and view.layout.vocabulary.reader)
        return field.root == "response" and (is_read or aspect in (Aspect.TEXT_FORMAT, Aspect.TEXT_TYPE))

    return any(map(is_within_text, alarms))
