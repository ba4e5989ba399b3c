"""Drops the second report of a call.

A call goes on at once, unless a richer source has lately reported its tool. Then it waits a little for its
duplicate, and goes on only if none comes. So a tool with one source is never delayed.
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
from toolpulse.decode.duplicates.fingerprints import SPAN, Fingerprint, distance, fingerprint_of, names_agree
from toolpulse.decode.interfaces import Decoded, Stateful

WAIT_SECONDS: Final = 15.0  # OpenTelemetry SDKs send a batch every 5
MEMORY_SECONDS: Final = 15 * MINUTE
SOURCE_MEMORY: Final = 7 * DAY
MOST_FINGERPRINTS: Final = 50_000
MOST_COMPARED: Final = 100  # on either side in time, for each other observer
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

    fingerprints: dict[str, list[Fingerprint]] = field(default_factory=dict)  # by observer, in time order
    # When each tool, observer and richness was last seen.
    reporters: dict[tuple[str, str, int], float] = field(default_factory=dict)


class DuplicateFilter(Stateful):
    def __init__(self, default_environment: str, saved: Any = None) -> None:
        """`saved` is an earlier `dump`."""
        self._default_environment = default_environment
        self._names: OrderedDict[str, _Name] = OrderedDict()
        self._by_age: deque[Fingerprint] = deque()
        self._waiting: OrderedDict[Fingerprint, tuple[Call, int]] = OrderedDict()
        self._waiting_bytes = 0
        self._span_ids: OrderedDict[str, None] = OrderedDict.fromkeys(saved["spans"] if saved else ())
        for name, tool, observer, richness, seen_at in saved["reporters"] if saved else ():
            self._name(name).reporters[tool, observer, richness] = seen_at
        self._interrupted = msgspec.convert(saved["waiting"] if saved else [], list[Call])

    def filter(self, decoded: Iterable[Decoded], now: float) -> list[Decoded]:
        """What should be counted now: these without duplicates, and calls that have waited long enough."""
        items = list(decoded)
        fingerprinted = [
            (fingerprint, position, item)
            for position, item in enumerate(items)
            if isinstance(item, Call) and (fingerprint := fingerprint_of(item, now))
        ]
        withheld = {
            position
            for fingerprint, position, call in sorted(fingerprinted, key=lambda entry: -entry[0].richness)
            if self._is_resent(call) or not self._admit(fingerprint, call)
        }
        while self._by_age and (
            len(self._by_age) > MOST_FINGERPRINTS or now - self._by_age[0].seen_at > MEMORY_SECONDS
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
        return [self._stop_waiting(fingerprint) for fingerprint in list(self._waiting)]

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
        for fingerprint in [fingerprint for fingerprint in self._waiting if fingerprint.tool == tool]:
            self._stop_waiting(fingerprint)

    def _is_resent(self, call: Call) -> bool:
        if call.source != SPAN:
            return False
        if call.id in self._span_ids:
            return True
        self._span_ids[call.id] = None
        if len(self._span_ids) > MOST_SPAN_IDS:
            self._span_ids.popitem(last=False)
        return False

    def _admit(self, fingerprint: Fingerprint, call: Call) -> bool:
        """Whether the call goes on now."""
        known = self._name(fingerprint.name)
        if not call.failed:  # a failure doesn't show whether its source gives answers
            _note_reporter(known, fingerprint)
        while duplicate := self._nearest(known, fingerprint):
            if duplicate not in self._waiting or duplicate.richness >= fingerprint.richness:
                duplicate.also_from += (fingerprint.observer, *fingerprint.also_from)
                return False
            fingerprint.also_from += (duplicate.observer, *duplicate.also_from)
            call.trace_id = call.trace_id or duplicate.trace_id
            mark_probe(call)
            self._stop_waiting(duplicate)
            self._unlist(duplicate)
        insort(known.fingerprints.setdefault(fingerprint.observer, []), fingerprint, key=_start)
        self._by_age.append(fingerprint)
        if not _has_richer_source(known, fingerprint):
            return True
        size = len(msgspec.json.encode((call.request, call.response)))
        self._waiting[fingerprint] = call, size
        self._waiting_bytes += size
        return False

    def _nearest(self, known: _Name, fingerprint: Fingerprint) -> Fingerprint | None:
        nearest, least = None, float("inf")
        for observer, others in known.fingerprints.items():
            if observer != fingerprint.observer:
                middle = bisect_left(others, fingerprint.start, key=_start)
                for other in others[max(0, middle - MOST_COMPARED) : middle + MOST_COMPARED]:
                    apart = distance(fingerprint, other, self._default_environment)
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

    def _stop_waiting(self, fingerprint: Fingerprint) -> Call:
        call, size = self._waiting.pop(fingerprint)
        self._waiting_bytes -= size
        return call

    def _unlist(self, fingerprint: Fingerprint) -> None:
        known = self._names.get(fingerprint.name)
        listed = known.fingerprints.get(fingerprint.observer, []) if known else []
        first, last = (find(listed, fingerprint.start, key=_start) for find in (bisect_left, bisect_right))
        listed[first:last] = [other for other in listed[first:last] if other is not fingerprint]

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


def _note_reporter(known: _Name, fingerprint: Fingerprint) -> None:
    known.reporters[fingerprint.tool, fingerprint.observer, fingerprint.richness] = fingerprint.seen_at
    if len(known.reporters) > MOST_REPORTERS:
        del known.reporters[min(known.reporters, key=known.reporters.__getitem__)]


def _has_richer_source(known: _Name, fingerprint: Fingerprint) -> bool:
    return any(
        richness > fingerprint.richness
        and observer != fingerprint.observer
        and fingerprint.seen_at - seen_at < SOURCE_MEMORY
        and names_agree(tool, observer.partition(" ")[0], fingerprint.tool, fingerprint.source)
        for (tool, observer, richness), seen_at in known.reporters.items()
    )
