"""The session test: do the latest sessions show what the ones before them seldom did?

A session weighs one, and counts as the share of its answers that are hits. With k hits in the latest n
sessions, against c in the N before them, the score is the surprise of that split, were their order chance:

    score = ln C(N + n, k + c) − ln C(n, k) − ln C(N, c)
"""

from collections.abc import Iterable, Iterator, Sequence
from math import inf, lgamma, log
from typing import Final, NamedTuple

import msgspec
import numpy as np

from toolpulse.baseline.sessions import RECENT_SESSIONS, SESSIONS_TO_LEARN, Session, SessionSample
from toolpulse.calls import DAY, HOUR
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.fast_test import DISTINCT_REQUESTS, RISE_FACTOR, level
from toolpulse.detect.interface import CallRange, Detector, ToolView
from toolpulse.detect.recovery import HIGHEST_RATE
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import Signal

NEW_SCORE: Final = 14.0  # for what no earlier session showed
SEEN_SCORE: Final = 17.0
FEWEST_HITS: Final = 4
LEAST_SHARE: Final = 0.25
FIRST_DAY_SHARE: Final = 0.9  # a tool's daily cycle is not known yet
DISTINCT_CALLERS: Final = 3
POLLED_FROM: Final = 0.25  # the chance that two sessions begin with the same request
OPEN_ENDED_FROM: Final = 0.25  # the chance that a session shows something new
CONSTANT_FROM: Final = 0.95  # of such a tool's answers, for something to be part of its frame
HEALING_SCORE: Final = 7.0
NOVEL: Final = "novel"


class Surprise(NamedTuple):
    score: float
    threshold: float
    before: Array  # the indices of the baseline's sessions
    latest: Array
    hits: Array  # by index, as shares
    polled: bool

    @property
    def usual(self) -> float:
        return float(self.hits[self.before].mean())


def score(hits: float, sessions: float, usual_hits: float, usual_sessions: float) -> float:
    pooled = _ways(sessions + usual_sessions, hits + usual_hits)
    return pooled - _ways(sessions, hits) - _ways(usual_sessions, usual_hits)


def _ways(of: float, chosen: float) -> float:
    return lgamma(of + 1) - lgamma(chosen + 1) - lgamma(max(of - chosen, 0) + 1)


def sessions_to_notice(usual_sessions: int, usual_share: float = 0.0) -> int | None:
    """How many sessions it takes, of a break on every call."""
    usual_hits = usual_share * usual_sessions
    for sessions in range(FEWEST_HITS, RECENT_SESSIONS + 1) if usual_sessions >= SESSIONS_TO_LEARN else ():
        if score(sessions, sessions, usual_hits, usual_sessions) >= _threshold(usual_hits):
            return sessions
    return None


