"""Turns one tool's calls into a matrix of counts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from operator import attrgetter, is_not
from typing import Any, Final

import msgspec
import numpy as np

from toolpulse.answers.contents import Contents, contents, is_error_body
from toolpulse.calls import UNKNOWN, Call
from toolpulse.profile.arrays import Array
from toolpulse.profile.call_pattern import CallPattern, Membership
from toolpulse.profile.layout import Layout
from toolpulse.profile.privacy import without_people
from toolpulse.profile.relations.learner import Relations
from toolpulse.profile.replies import Replies, Reply
from toolpulse.profile.statuses import tally_statuses
from toolpulse.profile.tally import Tally
from toolpulse.profile.texts import Texts, calls_in_one_format, tally_media_types
from toolpulse.profile.vocabulary import YES, Aspect, Root, Vocabulary
from toolpulse.profile.walk import Walk

PROFILE_VERSION: Final = 1  # of the bins, formats and aspects in stored rows
MOST_CALLS_AT_ONCE: Final = 2048
MOST_ENTRIES_AT_ONCE: Final = 600_000
FIRST_CALLS_AT_ONCE: Final = 128  # a new tool's width is not known yet
SHARE_STEPS: Final = 4096  # shares are multiples of a power of two, so that they add up exactly in any order

_UNSEEN: Final = Contents(False)
_NOTHING: Final = Contents(True)
_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Profile:
    """Some consecutive calls of one tool. Each matrix has a row per cell and a column per call."""

    layout: Layout
    calls: Sequence[Call]
    times: Array  # never falling, unlike the calls' own
    late: Array
    answered: list[bool]  # it did not fail, and its answer is known
    memberships: list[Membership]
    contents: list[Contents]
    fields: list[Any]  # what was profiled of each answer's text, or None
    replies: list[Reply | None]  # the answers that are a short text
    shapes: Array  # 0 where no answer was profiled
    items: Array  # how many of the call's items had the outcome
    counts: Array  # a call weighs one: 1 for each outcome that it showed, or for bins its share of items
    evidence: Array  # `counts` without the repeats within chains
    dropped_fields: int
    shape_only: bool


class Profiler:
    def __init__(
        self,
        vocabulary: Vocabulary,
        call_pattern: CallPattern,
        max_fields: int,
        shape_only: bool = False,
        replies: Replies | None = None,
        relations: Relations | None = None,
    ) -> None:
        self.vocabulary, self.call_pattern, self.replies = vocabulary, call_pattern, replies or Replies()
        self.max_fields, self.shape_only, self.relations = max_fields, shape_only, relations
        self._layout = Layout(vocabulary)
        self._last_samples: dict[int, tuple[float, float]] = {}  # actual values, so never saved

    @property
    def layout(self) -> Layout:
        if self._layout.width != self.vocabulary.width:
            self._layout = Layout(self.vocabulary)
        return self._layout

    def cells_renumbered(self) -> None:
        self._layout = Layout(self.vocabulary)

    def profile(self, calls: Sequence[Call], times: Array, late: Array) -> Iterator[Profile]:
        """Profiles of the calls in order, each small enough to hold. `Vocabulary.read` comes first."""
        start = 0
        while start < len(calls):
            size = min(MOST_CALLS_AT_ONCE, MOST_ENTRIES_AT_ONCE // self.vocabulary.width + 1)
            stop = start + (size if self.vocabulary.live_fields else FIRST_CALLS_AT_ONCE)
            if (reading := calls[start].reading) and reading.relearned:
                self.vocabulary.use_format(reading.tool_format, float(times[start]))
            part = slice(start, start + calls_in_one_format(calls[start:stop]))
            yield self._profile(calls[part], times[part], late[part])
            start = part.stop

    def _profile(self, calls: Sequence[Call], times: Array, late: Array) -> Profile:
        if self.shape_only:
            calls = [without_people(call, self.vocabulary) for call in calls]
        memberships = self.call_pattern.follow(calls, times.tolist(), late.tolist())
        head, retry, place, wait, settled = (
            np.fromiter(map(attrgetter(name), memberships), float, len(memberships))
            for name in ("head", "retry", "place", "wait", "settled")
        )
        heads, leading = head > 0, (head > 0) & (place == 0)
        leaders = np.flatnonzero(leading & ~late)
        seeds = np.array(
            [memberships[leader].burst * 2654435761 >> 16 for leader in leaders.tolist()], np.intp
        )
        tally = Tally(self.vocabulary, len(calls), leaders, seeds)

        responses = [call.response for call in calls]
        failed = _flags([call.failed for call in calls])
        answered = ~failed & _known(responses)
        disguised = answered & _flags(map(is_error_body, responses))
        sound = answered & ~disguised
        found = [
            contents(body) if ok else _UNSEEN for body, ok in zip(responses, sound.tolist(), strict=True)
        ]
        empty = _flags(map(attrgetter("empty"), found))
        # null, "" and {} say nothing of the shape; they are judged as empties, which forgives a blip.
        blank = _flags(map(_NOTHING.__eq__, found))

        walk = Walk(tally, times, self.max_fields, self.shape_only)
        self._walk(walk, "request", [call.request for call in calls], None)
        texts = Texts(calls, sound & ~blank, self.vocabulary, self.shape_only)
        self._walk(walk, "response", responses, texts.plain)
        texts.walk(walk)
        tally_media_types(tally, calls, sound & ~blank)
        if any(map(attrgetter("carriers"), calls)):
            carriers = [dict.fromkeys(call.carriers) or UNKNOWN for call in calls]
            self._walk(walk, "carrier", carriers, ~failed)
        self._tally_latency(tally, calls, failed)
        self._tally_answers(tally, calls, leaders[(sound & ~empty)[leaders]])

        tally_statuses(tally, calls)
        found = texts.with_contents(found)
        replies = self.replies.follow(
            calls, memberships, (empty | disguised | texts.errors | texts.empties).tolist()
        )
        for position, reply in enumerate(replies):
            if reply and reply.means:
                found[position] = _NOTHING if reply.means == "nothing" else found[position]
                (texts.errors if reply.means == "error" else texts.empties)[position] = reply.tested

        comparable = heads & _flags([membership.request is not None for membership in memberships])
        rates = {
            Aspect.ERROR: (failed, True),
            Aspect.ERROR_BODY: (disguised, answered),
            Aspect.EMPTY: (empty, sound),
            Aspect.ERROR_TEXT: (texts.errors, sound),
            Aspect.EMPTY_TEXT: (texts.empties, sound),
            Aspect.RETRY: (retry, comparable),
        }
        traffic = {"chains": heads, "bursts": leading, "crowding": heads * (2 * place + 1)}
        traffic |= {"waiting": np.round(wait), "settled": heads * settled}
        given: dict[int, Any] = {}
        for aspect, (hits, among) in rates.items():
            signal = self.vocabulary.call_signal(aspect)
            given |= {signal.seen: among, self.vocabulary.cell(signal, YES): hits}
        signal = self.vocabulary.call_signal(Aspect.TRAFFIC)
        given |= {signal.seen: 1} | {self.vocabulary.cell(signal, name): row for name, row in traffic.items()}

        if self.relations:
            answers = (sound & ~blank).tolist()
            checked = self.relations.follow(
                self.vocabulary, calls, memberships, answers, texts.fields, self.shape_only
            )
            given |= {cell: np.bincount(at, minlength=len(calls)) for cell, at in checked.items()}

        items = tally.items(self._last_samples)
        layout = self.layout
        counts = _weigh(items, layout)
        for cell, row in given.items():
            counts[cell] = row
        shapes = layout.shape_terms @ counts[layout.shape_cells].astype(np.uint64)
        evidence = _without_repeats(counts, layout, memberships, shapes)
        matrices = (shapes, items, counts, evidence)
        return Profile(
            layout,
            calls,
            times,
            late,
            answered.tolist(),
            memberships,
            found,
            texts.fields,
            replies,
            *matrices,
            walk.dropped,
            self.shape_only,
        )

    def _walk(self, walk: Walk, root: Root, bodies: list[Any], wanted: Array | None) -> None:
        chosen = _known(bodies) if wanted is None else _known(bodies) & wanted
        values = list(compress(bodies, chosen.tobytes()))
        walk.column(self.vocabulary.root(root), values, walk.tally.owners(chosen.nonzero()[0]))

    def _tally_latency(self, tally: Tally, calls: Sequence[Call], failed: Array) -> None:
        durations = np.array([call.duration_ms for call in calls], float)
        timed = np.flatnonzero(~failed & (durations >= 0))
        if len(timed):
            signal = self.vocabulary.call_signal(Aspect.LATENCY)
            tally.add_measures(signal, np.maximum(durations[timed], 1), tally.owners(timed))

    def _tally_answers(self, tally: Tally, calls: Sequence[Call], sampled: Array) -> None:
        hashes = np.array([hash(_encode(calls[index].response)) for index in sampled.tolist()], float)
        tally.add_samples(self.vocabulary.call_signal(Aspect.ANSWER_STEP), hashes, sampled, False)


def _flags(values: Iterable[bool]) -> Array:
    return np.frombuffer(bytes(values), bool)


def _known(bodies: list[Any]) -> Array:
    return _flags(map(is_not, bodies, repeat(UNKNOWN)))


def _weigh(items: Array, layout: Layout) -> Array:
    """It works on the entries that are not zero, which for a tool of many shapes are few."""
    calls, width, signals = items.shape[1], layout.width, len(layout.signals)
    entries = items.T.reshape(-1)
    places = (entries > 0).nonzero()[0]
    call = places // width
    cell = places - call * width
    counts = np.minimum(entries, 1)
    counts[places + (layout.seen_of - np.arange(width))[cell]] = 1
    binned = layout.binned[cell].nonzero()[0]
    places, groups = places[binned], call[binned] * signals + layout.signal_of[cell[binned]]
    shares = entries[places]
    shares /= np.bincount(groups, shares)[groups].astype(np.float32)
    counts[places] = np.round(shares * SHARE_STEPS) / SHARE_STEPS
    return counts.reshape(calls, width).T


def _without_repeats(counts: Array, layout: Layout, memberships: list[Membership], shapes: Array) -> Array:
    """A repeat adds only its retry, and its body if that has another shape, as when a polled job ends."""
    repeats, changed = [], []
    for index, (membership, shape) in enumerate(zip(memberships, shapes.tolist(), strict=True)):
        if membership.chain is not None:
            if not membership.head:
                repeats.append(index)
                changed.append(shape not in (0, membership.chain.shape))
            membership.chain.shape = shape or membership.chain.shape
    if not repeats:
        return counts
    always = layout.signals_with(Aspect.RETRY, Aspect.TRAFFIC, Aspect.RELATION)[layout.signal_of]
    evidence = counts.copy("K")
    evidence[:, repeats] *= always[:, None] | (layout.in_response[layout.signal_of][:, None] & changed)
    return evidence
