"""Calls in; rows, incidents and announcements out. Live traffic and replay both run through here."""

import logging
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final

import msgspec

from toolpulse.calls import DAY, MINUTE, WINDOW, Call, Condition
from toolpulse.detect.watch import Watch, WatchState
from toolpulse.findings import Ending, Report
from toolpulse.incidents.book import Book, BookState
from toolpulse.incidents.conditions import Conditions
from toolpulse.monitor.links import Link, Links
from toolpulse.monitor.rows import Rows
from toolpulse.monitor.rules import Rules
from toolpulse.monitor.stream import Ledger, Stream

CLOCK_SLACK: Final = MINUTE  # how far ahead of the wall clock a call may claim to be
EVICTABLE_AFTER: Final = 8 * DAY  # of silence, when the tools are at their cap

Key = tuple[str, str]  # tool and environment

log = logging.getLogger(__name__)


class PipelineState(msgspec.Struct):
    started_at: float = 0.0
    book: BookState = msgspec.field(default_factory=BookState)
    conditions: Conditions = msgspec.field(default_factory=Conditions)
    links: dict[tuple[str, str, str], Link] = {}
    last_action: int = 0


class Pipeline:
    def __init__(
        self, rules: Rules, state: PipelineState | None = None, streams: Iterable[Stream] = ()
    ) -> None:
        self.rules, self.state = rules, state or PipelineState()
        self.streams: dict[Key, Stream] = {(stream.tool, stream.environment): stream for stream in streams}
        self.book, self.links = Book(rules.policy, self.state.book), Links(self.state.links)
        self.clock = 0.0  # the latest time that this run has reached
        # What the next commit will store.
        self.rows = Rows()
        self.counts: Counter[tuple[str, str]] = Counter()
        self.journal: list[Report] = []
        self.removed: list[Key] = []
        self._reports: list[Report] = []

    def follow(self, rules: Rules) -> None:
        self.rules, self.book.policy = rules, rules.policy
        for stream in self.streams.values():
            stream.follow(rules)
            stream.changed = True
        self.book.review(self.clock)

    def ingest(self, items: Sequence[Call | Condition], now: float) -> None:
        """Take in calls and conditions that are in rough order of time. `now` is the wall clock."""
        by_stream: dict[Key, list[Call]] = defaultdict(list)
        latest = self.clock
        for item in items:
            if item.time > now + CLOCK_SLACK:
                item.time = now
                self.counts["future_calls", ""] += 1
            latest = max(latest, item.time)
            if isinstance(item, Condition):
                self._reports += self.state.conditions.state(item)
            elif item.probe:
                self._store_unanalysed([item])
            else:
                by_stream[item.tool, item.environment].append(item)
        self.state.started_at = self.state.started_at or (items[0].time if items else 0.0)
        for key, calls in by_stream.items():
            self._observe(key, calls)
        self.advance(latest)

    def advance(self, time: float) -> None:
        """Let time pass for every tool, and file what has been found."""
        crossed = time // WINDOW > self.clock // WINDOW
        self.clock = max(self.clock, time)
        for stream in self.streams.values():
            stream.changed |= crossed and stream.watch.state.window_calls > 0
            with self._guard("window"):
                stream.watch.advance(time)
        self._reports += self.state.conditions.advance(time)
        self.file_reports()
        self.book.advance(time)

    def resume(self, time: float, backwards: bool = False) -> None:
        """Carry on at `time`. The monitor was off until then, or with `backwards` the clock was set back."""
        for stream in self.streams.values():
            gap = time - stream.watch.state.clock
            if gap > WINDOW or (backwards and gap < 0):
                stream.watch.resume(time)
                stream.changed = True
        self.clock = time
        self.file_reports()

    def finish(self) -> None:
        """Close the last window, without letting time pass beyond the last call."""
        for stream in self.streams.values():
            watch = stream.watch
            if watch.state.window_calls and watch.state.clock <= self.clock:
                with self._guard("window"):
                    watch.close_window((watch.state.clock // WINDOW + 1) * WINDOW, early=True)
                stream.changed = True
        self.file_reports()

    def end_findings(self, findings: set[str], ending: Ending, time: float) -> None:
        for stream in self.streams.values():
            if any(alarm.finding.id in findings for alarm in stream.watch.state.alarms):
                stream.watch.end_findings(findings, ending, time)
        self._reports += self.state.conditions.end(findings, ending, time)
        self.file_reports()

    def remove(self, key: Key) -> None:
        """Stop watching a tool. Its open findings end."""
        stream = self.streams[key]
        self.end_findings({alarm.finding.id for alarm in stream.watch.state.alarms}, "retired", self.clock)
        stream.flush(self.rows)
        del self.streams[key]
        self.removed.append(key)

    def merge(self, old: str, new: str) -> None:
        """The tool `old` turned out to be part of `new`, which takes over its totals and learns afresh."""
        for tool, environment in [key for key in self.streams if key[0] == old]:
            ledger = self.streams[tool, environment].ledger
            self.remove((tool, environment))
            if (new, environment) not in self.streams:
                self.streams[new, environment] = Stream(
                    Watch(WatchState(new, environment)), Ledger(), self.rules
                )
            self.streams[new, environment].inherit(ledger)

    def file_reports(self) -> None:
        reports, self._reports = self._reports, []
        reports += [report for stream in self.streams.values() for report in stream.take_reports()]
        for report in sorted(map(self.links.annotate, reports), key=lambda r: (r.time, r.finding.tool)):
            earlier, finding = self.book.state.reports.get(report.finding.id), report.finding
            if earlier is None or finding.ended_at or finding.severity != earlier.finding.severity:
                self.journal.append(report)
            self.book.apply(report)

    def _observe(self, key: Key, calls: list[Call]) -> None:
        stream, stored = self.streams.get(key) or self._add_stream(key, calls[0]), 0
        if stream is None:
            self.counts["overflow", "tools"] += len(calls)
        else:
            dropped, late = stream.ledger.fields_dropped, stream.watch.state.late_calls
            with self._guard("analysis"):
                self.links.observe(calls)
                for count in stream.observe(calls, self.rows):
                    stored += count
            self.counts["overflow", "fields"] += stream.ledger.fields_dropped - dropped
            self.counts["late_calls", ""] += stream.watch.state.late_calls - late
        self._store_unanalysed(calls[stored:])

    def _store_unanalysed(self, calls: list[Call]) -> None:
        if calls:
            self.rows.add_calls(calls, None, keep_urls=not self.rules.policy.rule(calls[0].tool).shape_only)

    def _add_stream(self, key: Key, first: Call) -> Stream | None:
        if len(self.streams) >= self.rules.settings.detection.max_tools:
            idle = next(
                (k for k, s in self.streams.items() if first.time - s.ledger.last_seen > EVICTABLE_AFTER),
                None,
            )
            if idle is None:
                return None
            self.remove(idle)
        self.streams[key] = Stream(Watch(WatchState(*key)), Ledger(), self.rules)
        if first.time - self.state.started_at > DAY:
            news = Condition(time=first.time, tool=first.tool, environment=first.environment, kind="new_tool")
            news.host, news.severity, news.summary, news.lapses = (
                first.host,
                "notice",
                "the tool is new",
                True,
            )
            self._reports += self.state.conditions.state(news)
        return self.streams[key]

    @contextmanager
    def _guard(self, stage: str) -> Iterator[None]:
        """One tool's strange call must not stop the watch on all the others."""
        try:
            yield
        except Exception as error:
            self.counts["monitor_errors", stage] += 1
            place = "".join(traceback.format_tb(error.__traceback__))  # the message might quote a body
            log.error(
                "%s in %s; the calls are stored but not analysed\n%s", type(error).__name__, stage, place
            )