class SessionDetector(Detector):
    """Subclasses count signs in the sample, and say which of them make a hit."""

    sample: SessionSample = msgspec.field(default_factory=SessionSample)
    healed: dict[str, float] = {}  # when each test's last alarm ended
    outages: list[tuple[float, float]] = []  # that have healed, and are yet to leave the sample

    def counts(self, test: str) -> tuple[Array, Array]:
        """For each session, the hits, and the answers that could have been hits."""
        raise NotImplementedError

    def observe(
        self, view: ToolView, call_range: CallRange, position: int, index: int, raised: dict[str, Alarm]
    ) -> Iterable[Alarm]:
        """Count one call towards the session at `index`, and run the tests that it hits."""
        raise NotImplementedError

    def on_calls(self, view: ToolView, call_range: CallRange) -> Iterator[Alarm]:
        own = [alarm for alarm in view.alarms if alarm.detector == self.name]
        raised = {test: alarm for alarm in own for test in alarm.tests}
        for position, index in self.sample.admit(
            call_range.profile, call_range.start, call_range.stop, view.calls
        ):
            for alarm in self.observe(view, call_range, position, index, raised):
                alarm.position = position
                alarm.note_trace(call_range.profile.calls[position])
                raised |= dict.fromkeys(alarm.tests, alarm)
                yield alarm

    def may_surprise(self, sign: str, among: str) -> bool:
        """Spares the test where the sign is too rare to fire, or in every answer, as most signs are."""
        row = self.sample.signs.get(sign, bytearray())
        if row == self.sample.signs.get(among):
            return False
        recent = row[-RECENT_SESSIONS:]
        return len(recent) - recent.count(0) >= FEWEST_HITS

    def surprise(self, view: ToolView, test: str, since: float) -> Surprise | None:
        """The strongest evidence, if it is enough. Sessions from before `since` are left out."""
        counts, answers = self.counts(test)
        sessions = self.sample.sessions
        if np.count_nonzero(counts[-RECENT_SESSIONS:]) < FEWEST_HITS:
            return None
        hits = counts / np.maximum(answers, 1)
        if _ways(int(np.count_nonzero(answers)), float(hits.sum())) < NEW_SCORE:
            return None  # no split could score more
        asked = np.flatnonzero(answers)
        if since > -inf:
            asked = asked[[sessions[index].start >= since for index in asked.tolist()]]
        best = None
        for size in _rises(hits[asked]):
            before, latest = asked[:-size], asked[-size:]
            if sessions[latest[0]].start <= self.healed.get(test, -inf):
                break
            found = _weigh(sessions, hits, before, latest)
            if found and (best is None or found.score - found.threshold > best.score - best.threshold):
                best = found
        if best and self._was_taken_as_normal(view, best):
            onset = sessions[best.latest[0]].start
            self.sample.drop_sessions(lambda session: session.start < onset)
            return None
        # Sessions of a shell begin alike, and then go their own ways.
        return best and best._replace(polled=best.polled and not view.call_pattern.varied)

    def is_open_ended(self, sessions: Array) -> bool:
        """Whether new things keep coming, as they do when answers follow the arguments."""
        return bool((self.sample.counts(NOVEL)[sessions[len(sessions) // 2 :]] > 0).mean() >= OPEN_ENDED_FROM)

    def raise_alarm(
        self, view: ToolView, kind: str, test: str, found: Surprise, time: float, signal: Signal | None = None
    ) -> Alarm:
        sessions = self.sample.sessions
        first = sessions[found.latest[0]]
        alarm = view.alarm(self, kind, first.start, time, signal)
        alarm.onset_call, alarm.tests = first.call, [test]
        for index in found.latest.tolist():
            alarm.note_caller(sessions[index].agent, sessions[index].release, 1, int(found.hits[index] > 0))
        alarm.finding.baseline_share = found.usual
        alarm.finding.evidence = {
            "test": "sessions",
            "score": round(found.score, 1),
            "threshold": found.threshold,
            "hits": round(float(found.hits[found.latest].sum()), 1),
            "sessions": len(found.latest),
            "baseline_hits": round(float(found.hits[found.before].sum()), 1),
            "baseline_sessions": len(found.before),
        }
        if _is_a_new_job(sessions, found):
            alarm.doubt = "own_job"
        return alarm

    def since_onset(self, alarm: Alarm) -> list[tuple[Session, float]]:
        """The sessions that could have shown the alarm's change, each with its share of hits."""
        counts, answers = np.max([self.counts(test) for test in alarm.tests], axis=0).tolist()
        return [
            (session, hits / asked)
            for session, hits, asked in zip(self.sample.sessions, counts, answers, strict=True)
            if asked and session.start >= alarm.finding.onset
        ]

    def has_healed(self, view: ToolView, alarm: Alarm, start: float, end: float) -> bool:
        """The latest sessions, over long enough, are far likelier under the old share than the new."""
        sessions, finding = self.since_onset(alarm), alarm.finding
        usual = min(max(finding.baseline_share or 0.0, 1e-3), HIGHEST_RATE - 0.1)
        bad = max(min(finding.share or 1.0, HIGHEST_RATE), level(usual, RISE_FACTOR), LEAST_SHARE)
        evidence = 0.0
        for size, (session, share) in enumerate(reversed(sessions), 1):
            evidence += share * log(usual / bad) + (1 - share) * log((1 - usual) / (1 - bad))
            if evidence < 0:
                break
            if (
                size >= FEWEST_HITS
                and evidence >= HEALING_SCORE
                and end - session.start >= alarm.recovery.least_calm_seconds
            ):
                self.healed = dict(list(self.healed.items())[-RECENT_SESSIONS:]) | dict.fromkeys(
                    alarm.tests, end
                )
                if finding.severity == "page":  # a warning that heals may be a habit, and is left to teach
                    self.outages.append((finding.onset, session.start))
                return True
        return False

    def on_close(self, view: ToolView, rows: Array, time: float) -> Iterable[Alarm]:
        if self.outages and not any(alarm.detector == self.name for alarm in view.alarms):
            self.sample.drop_sessions(lambda s: any(start <= s.start < end for start, end in self.outages))
            self.outages = []
        return ()

    def on_purged(self, since: float, until: float) -> None:
        self.sample.drop_sessions(lambda session: since <= session.start < until)
        self.healed = {test: time for test, time in self.healed.items() if time < since}

    def _was_taken_as_normal(self, view: ToolView, found: Surprise) -> bool:
        """Whether it began with a change that a quicker test found, and that has been accepted since."""
        sessions = self.sample.sessions
        earliest, latest = sessions[found.before[-2]].start, sessions[found.latest[1]].start
        return any(earliest < change.onset <= latest for change in view.past.normals)


def _threshold(usual_hits: float) -> float:
    return SEEN_SCORE if usual_hits >= 1 else NEW_SCORE


def _rises(hits: Array) -> Iterator[int]:
    """The sizes of the latest stretches that begin with a hit, and stand out from all that came before."""
    total, count = float(hits.sum()), 0.0
    for size, share in enumerate(hits[SESSIONS_TO_LEARN:][::-1][:RECENT_SESSIONS].tolist(), 1):
        count += share
        if share and size >= FEWEST_HITS and count >= LEAST_SHARE * size:
            usual_hits, earlier = max(total - count, 0.0), len(hits) - size
            now, usual = count / size, usual_hits / earlier
            risen = now > usual and now >= level(usual, RISE_FACTOR)
            if risen and score(count, size, usual_hits, earlier) >= NEW_SCORE:
                yield size


def _weigh(sessions: list[Session], hits: Array, before: Array, latest: Array) -> Surprise | None:
    count, usual = float(hits[latest].sum()), float(hits[before].mean())
    earlier = [sessions[index] for index in before.tolist()]
    hit = [sessions[index] for index in latest.tolist() if hits[index]]
    usual = max(usual, *_other_normal_shares(earlier, hits[before], hit))
    least = LEAST_SHARE if hit[0].start - earlier[0].start >= DAY else FIRST_DAY_SHARE
    value, threshold = (
        score(count, len(latest), usual * len(before), len(before)),
        _threshold(usual * len(before)),
    )
    if value < threshold or count / len(latest) < max(least, level(usual, RISE_FACTOR)):
        return None
    polled = _is_polled(earlier)
    return (
        Surprise(value, threshold, before, latest, hits, polled)
        if _is_widespread(earlier, hit, polled)
        else None
    )


def _other_normal_shares(earlier: list[Session], shares: Array, hit: list[Session]) -> Iterator[float]:
    """The shares of hits at this time of day, for these agents, and for these requests."""
    hours = {(session.start + shift) // HOUR % 24 for session in hit for shift in (-HOUR / 4, HOUR / 4)}
    agents, requests = {session.agent for session in hit}, {session.request for session in hit}
    yesterday = hit[-1].start - DAY + 3 * HOUR
    for alike in (
        [session.start < yesterday and session.start // HOUR % 24 in hours for session in earlier],
        [session.agent in agents for session in earlier],
        [session.request in requests for session in earlier],
    ):
        yield float(shares[alike].sum() - 1) / max(sum(alike), 1)  # one hit in a small sample is no habit


def _is_polled(sessions: list[Session]) -> bool:
    _, repeats = np.unique([s.request for s in sessions if s.request is not None], return_counts=True)
    return bool((repeats * (repeats - 1)).sum() >= POLLED_FROM * len(sessions) * (len(sessions) - 1))


def _recur(names: Sequence[object]) -> bool:
    return 2 * len(set(names)) <= len(names)


def _is_widespread(earlier: list[Session], hit: list[Session], polled: bool) -> bool:
    """Whether the hits go beyond one odd caller, and one task that is tried again and again."""
    if len({s.caller for s in hit}) < DISTINCT_CALLERS and not _recur([s.caller for s in earlier]):
        return False
    requests = {session.request for session in hit}
    if polled:  # nothing is known of what other requests should get
        known = {session.request for session in earlier}
        return sum(session.request in known for session in hit) >= FEWEST_HITS
    return len(hit) >= FEWEST_HITS and (None in requests or len(requests) >= DISTINCT_REQUESTS)


def _is_a_new_job(sessions: list[Session], found: Surprise) -> bool:
    """Only agents that the baseline doesn't know are hit, while the others are fine or little is known."""
    known = [sessions[index].agent for index in found.before.tolist()]
    familiar = [found.hits[index] for index in found.latest.tolist() if sessions[index].agent in known]
    first_day = sessions[found.latest[0]].start - sessions[found.before[0]].start < DAY
    return _recur(known) and not any(familiar) and (first_day or len(familiar) > 1)
