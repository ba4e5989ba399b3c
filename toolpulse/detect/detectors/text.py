"""Text that breaks: one short reply takes over, a label is gone, or the characters change."""

from collections.abc import Iterable
from math import inf
from typing import ClassVar, Final

import numpy as np

from toolpulse.answers.marks import LATIN, Mark, is_garbled, marks, prose, script
from toolpulse.answers.templates import Template, is_message
from toolpulse.baseline.frame import is_queried_column
from toolpulse.baseline.past import REVERT_MEMORY
from toolpulse.baseline.sessions import SESSIONS_TO_LEARN
from toolpulse.calls import UNKNOWN, Call
from toolpulse.detect import takeover
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import NEARLY_ALL, CallRange, ToolView
from toolpulse.detect.phrases import listed
from toolpulse.detect.session_test import CONSTANT_FROM, NOVEL, SessionDetector, Surprise
from toolpulse.profile.arrays import Array
from toolpulse.profile.profiler import Profile
from toolpulse.profile.replies import RECURS_FROM, Reply, quote
from toolpulse.redact import MAX_SCANNED_TEXT, excerpt, without_echoes
from toolpulse.wording import percent

MOST_MARKS: Final = 128
MOST_TEMPLATES: Final = 48
FRAME_FROM: Final = 0.9  # of a tool's texts, for the loss of a mark to page
USUAL_FROM: Final = 0.75  # the same, for its replacement to warn
NAMED_FROM: Final = 4  # sessions, before which a mark may be somebody's data
DEEPEST_ROW: Final = 3
LONGEST_NAME: Final = 60
SCRIPT_SHARE: Final = 0.75  # of sessions, since some callers always ask in other languages

# Signs. A test is named after the sign of its hits, or for a mark, of its misses.
ANSWER: Final = "answer"
SHORT: Final = "short"  # and a message
TEXT: Final = "text"  # an answer that should have the marks
PROSE: Final = "prose"
ERROR: Final = "reply error"
GARBLED: Final = "garbled"
_REPLY, _MARK, _SCRIPT = "reply ", "mark ", "script "


