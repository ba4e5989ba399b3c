"""Breaks of shape, errors and empty answers, in a tool with too little traffic for the fast test."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import inf
from typing import ClassVar, Final, NamedTuple

import numpy as np

from toolpulse.baseline.counts import SEEN
from toolpulse.baseline.frame import is_queried_column
from toolpulse.baseline.sessions import SessionSample
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.detectors.columns import ColumnPlaceDetector
from toolpulse.detect.detectors.formats import FormatDetector
from toolpulse.detect.detectors.rates import RateDetector
from toolpulse.detect.detectors.shape import WATCHED_BELOW, ShapeDetector
from toolpulse.detect.detectors.status import StatusDetector
from toolpulse.detect.fast_test import RISE_FACTOR, FastTestDetector, level
from toolpulse.detect.interface import CallRange, ToolView, count_items
from toolpulse.detect.session_test import CONSTANT_FROM, NOVEL, SessionDetector, Surprise
from toolpulse.profile.arrays import Array
from toolpulse.profile.layout import Layout
from toolpulse.profile.replies import Reply
from toolpulse.profile.vocabulary import SHAPE, VOID, Aspect, Field, Signal

MOST_SIGNS: Final = 400
DEEPEST: Final = 5
USUAL_FROM: Final = 0.5  # of the sessions with an answer, for a field to be watched
OPTIONAL_FROM: Final = 0.25  # the share of absence, from where a field is not watched for it

_RATES: Final = (Aspect.ERROR, Aspect.ERROR_BODY, Aspect.EMPTY, Aspect.ERROR_TEXT, Aspect.EMPTY_TEXT)
_OWNERS: Final[dict[Aspect, type[FastTestDetector]]] = {
    **dict.fromkeys(SHAPE, ShapeDetector),
    **dict.fromkeys(_RATES, RateDetector),
    **dict.fromkeys((Aspect.TEXT_FORMAT, Aspect.TEXT_TYPE, Aspect.MEDIA_TYPE), FormatDetector),
    Aspect.POSITION: ColumnPlaceDetector,
    Aspect.STATUS: StatusDetector,
}
_ANSWER: Final = "answer"


class _Sign(NamedTuple):
    cell: int
    name: str
    among: str  # its signal's sign
    signal: Signal
    outcome: str  # empty for the signal's own sign


class _Signs(dict[int, list[_Sign]]):
    """Of one layout, by signal. Each is worked out when it is first asked for."""

    def __init__(self, layout: Layout) -> None:
        self._signals, fields = layout.signals, layout.vocabulary.fields
        depths = np.array([len(field.path) for field in fields])[layout.field_of]
        wanted = layout.signals_with(*_OWNERS) & ~layout.signals_under("request") & (depths <= DEEPEST)
        self.candidates = np.flatnonzero(wanted)
        self.seen = layout.seen_cell[self.candidates]
        self.born = np.array([field.born for field in fields])[layout.field_of[self.candidates]]
        # For the format of a field, the cell that says it was free text.
        free_text = np.full(len(wanted), VOID)
        cells = np.flatnonzero(layout.cells_with(Aspect.FORMAT) & layout.cells_named("text"))
        free_text[layout.signal_of[cells]] = cells
        self.free_text = np.where(depths, free_text, VOID)[self.candidates]

    def __missing__(self, number: int) -> list[_Sign]:
        signal, sign = self._signals[number], str(number)
        outcomes = ((str(name), cell) for name, cell in signal.cells.items() if name != "present")
        self[number] = [_Sign(signal.seen, sign, sign, signal, "")]
        self[number] += (_Sign(cell, f"{sign} {name}", sign, signal, name) for name, cell in outcomes)
        return self[number]


class SeldomDetector(SessionDetector):
    """Its signs are a signal's id, and that id with an outcome. The fast test's detectors word its alarms."""

    name: ClassVar[str] = "seldom"

    @property
    def answered_sessions(self) -> Array:
        return np.flatnonzero(self.sample.counts(_ANSWER))

    def on_calls(self, view: ToolView, call_range: CallRange) -> Iterator[Alarm]:
        if not view.baseline.is_busy or any(alarm.detector == self.name for alarm in view.alarms):
            yield from super().on_calls(view, call_range)
        elif self.sample.sessions:
            self.sample = SessionSample()

    def counts(self, test: str) -> tuple[Array, Array]:
        return self.sample.counts(test), self.sample.counts(test.partition(" ")[0])

    def observe(
        self, view: ToolView, call_range: CallRange, position: int, index: int, raised: dict[str, Alarm]
    ) -> Iterable[Alarm]:
        sample, profile = self.sample, call_range.profile
        if sample.sessions[index].calls == 1 and len(sample.signs) >= MOST_SIGNS - 1 and not raised:
            passing = {sign for sign in sample.signs if sign.isdigit() and sample.is_passing(sign, _ANSWER)}
            sample.drop_signs(sign for sign in sample.signs if sign.partition(" ")[0] in passing)
        if profile.shapes[position]:
            sample.count(_ANSWER, index)
        counts = profile.counts[:, position]
        tests = self._count_signs(view.layout, counts, index, profile.replies[position])
        taken = {(alarm.signal, alarm.recovery.outcome) for alarm in (*view.alarms, *raised.values())}
        for _, test, among, signal, outcome in tests:
            if not self.may_surprise(test, among) or (signal.id, outcome) in taken:
                continue
            since = max((c.onset for c in view.past.normals if c.signal == signal.id), default=-inf)
            found = self.surprise(view, test, since)
            if found and self._is_watched(view, signal, outcome, found):
                alarm = self.raise_alarm(view, "", test, found, float(profile.times[position]), signal)
                alarm.position = position
                count_items(alarm, profile, signal, signal.cells[outcome], position)
                hits, calls = (float(each[found.latest].sum()) for each in self.counts(test))
                recovery = alarm.recovery
                recovery.outcome, recovery.level = outcome, level(found.usual, RISE_FACTOR)
                recovery.bad = {outcome: hits, SEEN: calls}
                recovery.normal = {k: v for k, v in (recovery.normal | {outcome: found.usual}).items() if v}
                if outcome == "absent" and _is_another_variant(view, view.layout.field(signal), counts):
                    alarm.doubt = "variant"
                if owner(signal).explain(view, call_range, alarm):
                    yield alarm

    def _count_signs(self, layout: Layout, call: Array, index: int, reply: Reply | None) -> list[_Sign]:
        """Returns the outcomes that the session had not shown before."""
        signs, is_shown = layout.derived(_Signs), (call > 0).tobytes()
        shown = [
            sign
            for number in self._signals_of(layout, call, index)
            for sign in signs[number]
            if is_shown[sign.cell]
        ]
        if reply and reply.means:  # that is the text detector's to judge
            shown = [sign for sign in shown if not (sign.outcome and sign.signal.aspect in _RATES)]
        counts = self.sample.count_each([sign.name for sign in shown], index)
        return [sign for sign, count in zip(shown, counts, strict=True) if count == 1 and sign.outcome]

    def _signals_of(self, layout: Layout, call: Array, index: int) -> list[int]:
        """Those that the call was counted for. New ones join while there is room, outermost first."""
        signs, sample = layout.derived(_Signs), self.sample
        followed = _signals_among(tuple(sample.signs))
        known: list[int] = followed[call[layout.seen_cell[followed]] > 0].tolist()
        is_new = np.ones(len(layout.signals), bool)
        is_new[followed] = False
        new = (is_new[signs.candidates] & (call[signs.seen] > call[signs.free_text])).nonzero()[0]
        if not len(new):
            return known
        if signs.born[new].max() >= sample.sessions[index].start:
            sample.count(NOVEL, index)
        if (room := (MOST_SIGNS - len(sample.signs)) // 2) <= 0:
            return known

        def place(number: int) -> tuple[int, str, str, Aspect]:
            field = layout.field(signal := layout.signals[number])
            return len(field.path), field.root, str(field.path), signal.aspect

        return known + sorted(signs.candidates[new].tolist(), key=place)[:room]

    def _is_watched(self, view: ToolView, signal: Signal, outcome: str, found: Surprise) -> bool:
        if signal.aspect in (Aspect.EMPTY, Aspect.EMPTY_TEXT):
            return not found.polled  # the world may have nothing to tell
        field, vocabulary = view.layout.field(signal), view.layout.vocabulary
        if field.root == "call":
            return True
        answered = np.flatnonzero(self.sample.counts(_ANSWER)[: found.latest[0]])
        if not len(answered):
            return False
        counts = self.sample.counts(str(signal.id))[answered]
        share = np.minimum(counts / self.sample.counts(_ANSWER)[answered], 1).mean()
        if share < USUAL_FROM or found.usual >= (OPTIONAL_FROM if outcome == "absent" else WATCHED_BELOW):
            return False
        if self.is_open_ended(answered) and (share < CONSTANT_FROM or found.usual > 1 - CONSTANT_FROM):
            return False
        onset = self.sample.sessions[found.before[-1]].start
        if is_queried_column(vocabulary, field, onset):
            return False
        if signal.aspect in (Aspect.FORMAT, Aspect.TEXT_FORMAT):
            return not (found.polled and outcome == "empty") and self._had_one_format(signal, outcome, found)
        if found.polled and (outcome == "null" or (outcome == "absent" and len(field.path) > 1)):
            # A poll shows the same few records, and the next may lack something. A rename brings a new name.
            siblings = vocabulary.fields[field.parent or 0].children.values()
            return outcome == "absent" and any(sibling.born > onset for sibling in siblings)
        return True

    def _had_one_format(self, signal: Signal, outcome: str, found: Surprise) -> bool:
        """Plain text can look like anything, so it counts as a format only against a web page."""
        seen = self.sample.counts(str(signal.id))[found.before]
        return any(
            (self.sample.counts(f"{signal.id} {name}")[found.before] / seen).mean() >= 1 - OPTIONAL_FROM
            for name in signal.cells
            if name != "text" or outcome == "html"
        )

    def describe(self, view: ToolView, alarm: Alarm) -> None:
        owner(view.signal(alarm)).describe(view, alarm)

    def has_healed(self, view: ToolView, alarm: Alarm, start: float, end: float) -> bool:
        alarm.recovery.close(max(start, alarm.finding.detected_at), end)  # which keeps the finding's numbers
        return super().has_healed(view, alarm, start, end)


@lru_cache(maxsize=256)
def _signals_among(signs: tuple[str, ...]) -> Array:
    return np.array(sorted(map(int, filter(str.isdigit, signs))), np.intp)


def _is_another_variant(view: ToolView, field: Field, call: Array) -> bool:
    """As in {"type": "page", "page": …}, where a sibling used to name the field and now names another."""
    siblings = view.layout.vocabulary.fields[field.parent or 0].children.values()
    tags = (values for sibling in siblings if (values := sibling.signals.get(Aspect.VALUE)))
    return any(call[tag.seen] and not call[tag.cells.get(field.path[-1], tag.seen)] for tag in tags)


def owner(signal: Signal) -> FastTestDetector:
    return _OWNERS[signal.aspect]()
