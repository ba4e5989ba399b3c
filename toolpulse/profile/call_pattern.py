"""Who calls, and how their calls depend on one another.

Identical requests from one caller form a *chain*: the first call gives the answer, and the second is the
one retry. A *burst* is one caller's calls in quick succession, which tend to be alike.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Final, Generic, TypeVar
from zlib import crc32

import msgspec

from toolpulse.calls import DAY, HOUR, MINUTE, RETRY_WITHIN, UNKNOWN, Call

CHAIN_CUT: Final = MINUTE  # so that a polled tool is still sampled
VARIED_CHAIN_CUT: Final = 10 * MINUTE  # so that one poller can't outweigh a tool's varied traffic
RUN_GAP: Final = 5 * MINUTE
BURST_GAP: Final = 2 * MINUTE
BURST_CUT: Final = 10 * MINUTE
BURST_CALLS: Final = 20
SETTLED_AFTER: Final = HOUR
REMEMBERED_REQUESTS: Final = 128
NOVELTY_MEMORY: Final = 500  # chains
MOST_CALLERS: Final = 512
MOST_OPEN: Final = 25_000
MOST_SAVED: Final = 500

_FADE: Final = 1 - 1 / NOVELTY_MEMORY
_encode = msgspec.json.Encoder(order="sorted").encode

T = TypeVar("T")


class Recent(msgspec.Struct, Generic[T]):
    """A map that forgets its older half whenever the newer half is full."""

    new: dict[int, T] = {}
    old: dict[int, T] = {}
    since: float = 0.0

    def get(self, key: int) -> T | None:
        return self.new.get(key) or self.old.get(key)

    def put(self, key: int, value: T, time: float, size: int, age: float) -> None:
        if len(self.new) >= size or time - self.since > age:
            self.old, self.new, self.since = self.new, {}, time
        self.new[key] = value

    def newest(self) -> "Recent[T]":
        def tail(entries: dict[int, T]) -> dict[int, T]:
            return dict(islice(entries.items(), max(0, len(entries) - MOST_SAVED), None))

        return Recent(tail(self.new), tail(self.old), self.since)


class Chain(msgspec.Struct, array_like=True, gc=False):
    start: float
    last: float
    retried: bool = False
    shape: int = 0
    run: int = 1  # its calls, with those of the chains that it carries on after a cut


class Burst(msgspec.Struct, array_like=True, gc=False):
    id: int
    start: float
    last: float
    size: int = 0


class Membership(msgspec.Struct, frozen=True, gc=False):
    """The chain and the burst that one call belongs to."""

    head: bool  # it begins a chain
    retry: bool
    burst: int
    place: int  # how many chains its burst had before it
    wait: float  # since the burst's previous chain
    settled: bool  # its agent is no newcomer
    request: int | None
    chain: Chain | None
    caller: int = 0  # a hash of its agent and session
    run: int = 0  # its place among the repeats of its request, from 1


LONE: Final = Membership(True, False, 0, 0, 0.0, True, None, None)


class CallPattern(msgspec.Struct):
    chains: Recent[Chain] = msgspec.field(default_factory=Recent)
    bursts: Recent[Burst] = msgspec.field(default_factory=Recent)
    requests: Recent[bool] = msgspec.field(default_factory=Recent)
    last_burst: int = 0
    novel: float = 0.0  # fading counts of the chains with a new request, and of all with a known one
    asked: float = 0.0
    agents: dict[str, float] = {}  # when each was first seen
    releases: dict[str, float] = {}

    @property
    def varied(self) -> bool:
        """Whether most requests are new ones, as with a search and unlike a polled resource."""
        return self.novel > self.asked / 2

    @property
    def repetitive(self) -> bool:
        return self.asked > 0 and not self.varied

    def follow(self, calls: Sequence[Call], times: list[float], late: list[bool]) -> list[Membership]:
        return [
            LONE if skip else self._membership(c, t) for c, t, skip in zip(calls, times, late, strict=True)
        ]

    def for_saving(self) -> "CallPattern":
        return msgspec.structs.replace(self, chains=self.chains.newest(), bursts=self.bursts.newest())

    def _membership(self, call: Call, time: float) -> Membership:
        caller, agent = _caller_hash(call.agent, call.session), call.agent
        settled = (
            agent is None
            or time - (self.agents.get(agent) or _first_seen(self.agents, agent, time)) >= SETTLED_AFTER
        )
        if call.release is not None:
            _first_seen(self.releases, call.release, time)
        request = _request_hash(call)
        burst = self.bursts.get(caller)
        chain, run = None, 0
        if request is not None:
            key = caller << 32 | request
            chain = self.chains.get(key)
            pause = time - chain.last if chain else DAY
            if chain and (
                time - chain.start <= VARIED_CHAIN_CUT
                if self.varied
                else time - chain.start <= CHAIN_CUT and pause <= RETRY_WITHIN
            ):
                retry = not chain.retried and pause <= RETRY_WITHIN
                chain.last, chain.retried, chain.run = time, True, chain.run + 1
                number = burst.id if burst else 0
                return Membership(False, retry, number, 0, 0.0, settled, request, chain, caller, chain.run)
            run = chain.run + 1 if chain and pause <= RUN_GAP else 1
            # What goes on past the cut is polling.
            chain = Chain(time, time, pause <= RETRY_WITHIN, 0, run)
            self.chains.put(key, chain, time, MOST_OPEN, VARIED_CHAIN_CUT)
            self.novel = self.novel * _FADE + (not self.requests.get(request))
            self.asked = self.asked * _FADE + 1
            self.requests.put(request, True, 0.0, REMEMBERED_REQUESTS, DAY)
        if (
            not burst
            or time - burst.last > BURST_GAP
            or time - burst.start > BURST_CUT
            or burst.size >= BURST_CALLS
        ):
            self.last_burst += 1
            burst = Burst(self.last_burst, time, time)
            self.bursts.put(caller, burst, time, MOST_OPEN, BURST_CUT)
        wait = time - burst.last
        membership = Membership(True, False, burst.id, burst.size, wait, settled, request, chain, caller, run)
        burst.last = time
        burst.size += 1
        return membership


@lru_cache(maxsize=1024)
def _caller_hash(agent: str | None, session: str | None) -> int:
    return crc32(f"{agent}\0{session}".encode())


def _first_seen(known: dict[str, float], name: str, time: float) -> float:
    first = known.get(name)
    if first is None:
        if len(known) >= MOST_CALLERS:
            return 0.0  # with so many names, a new one means nothing
        first = known[name] = time
    return first


def _request_hash(call: Call) -> int | None:
    """None where too little of the request is known to tell a repeat."""
    if call.request is not UNKNOWN:
        return crc32(_encode((call.url, call.request)))
    if call.url is not None and call.method in (None, "GET", "HEAD", "DELETE"):
        return crc32(call.url.encode())
    return crc32(call.first_attempt.encode()) if call.first_attempt else None
