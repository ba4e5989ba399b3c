"""Drops the second report of a call.

A call goes on at once, unless a richer source has lately reported its tool. Then it waits a little for its
twin, and goes on only if none comes. So a tool with one source is never delayed.
"""

from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any, Final

import msgspec

from toolpulse.calls import DAY, MINUTE, UNKNOWN, Call
from toolpulse.decode.context import mark_probe
from toolpulse.decode.duplicates.fingerprints import SPAN, Sighting, distance, names_agree, sighting_of
from toolpulse.decode.interfaces import Decoded, Stateful

WAIT_SECONDS: Final = 15.0  # OpenTelemetry SDKs send a batch every 5
MEMORY_SECONDS: Final = 15 * MINUTE
SOURCE_MEMORY: Final = 7 * DAY
MOST_SIGHTINGS: Final = 50_000
MOST_COMPARED: Final = 100  # on either side in time, for each other vantage
MOST_NAMES: Final = 5000
MOST_REPORTERS: Final = 16  # for each name
MOST_WAITING: Final = 5000
MOST_WAITING_BYTES: Final = 32 * 1024**2
MOST_SPAN_IDS: Final = 100_000
SAVED_SPAN_IDS: Final = 2048  # a few batches, since only the last ones are resent over a restart

_start = attrgetter("start")


@dataclass
class _Name:
    """All that is known under one tool name."""

    sightings: dict[str, list[Sighting]] = field(default_factory=dict)  # by vantage, in time order
    # When each tool, vantage and richness was last seen.
    reporters: dict[tuple[str, str, int], float] = field(default_factory=dict)