class TextDetector(SessionDetector):
    name: ClassVar[str] = "text"
    templates: dict[str, Template] = {}  # by sign
    marks: dict[str, str] = {}  # the name of each, if it may be stored
    former: dict[float, list[str]] = {}  # the signs that were usual before each accepted onset

    @property
    def normal_since(self) -> float:
        return max(self.former, default=-inf)

    @property
    def normal_sessions(self) -> Array:
        """The indices of the sessions that had an answer, since the last accepted change."""
        starts = np.array([session.start for session in self.sample.sessions])
        return np.flatnonzero((self.sample.counts(ANSWER) > 0) & (starts >= self.normal_since))

    def counts(self, test: str) -> tuple[Array, Array]:
        shown = self.sample.counts(test)
        if test.startswith(_MARK):
            texts = self.sample.counts(TEXT)
            return texts - shown, texts
        return shown, self.sample.counts(ANSWER if test.startswith(_REPLY) else PROSE)

    def observe(
        self, view: ToolView, call_range: CallRange, position: int, index: int, raised: dict[str, Alarm]
    ) -> Iterable[Alarm]:
        profile = call_range.profile
        call, reply = profile.calls[position], profile.replies[position]
        if self.sample.sessions[index].calls == 1:
            self._make_room(raised, profile.shape_only)
        if call.failed or call.response is UNKNOWN or (not call.response and call.response != 0):
            return
        self.sample.count(ANSWER, index)
        shown = (
            {_MARK + mark.hash: mark for mark in marks(call.response)} if type(call.response) is str else {}
        )
        replies = self._count_reply(reply, index) if reply else []
        lost = []
        if type(call.response) is str and not (
            profile.contents[position].empty or (reply and (reply.means or not shown))
        ):
            lost = self._count_marks(shown, call, index, profile.shape_only)
        looks = _looks(call) if self.sample.signs[ANSWER][index] == 1 else []
        for sign in looks:
            self.sample.count(sign, index)
        for test, earlier in raised.items():
            if test == earlier.tests[0]:
                earlier.note_call(call, test in (*replies, *lost, *looks))
        time = float(profile.times[position])
        if reply and not any(sign in raised for sign in replies):
            for sign in replies:
                if alarm := self._takeover(view, profile, position, sign, reply, shown):
                    yield alarm
                    break
        if alarm := self._lost_marks(view, [sign for sign in lost if sign not in raised], shown, time):
            yield alarm
        for sign in looks[1:]:
            if sign not in raised and (alarm := self._new_look(view, sign, time)):
                yield alarm

    def frame(self, sessions: Array, least: float | None = None) -> list[str]:
        """The marks that nearly every text of these sessions had, or else that share of them."""
        texts = self.sample.counts(TEXT)
        sessions = sessions[texts[sessions] > 0]
        if len(sessions) < SESSIONS_TO_LEARN:
            return []
        least = least or (CONSTANT_FROM if self.is_open_ended(sessions) else FRAME_FROM)
        return [
            sign
            for sign in self.marks
            if (self.sample.counts(sign)[sessions] / texts[sessions]).mean() >= least
        ]

    def _count_reply(self, reply: Reply, index: int) -> list[str]:
        sign = f"{_REPLY}{reply.id:x}"
        self.templates.setdefault(sign, reply.words)
        signs = [sign, ERROR] if reply.means == "error" else [sign]
        for counted in [SHORT] * is_message(reply.words) + signs:
            self.sample.count(counted, index)
        return signs

    def _count_marks(self, shown: dict[str, Mark], call: Call, index: int, shape_only: bool) -> list[str]:
        """Returns the known marks that the text lacks."""
        sample = self.sample
        if ("response", None) in call.masked and len(call.response) > MAX_SCANNED_TEXT:
            return []  # a fleet's sender has replaced all but its start
        sample.count(TEXT, index)
        if not self.marks.keys() >= shown.keys():
            sample.count(NOVEL, index)
        for sign, mark in shown.items():
            if sign in self.marks or len(self.marks) < MOST_MARKS:
                sample.count(sign, index)
                if (
                    not self.marks.setdefault(sign, "")
                    and not shape_only
                    and sample.sessions_with(sign) >= NAMED_FROM
                ):
                    self.marks[sign] = (
                        f"{mark.noun} {excerpt(without_echoes(mark.name, call.request), LONGEST_NAME)}"
                    )
        return [sign for sign in self.marks if sign not in shown]

    def _takeover(
        self, view: ToolView, profile: Profile, position: int, sign: str, reply: Reply, shown: dict[str, Mark]
    ) -> Alarm | None:
        found = self._surprise_of(view, sign)
        if found is None:
            return None
        last_healthy = self.sample.sessions[found.before[-1]].start
        if takeover.is_ordinary_json(view, profile, position, found.polled, last_healthy + 1e-3):
            return None
        severity = takeover.severity(reply, self._usual(sign, found, shown))
        if severity is None:
            return None
        alarm = self.raise_alarm(view, "takeover", sign, found, float(profile.times[position]))
        finding = alarm.finding
        if self._was_usual(sign):
            alarm.doubt = "revert"
        elif reply.asked_for or severity != "page":
            alarm.doubt = "asked_for" if reply.asked_for else "short_answers"
        finding.evidence["reply"] = "" if profile.shape_only else quote(profile.calls[position])
        finding.before, finding.after = (
            "other answers",
            "an error text" if sign == ERROR else "the same short text",
        )
        alarm.headline = f"get {finding.after}"
        return alarm

    def _usual(self, sign: str, found: Surprise, shown: dict[str, Mark]) -> takeover.Usual:
        def among(counted: str) -> Array:
            return (
                self.sample.counts(counted)[found.before] / self.sample.counts(ANSWER)[found.before]
            ).round(6)

        others = max(1 - found.usual, 1e-6)
        recurring = [
            (float(shares.mean()) / others, words)
            for other, words in self.templates.items()
            if other != sign and np.count_nonzero(shares := among(other)) >= RECURS_FROM
        ]
        frame = self.frame(found.before)
        kept = 2 * sum(mark in shown for mark in frame) >= len(frame) if frame else None
        short = (float(among(SHORT).mean()) - found.usual) / others
        return takeover.Usual(found.polled, found.usual, short, recurring, kept)

    def _lost_marks(
        self, view: ToolView, lost: list[str], shown: dict[str, Mark], time: float
    ) -> Alarm | None:
        lost = [sign for sign in lost if self.sample.sessions_with(sign) >= USUAL_FROM * SESSIONS_TO_LEARN]
        for sign in lost:
            found = self.surprise(view, sign, self.normal_since)
            if found is None or sign not in (usual := self._usual_marks(view, found)):
                continue
            # The marks that went with it are one change, though they may lack a session's evidence yet.
            hits = np.count_nonzero(found.hits[found.latest])
            gone = [
                s for s in usual if s in lost and 2 * np.count_nonzero(self.counts(s)[0][found.latest]) > hits
            ]
            new = [
                other
                for other in shown
                if not (counts := self.sample.counts(other))[found.before].any()
                and np.count_nonzero(counts[found.latest]) > hits / 2
            ]
            was_constant = not set(gone).isdisjoint(self.frame(found.before))
            if not was_constant and not new:
                continue  # it takes a successor to tell its loss from a change of subject
            alarm = self.raise_alarm(view, "label", sign, found, time)
            alarm.tests = gone
            if any(self._was_usual(other) for other in shown if other not in usual):
                alarm.doubt = "revert"
            elif not was_constant:
                alarm.doubt = "was_common"
            self._word_lost_marks(alarm, new)
            return alarm
        return None

    def _usual_marks(self, view: ToolView, found: Surprise) -> list[str]:
        vocabulary, onset = view.layout.vocabulary, self.sample.sessions[found.before[-1]].start
        queried = {
            _MARK + Mark("key", str(field.path[-1])).hash
            for field in vocabulary.root("response").descendants()
            if len(field.path) <= DEEPEST_ROW and is_queried_column(vocabulary, field, onset)
        }
        return [sign for sign in self.frame(found.before, USUAL_FROM) if sign not in queried]

    def _word_lost_marks(self, alarm: Alarm, new: list[str]) -> None:
        def names(signs: list[str]) -> list[str]:
            return [self.marks[sign].partition(" ")[2] or f"#{sign.removeprefix(_MARK)}" for sign in signs]

        nouns = {self.marks[sign].partition(" ")[0] or "label" for sign in alarm.tests}
        noun, gone, finding = nouns.pop() if len(nouns) == 1 else "label", names(alarm.tests), alarm.finding
        finding.before, finding.after = listed(gone, ""), listed(names(new), "") or "absent"
        finding.evidence["labels"] = gone
        many = len(gone) > 1
        alarm.headline = f"the {noun}{'s' * many} {listed(gone)} {'are' if many else 'is'} gone"
        if new:
            alarm.headline += f" ({listed(names(new))} {'are' if len(new) > 1 else 'is'} new)"

    def _new_look(self, view: ToolView, sign: str, time: float) -> Alarm | None:
        found = self._surprise_of(view, sign)
        if found is None or (sign != GARBLED and found.hits[found.latest].mean() < SCRIPT_SHARE):
            return None
        alarm = self.raise_alarm(view, "garbled" if sign == GARBLED else "script", sign, found, time)
        finding = alarm.finding
        if sign == GARBLED:
            finding.before, finding.after = "readable", "garbled"
            alarm.headline = "the answer's text is garbled"
        else:
            scripts = [other for other in self.sample.signs if other.startswith(_SCRIPT)]
            usual = max(scripts, key=lambda other: self.sample.counts(other)[found.before].sum())
            finding.before, finding.after = usual.removeprefix(_SCRIPT), sign.removeprefix(_SCRIPT)
            alarm.headline = f"the answer's script changed from {finding.before} to {finding.after}"
        return alarm

    def _surprise_of(self, view: ToolView, sign: str) -> Surprise | None:
        among = ANSWER if sign.startswith(_REPLY) else PROSE
        return self.surprise(view, sign, self.normal_since) if self.may_surprise(sign, among) else None

    def _make_room(self, raised: dict[str, Alarm], shape_only: bool) -> None:
        sample = self.sample
        self.templates = {sign: words for sign, words in self.templates.items() if sign in sample.signs}
        if len(self.templates) > MOST_TEMPLATES:
            rarest = sorted((s for s in self.templates if s not in raised), key=sample.sessions_with)
            sample.drop_signs(rarest[: len(self.templates) - MOST_TEMPLATES // 2])
        sample.drop_signs(
            sign
            for sign in self.marks
            if sign in sample.signs and not raised and sample.is_passing(sign, TEXT)
        )
        self.marks = {
            sign: "" if shape_only else name for sign, name in self.marks.items() if sign in sample.signs
        }

    def _was_usual(self, sign: str) -> bool:
        return any(sign in signs for signs in self.former.values())

    def describe(self, view: ToolView, alarm: Alarm) -> None:
        finding = alarm.finding
        shares = np.trim_zeros([share for _, share in self.since_onset(alarm)], "b")
        if len(shares) and not alarm.over:
            finding.share = float(np.mean(shares))
        finding.calls = max(finding.calls, view.calls - alarm.onset_call, len(shares))
        share = finding.share or 0.0
        if finding.kind == "takeover":
            usual = percent(finding.baseline_share or 0.0)
            finding.summary = f"{percent(share)} of sessions {alarm.headline} (normally {usual})"
        else:
            finding.summary = alarm.headline + f" in {percent(share)} of sessions" * (share < NEARLY_ALL)

    def on_close(self, view: ToolView, rows: Array, time: float) -> Iterable[Alarm]:
        self.former = {
            onset: signs if time - onset < REVERT_MEMORY else []
            for onset, signs in self.former.items()
            if time - onset < REVERT_MEMORY or onset == self.normal_since
        }
        return super().on_close(view, rows, time)

    def on_taken_as_normal(self, alarm: Alarm) -> None:
        onset = alarm.finding.onset
        earlier = sum(session.start < onset for session in self.sample.sessions)
        signs = (*self.marks, *self.templates)
        self.former[onset] = [
            s for s in signs if 2 * np.count_nonzero(self.sample.counts(s)[:earlier]) > earlier
        ]

    def on_reopened(self, alarm: Alarm) -> None:
        self.former.pop(alarm.finding.onset, None)

    def on_purged(self, since: float, until: float) -> None:
        super().on_purged(since, until)
        self.marks = {sign: name for sign, name in self.marks.items() if sign in self.sample.signs}


def _looks(call: Call) -> list[str]:
    """The signs of the answer's characters, after the sign that it had some to judge."""
    text = prose(call.response)
    name, garbled = script(text), is_garbled(text)
    if garbled:
        return [PROSE, GARBLED]
    asked_in = script(prose(call.request))
    return [] if name is None or (name == asked_in != LATIN) else [PROSE, _SCRIPT + name]
