"""Each slice's own past. A slice is the calls that share one value of a dimension.

A slice is sampled once in a burst at most, and not again for two minutes. So its samples are nearly
independent, a blip makes few of them, and a busy tool costs little more than a quiet one.
"""

from collections.abc import Iterator
from typing import Any, Final

import msgspec
import numpy as np

from toolpulse.baseline.counts import SEEN, Counts
from toolpulse.baseline.dimensions import Dimension, dimensions_of, key_of
from toolpulse.calls import DAY, MINUTE, WINDOW
from toolpulse.profile.arrays import Array, share_values, shared
from toolpulse.profile.call_pattern import Membership
from toolpulse.profile.layout import Layout
from toolpulse.profile.profiler import Profile
from toolpulse.profile.vocabulary import BINNED, SHAPE, VOID, Aspect

MOST_DIMENSIONS: Final = 8
MOST_VALUES: Final = 48  # of one dimension
MOST_SLICES: Final = 96
MOST_SIGNALS: Final = 192  # outermost first
MOST_COLUMNS: Final = 1536
MOST_STRANGERS: Final = 128  # values of one dimension that are counted, and are no slice yet
MOST_CLOSED: Final = 64
BURSTS_TO_JOIN: Final = 3
SAMPLE_GAP: Final = 2 * MINUTE
UNSEEN_FOR: Final = 30 * DAY
CLOSED_FOR: Final = 7 * DAY
JUDGED_AFTER: Final = 200  # calls, for whether an argument has few values
LEAST_COVER: Final = 0.2  # the share of them that must lie in its slices
THE_REST: Final = -1  # the key of all the values that have no slice of their own

RATES: Final = (Aspect.ERROR, Aspect.ERROR_BODY, Aspect.EMPTY, Aspect.ERROR_TEXT, Aspect.EMPTY_TEXT)
_OF_CALLS: Final = (*RATES, Aspect.RELATION, Aspect.LATENCY)
_OF_ANSWERS: Final = (*SHAPE, Aspect.TEXT_FORMAT, Aspect.VALUE, *BINNED)


def _nothing() -> Array:
    return np.zeros(0, np.float32)


class Columns(msgspec.Struct, dict=True):
    """The outcomes that slices count. Unlike cells, they are never renumbered."""

    signals: dict[int, dict[str | int, int]] = {}  # each signal's columns, by outcome
    width: int = 0
    dropped: int = 0  # signals past the limit

    def __post_init__(self) -> None:
        self.layout: Layout | None = None
        for columns in self.signals.values():
            share_values(columns)

    def use(self, layout: Layout) -> None:
        if layout is self.layout:
            return
        self.layout = layout
        self.signals = {n: found for n, found in self.signals.items() if layout.signals[n].seen != VOID}
        wanted = layout.signals_with(*_OF_CALLS) | (layout.signals_with(*_OF_ANSWERS) & layout.in_response)
        wanted[list(self.signals)] = False
        new = [layout.signals[number] for number in wanted.nonzero()[0].tolist()]
        room = MOST_SIGNALS - len(self.signals)
        if 0 < room < len(new):
            new.sort(key=lambda signal: (signal.aspect not in _OF_CALLS, len(layout.field(signal).path)))
        self.signals |= {signal.id: {} for signal in new[:room]}
        self.dropped = max(len(new) - room, 0)
        self._arrange(layout)

    def _arrange(self, layout: Layout) -> None:
        places, cells, seen = [], [], []
        self.outcomes: dict[int, tuple[int, str | int]] = {}  # of the columns that are no bins
        self.measures: list[int] = []  # the signals that have bins
        bins: list[int] = []
        starts = []
        for number, columns in self.signals.items():
            signal = layout.signals[number]
            for outcome, cell in ((SEEN, signal.seen), *signal.cells.items()):
                if outcome not in columns and self.width < MOST_COLUMNS:
                    columns[outcome], self.width = shared(self.width), self.width + 1
                if outcome in columns:
                    places.append(columns[outcome])
                    cells.append(cell)
                    seen.append(columns[SEEN])
            outcomes = [outcome for outcome in columns if outcome not in (SEEN, "present")]
            if signal.aspect not in BINNED:
                self.outcomes |= {columns[outcome]: (number, outcome) for outcome in outcomes}
            elif outcomes:
                self.measures.append(number)
                starts.append(len(bins))
                bins += [columns[outcome] for outcome in sorted(outcomes)]
        self.cells, self.seen_of = np.zeros((2, self.width), np.intp)
        self.cells[places], self.seen_of[places] = cells, seen
        self.is_outcome = np.zeros(self.width, bool)
        self.is_outcome[list(self.outcomes)] = True
        self.bins, self.starts = np.array(bins, np.intp), np.array(starts, np.intp)
        self.measure_of = np.repeat(np.arange(len(starts)), np.diff([*starts, len(bins)]))

    def counts(self, signal: int, by_column: Array) -> Counts:
        found = (
            (name, column) for name, column in self.signals.get(signal, {}).items() if column < len(by_column)
        )
        return {name: float(by_column[column]) for name, column in found if by_column[column]}