class Twins(Stateful):
    def __init__(self, default_environment: str, saved: Any = None) -> None:
        """`saved` is an earlier `dump`."""
        self._default_environment = default_environment
        self._names: OrderedDict[str, _Name] = OrderedDict()
        self._by_age: deque[Sighting] = deque()
        self._waiting: OrderedDict[Sighting, tuple[Call, int]] = OrderedDict()
        self._waiting_bytes = 0
        self._span_ids: OrderedDict[str, None] = OrderedDict.fromkeys(saved["spans"] if saved else ())
        for name, tool, vantage, richness, seen_at in saved["reporters"] if saved else ():
            self._name(name).reporters[tool, vantage, richness] = seen_at
        self._interrupted = msgspec.convert(saved["waiting"] if saved else [], list[Call])

    def filter(self, decoded: Iterable[Decoded], now: float) -> list[Decoded]:
        """What should be counted now: these without twins, and calls that have waited long enough."""
        items = list(decoded)
        sighted = [
            (sighting, position, item)
            for position, item in enumerate(items)
            if isinstance(item, Call) and (sighting := sighting_of(item, now))
        ]
        withheld = {
            position
            for sighting, position, call in sorted(sighted, key=lambda entry: -entry[0].richness)
            if self._is_resent(call) or not self._admit(sighting, call)
        }
        while self._by_age and (
            len(self._by_age) > MOST_SIGHTINGS or now - self._by_age[0].seen_at > MEMORY_SECONDS
        ):
            self._unlist(self._by_age.popleft())
        interrupted, self._interrupted = self._interrupted, []
        return [
            *interrupted,
            *self._overdue(now),
            *(item for position, item in enumerate(items) if position not in withheld),
        ]

    def drain(self) -> list[Decoded]:
        """The calls that are still waiting, for the last commit."""
        return [self._stop_waiting(sighting) for sighting in list(self._waiting)]

    def dump(self) -> Any:
        reporters = [
            (name, *reporter, seen_at)
            for name, known in self._names.items()
            if len(known.reporters) > 1
            for reporter, seen_at in known.reporters.items()
        ]
        spans = list(islice(reversed(self._span_ids), SAVED_SPAN_IDS))[::-1]
        calls = [*self._interrupted, *(call for call, _ in self._waiting.values())]
        state = {"spans": spans, "reporters": reporters, "waiting": list(map(_without_content, calls))}
        return state if any(state.values()) else None

    def forget(self, tool: str) -> None:
        self._names.pop(tool.rpartition("/")[2], None)
        self._interrupted = [call for call in self._interrupted if call.tool != tool]
        for sighting in [sighting for sighting in self._waiting if sighting.tool == tool]:
            self._stop_waiting(sighting)

    def _is_resent(self, call: Call) -> bool:
        if call.source != SPAN:
            return False
        if call.id in self._span_ids:
            return True
        self._span_ids[call.id] = None
        if len(self._span_ids) > MOST_SPAN_IDS:
            self._span_ids.popitem(last=False)
        return False

    def _admit(self, sighting: Sighting, call: Call) -> bool:
        """Whether the call goes on now."""
        known = self._name(sighting.name)
        if not call.failed:  # a failure doesn't show whether its source gives answers
            _note_reporter(known, sighting)
        while twin := self._nearest(known, sighting):
            if twin not in self._waiting or twin.richness >= sighting.richness:
                twin.twins += (sighting.vantage, *sighting.twins)
                return False
            sighting.twins += (twin.vantage, *twin.twins)
            call.trace_id = call.trace_id or twin.trace_id
            mark_probe(call)
            self._stop_waiting(twin)
            self._unlist(twin)
        insort(known.sightings.setdefault(sighting.vantage, []), sighting, key=_start)
        self._by_age.append(sighting)
        if not _may_be_outdone(known, sighting):
            return True
        size = len(msgspec.json.encode((call.request, call.response)))
        self._waiting[sighting] = call, size
        self._waiting_bytes += size
        return False

    def _nearest(self, known: _Name, sighting: Sighting) -> Sighting | None:
        nearest, least = None, float("inf")
        for vantage, others in known.sightings.items():
            if vantage != sighting.vantage:
                middle = bisect_left(others, sighting.start, key=_start)
                for other in others[max(0, middle - MOST_COMPARED) : middle + MOST_COMPARED]:
                    apart = distance(sighting, other, self._default_environment)
                    if apart is not None and apart < least:
                        nearest, least = other, apart
        return nearest

    def _overdue(self, now: float) -> list[Call]:
        calls = []
        while self._waiting:
            oldest = next(iter(self._waiting))
            crowded = len(self._waiting) > MOST_WAITING or self._waiting_bytes > MOST_WAITING_BYTES
            if not crowded and abs(now - oldest.seen_at) < WAIT_SECONDS:
                break
            calls.append(self._stop_waiting(oldest))
        return calls

    def _stop_waiting(self, sighting: Sighting) -> Call:
        call, size = self._waiting.pop(sighting)
        self._waiting_bytes -= size
        return call

    def _unlist(self, sighting: Sighting) -> None:
        known = self._names.get(sighting.name)
        listed = known.sightings.get(sighting.vantage, []) if known else []
        first, last = (find(listed, sighting.start, key=_start) for find in (bisect_left, bisect_right))
        listed[first:last] = [other for other in listed[first:last] if other is not sighting]

    def _name(self, name: str) -> _Name:
        if name in self._names:
            self._names.move_to_end(name)
            return self._names[name]
        if len(self._names) >= MOST_NAMES:
            self._names.popitem(last=False)
        return self._names.setdefault(name, _Name())


def _without_content(call: Call) -> dict[str, Any]:
    """Enough to count the call after a crash. Bodies may lie only in the spool."""
    kept = msgspec.structs.asdict(call)
    if call.response is not UNKNOWN:
        kept["skipped"] = "interrupted"
    return {name: value for name, value in kept.items() if name not in ("request", "response", "url")}


def _note_reporter(known: _Name, sighting: Sighting) -> None:
    known.reporters[sighting.tool, sighting.vantage, sighting.richness] = sighting.seen_at
    if len(known.reporters) > MOST_REPORTERS:
        del known.reporters[min(known.reporters, key=known.reporters.__getitem__)]


def _may_be_outdone(known: _Name, sighting: Sighting) -> bool:
    return any(
        richness > sighting.richness
        and vantage != sighting.vantage
        and sighting.seen_at - seen_at < SOURCE_MEMORY
        and names_agree(tool, vantage.partition(" ")[0], sighting.tool, sighting.source)
        for (tool, vantage, richness), seen_at in known.reporters.items()
    )
