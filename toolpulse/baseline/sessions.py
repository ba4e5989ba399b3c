"""A sample of a tool's sessions, and how many of each one's answers showed each *sign*.

A sign is whatever a detector wants counted, such as a label or a field's absence.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Final
from zlib import crc32

import msgspec
import numpy as np

from toolpulse.calls import DAY, MINUTE
from toolpulse.profile.arrays import Array
from toolpulse.profile.profiler import Profile

SESSIONS_TO_LEARN: Final = 15
RECENT_SESSIONS: Final = 32
MOST_SESSIONS: Final = 160
OLDEST: Final = 8 * DAY  # once the sample is full
APART: Final = 2 * MINUTE  # sessions that begin closer than this share their circumstances
LONGEST_SESSION: Final = 30 * MINUTE
MOST_CALLS: Final = 16  # that are looked at in a session


class Session(msgspec.Struct, array_like=True, gc=False):
    start: float
    end: float  # its caller's later calls begin another
    caller: int
    call: int  # how many calls the tool had had before it
    agent: str | None
    release: str | None
    request: int | None  # its first
    calls: int = 0
    answer: int = 0  # a hash of the latest one's shape and template


class SessionSample(msgspec.Struct):
    sessions: list[Session] = []
    signs: dict[str, bytearray] = {}  # a count for each session
    begun: int = 0  # sessions, those that were thinned out included
    since: float = 0.0

    @property
    def gap(self) -> float:
        """The mean time between sampled sessions."""
        return max(self.sessions[-1].start - self.since, 0) / max(self.begun - 1, 1) if self.sessions else 0.0

    def admit(self, profile: Profile, start: int, stop: int, calls: int) -> Iterator[tuple[int, int]]:
        """The position of each call that is to be counted, and the index of its session."""
        going = self._latest_by_caller()
        for position, time in enumerate(profile.times[start:stop].tolist(), start):
            membership = profile.memberships[position]
            session = going.get(membership.caller)
            if session is None or time >= session.end:
                if self.sessions and time - self.sessions[-1].start < APART:
                    continue
                call = profile.calls[position]
                # Without an id, or with one that lasts, a session ends sooner on a busy tool.
                whole = call.session is not None and session is None
                length = LONGEST_SESSION if whole else min(max(self.gap / 2, APART), LONGEST_SESSION)
                who = (
                    membership.caller,
                    calls + position - start,
                    call.agent,
                    call.release,
                    membership.request,
                )
                self._begin(session := Session(time, time + length, *who))
                going = self._latest_by_caller() if position + 1 < stop else going
            if session.calls >= MOST_CALLS:
                continue
            reply = profile.replies[position]
            answer = crc32(f"{profile.shapes[position]} {reply and reply.id}".encode())
            if membership.head or not session.calls or answer != session.answer:  # a retry tells nothing new
                session.calls, session.answer = session.calls + 1, answer
                for index in range(len(self.sessions) - 1, -1, -1):
                    if self.sessions[index] is session:
                        yield position, index
                        break

    def count(self, sign: str, index: int) -> int:
        """Returns the session's count."""
        return self.count_each([sign], index)[0]

    def count_each(self, signs: list[str], index: int) -> list[int]:
        """As `count`, for the hundreds of signs that one answer may show."""
        rows, counts = self.signs, []
        for sign in signs:
            if (row := rows.get(sign)) is None:
                row = rows[sign] = bytearray(len(self.sessions))
            row[index] = count = row[index] + 1
            counts.append(count)
        return counts

    def counts(self, sign: str) -> Array:
        return np.frombuffer(bytes(self.signs.get(sign) or len(self.sessions)), np.uint8).astype(float)

    def sessions_with(self, sign: str) -> int:
        row = self.signs.get(sign, b"")
        return len(row) - row.count(0)

    def is_passing(self, sign: str, among: str) -> bool:
        """Whether, since it first came, the sign has been in under half of the sessions that show `among`."""
        later = self.signs.get(among, bytearray())[-len(self.signs[sign].lstrip(b"\0")) : -1]
        return 2 * self.sessions_with(sign) < len(later) - later.count(0)

    def drop_signs(self, signs: Iterable[str]) -> None:
        for sign in list(signs):
            self.signs.pop(sign, None)

    def drop_sessions(self, unwanted: Callable[[Session], bool]) -> None:
        for index in [index for index, session in enumerate(self.sessions) if unwanted(session)][::-1]:
            self._drop(index)
        self.drop_signs(sign for sign, row in self.signs.items() if not any(row))

    def _latest_by_caller(self) -> dict[int, Session]:
        return {session.caller: session for session in self.sessions[-RECENT_SESSIONS:]}

    def _begin(self, session: Session) -> None:
        if not self.sessions:
            self.begun, self.since = 0, session.start
        self.begun += 1
        self.sessions.append(session)
        for row in self.signs.values():
            row.append(0)
        if len(self.sessions) > MOST_SESSIONS:
            # Thinning where they are densest leaves a busy tool some of every hour of its week.
            self._drop(0 if session.start - self.sessions[0].start > OLDEST else self._densest())

    def _densest(self) -> int:
        starts = np.array([earlier.start for earlier in self.sessions[:-RECENT_SESSIONS]])
        return 1 + int((starts[2:] - starts[:-2]).argmin())

    def _drop(self, index: int) -> None:
        del self.sessions[index]
        for row in self.signs.values():
            del row[index]