class Streak(msgspec.Struct):
    """A slice's latest samples, most of which show an outcome that it seldom did."""

    onset: float
    call: int
    usual_hits: float
    usual_seen: float
    hits: int = 0
    seen: int = 0
    requests: set[int | None] = set()
    callers: set[int] = set()
    is_alarmed: bool = False


class Shift(msgspec.Struct):
    """A slice's latest blocks, in which a measure lay on one side of its past.

    They are kept out of that past.
    """

    onset: float
    call: int
    sign: int
    first: Counts  # of the block in which it began, which is half old and was chosen for being odd
    counts: Counts = {}  # of the blocks after that
    total: float = 0.0  # of their samples' scores
    squares: float = 0.0  # of all its blocks' z-scores
    blocks: int = 1
    is_alarmed: bool = False

    @property
    def samples(self) -> float:
        return self.counts.get(SEEN, 0)


class Slice(msgspec.Struct, dict=True):
    key: int
    born: float
    last: float = 0.0
    burst: int = 0
    calls: int = 0  # sampled or not
    request: int | None = None
    variety: float = 0.0  # the fading share of samples whose request differs from the last one's
    past: np.ndarray = msgspec.field(default_factory=_nothing)  # by column
    block: np.ndarray = msgspec.field(
        default_factory=_nothing
    )  # the latest samples, until they join the past
    block_start: float = 0.0
    block_call: int = 0
    block_samples: int = 0
    # By signal: the last block's samples and mean score, and the number of blocks and their squared z-scores.
    scores: dict[int, tuple[float, float, float, float]] = {}
    scored_since: float = 0.0  # when that last block began
    streaks: dict[int, Streak] = {}  # by column
    longest: dict[int, int] = {}  # streaks that ended without an alarm
    shifts: dict[int, Shift] = {}  # by signal

    def __post_init__(self) -> None:
        self.value: tuple[Any, bool] | None = None  # and whether it is to be hidden; never saved
        self.rare: Array | None = None


class Division(msgspec.Struct, dict=True):
    """One dimension's slices."""

    dimension: Dimension
    slices: dict[int, Slice] = {}
    strangers: dict[int, tuple[int, int]] = {}  # how many bursts showed each value, and the last of them
    calls: int = 0
    dropped: int = 0  # calls whose value was common enough for a slice, and found no room

    def __post_init__(self) -> None:
        self.by_value: dict[Any, Slice] = {}

    @property
    def named(self) -> list[Slice]:
        return [each for each in self.slices.values() if each.key != THE_REST]

    def is_open_ended(self) -> bool:
        """A few hosts may matter among any number of others."""
        covered = sum(each.calls for each in self.named)
        is_judged = self.dimension.by == "argument" and self.calls >= (
            JUDGED_AFTER if not covered else 5 * JUDGED_AFTER
        )
        return is_judged and covered < LEAST_COVER * self.calls


class Slices(msgspec.Struct):
    columns: Columns = msgspec.field(default_factory=Columns)
    divisions: list[Division] = []
    closed: list[tuple[Dimension, float]] = []  # for having too many values, and when
    dropped: list[Dimension] = []  # for want of room
    window: float = 0.0

    @property
    def size(self) -> int:
        return sum(len(division.slices) for division in self.divisions if len(division.slices) > 1)

    def samples(self, profile: Profile, start: int, stop: int) -> list[tuple[int, Division, Slice]]:
        """The calls of one window that are to be counted, in order, each with one of its slices."""
        if (window := float(profile.times[start]) // WINDOW) != self.window:
            self.window = window
            self._review(profile, start)
        if not self.divisions:
            return []
        memberships = profile.memberships
        heads = [at for at in range(start, stop) if memberships[at].head]
        calls = [profile.calls[at] for at in heads]
        times = profile.times[start:stop].tolist()
        found = []
        for division in self.divisions:
            division.calls += len(heads)
            known = division.by_value
            for at, value in zip(heads, division.dimension.values(calls), strict=True):
                time = times[at - start]
                if not (
                    part := known.get(value) or self._find(division, value, memberships[at], time, profile)
                ):
                    continue
                part.calls += 1
                if not 0 <= time - part.last < SAMPLE_GAP and memberships[at].burst != part.burst:
                    part.last, part.burst = time, memberships[at].burst
                    if len(division.slices) > 1:
                        found.append((at, division, part))
        found.sort(key=lambda sample: sample[0])
        return found

    def each(self) -> Iterator[Slice]:
        return (part for division in self.divisions for part in division.slices.values())

    def _find(
        self, division: Division, value: Any, membership: Membership, time: float, profile: Profile
    ) -> Slice | None:
        key, slices, strangers = key_of(value), division.slices, division.strangers
        if key not in slices:
            bursts, last = strangers.get(key, (0, 0))
            strangers[key] = (bursts + (membership.burst != last), membership.burst)
            if strangers[key][0] >= BURSTS_TO_JOIN:
                if len(slices) < MOST_VALUES and self.size < MOST_SLICES:
                    slices[key] = Slice(key, time)
                    del strangers[key]
                else:
                    division.dropped += 1
            if len(strangers) > MOST_STRANGERS:  # as Misra and Gries find the common values of a stream
                division.strangers = {k: (n - 1, burst) for k, (n, burst) in strangers.items() if n > 1}
        if part := slices.get(key):
            division.by_value[value], part.value = part, (value, profile.shape_only)
            return part
        if THE_REST not in slices and slices and len(strangers) >= BURSTS_TO_JOIN:
            slices[THE_REST] = Slice(THE_REST, time)
        return slices.get(THE_REST)

    def _review(self, profile: Profile, position: int) -> None:
        """The first call of each window shows which dimensions there are."""
        time = float(profile.times[position])
        for division in list(self.divisions):
            if gone := [part.key for part in division.slices.values() if time - part.last > UNSEEN_FOR]:
                division.slices = {key: part for key, part in division.slices.items() if key not in gone}
                division.by_value = {}
            if division.is_open_ended() or (gone and not division.slices):
                self.divisions.remove(division)
                self.closed = [*self.closed[1 - MOST_CLOSED :], (division.dimension, time)]
        self.closed = [(dimension, since) for dimension, since in self.closed if time - since < CLOSED_FOR]
        known = {division.dimension for division in self.divisions} | {each for each, _ in self.closed}
        for dimension in dimensions_of(profile.calls[position], profile.layout.vocabulary):
            if dimension in known:
                continue
            # An argument with one value divides nothing, so it takes up no place.
            places = sum(len(d.slices) != 1 and d.dimension.by == "argument" for d in self.divisions)
            if dimension.by != "argument" or (places < MOST_DIMENSIONS and len(known) < 4 * MOST_DIMENSIONS):
                self.divisions.append(Division(dimension))
                self.dropped = [other for other in self.dropped if other != dimension]
            elif dimension not in self.dropped and len(self.dropped) < MOST_CLOSED:
                self.dropped.append(dimension)
