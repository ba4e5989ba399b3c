"""The running monitor: reads the spool, lets the wall clock close windows, and commits."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from toolpulse.alerts.courier import Courier
from toolpulse.calls import DAY, MINUTE, WINDOW, Call, Condition
from toolpulse.capture.proxy_setup.bypass import is_bypassed
from toolpulse.config import Settings
from toolpulse.decode.interfaces import Decoded
from toolpulse.decode.transcripts.calls import KIND as TRANSCRIPT
from toolpulse.errors import ToolPulseError
from toolpulse.monitor import checkpoint
from toolpulse.monitor.batches import rare_collections
from toolpulse.monitor.monitor import Monitor, open_monitor
from toolpulse.monitor.rules import load_rules, rule_files
from toolpulse.monitor.sampling import SAMPLED, Sampler
from toolpulse.monitor.spans import SpanExporter
from toolpulse.probe_runs import ProbeRun
from toolpulse.spool.reader import Feed, SpoolReader
from toolpulse.store.sqlite import checkpoints, counters, journal
from toolpulse.store.state import transaction
from toolpulse.store.store import StoreError

READ_BYTES: Final = 16 * 2**20
PAUSE: Final = 0.25  # between reads; the more calls a batch holds, the less each costs
BUSIEST_SHARE: Final = 0.25  # of its time that the monitor works, while pausing longer keeps it caught up
LONGEST_PAUSE: Final = 2.0
ARRIVAL_DELAY: Final = 10.0  # a window stays open this long for calls that are still in the spool
COMMIT_EVERY: Final = (2.0, 30.0)  # the least and the most
COMMIT_SHARE: Final = 0.05  # of the monitor's time, within those bounds
MOST_UNCOMMITTED_CALLS: Final = 200_000
CHORES_EVERY: Final = 2.0
RETRY_AFTER: Final = 2.0
CLOCK_STEP: Final = 5 * MINUTE

log = logging.getLogger(__name__)


def serve(settings: Settings, stop: threading.Event) -> None:
    with open_monitor(settings, sends=True) as monitor, rare_collections():
        courier = threading.Thread(target=Courier(settings).run, args=(stop,), name="courier", daemon=True)
        courier.start()
        try:
            Live(monitor).run(stop)
        finally:
            stop.set()
            courier.join(RETRY_AFTER)


class Live:
    def __init__(
        self,
        monitor: Monitor,
        open_feed: Callable[[dict[str, int]], Feed] | None = None,
        commit_every: tuple[float, float] | None = None,
    ) -> None:
        """`open_feed` is given the committed cursors. Without it, the folder's own spool is read."""
        self.monitor, self.settings = monitor, monitor.settings
        saved = checkpoints.get(monitor.store.db, checkpoint.MONITOR, checkpoint.CURSORS)
        self._cursors: dict[str, int] = checkpoint.decode(saved, dict[str, int]) if saved else {}
        spool = partial(SpoolReader, self.settings.data_dir / "spool", settings=self.settings.spool)
        self._reader: Feed = (open_feed or spool)(self._cursors)
        self._commit_every = commit_every or COMMIT_EVERY
        self._commit_due = self._chores_due = 0.0
        self._began, self._commit_seconds = time.time(), 0.0
        self._rule_stamps, self._rules_valid = _stamps(self.settings), True
        self._reviewed = self._stopping = False
        self._spans, self._sampler = SpanExporter(self.settings), Sampler()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            began = time.monotonic()
            caught_up = self.step()
            pause = min(max(PAUSE, (time.monotonic() - began) * (1 / BUSIEST_SHARE - 1)), LONGEST_PAUSE)
            stop.wait(RETRY_AFTER if self.monitor.is_stuck else pause if caught_up else 0)
        self._commit_due, self._stopping = 0.0, True
        self.step()
        self._spans.close()

    def step(self) -> bool:
        """One round of reading and committing. True if the spool held no more."""
        monitor, caught_up = self.monitor, True
        urgent = monitor.is_stuck
        if not urgent:
            urgent = monitor.follow_actions()
            caught_up = self._read()
            urgent |= monitor.has_news or monitor.pipeline.rows.calls >= MOST_UNCOMMITTED_CALLS
        unsaved = self._reader.cursors() != self._cursors
        if urgent or (time.monotonic() >= self._commit_due and (unsaved or monitor.has_changes)):
            self._commit()
        if time.monotonic() >= self._chores_due:
            self._do_chores()
        return caught_up

    def _read(self) -> bool:
        monitor, pipeline, now = self.monitor, self.monitor.pipeline, time.time()
        records, caught_up = self._reader.read(READ_BYTES), self._reader.is_caught_up
        if now < pipeline.clock - CLOCK_STEP:
            log.warning("The clock was set back by %.0f s.", pipeline.clock - now)
            pipeline.resume(now, backwards=True)
        for items in monitor.decoder.decode_in_batches(records):
            self._sampler.note(self._reader.has_more, time.monotonic())
            self._take_in(items, now)
        self._sampler.note(self._reader.has_more, time.monotonic())
        if caught_up:
            self._take_in(monitor.decoder.expire(now), now)
        if self._stopping:
            self._take_in(monitor.decoder.drain(), now)
        pipeline.counts += self._spans.take_counts()
        if caught_up and not is_bypassed(self.settings.data_dir):  # bypassed time counts as downtime
            self._skip_to(now - ARRIVAL_DELAY)
            pipeline.advance(now - ARRIVAL_DELAY)
        if not self._reviewed:  # the settings may have changed while the monitor was off
            self._reviewed = True
            pipeline.book.review(pipeline.clock)
        return caught_up

    def _take_in(self, decoded: list[Decoded], now: float) -> None:
        self.monitor.probe_runs += [item for item in decoded if isinstance(item, ProbeRun)]
        items = [item for item in decoded if not isinstance(item, ProbeRun)]
        # Following a transcript goes back some hours, to calls that a replay may have stored before this run.
        old = [c for c in items if isinstance(c, Call) and c.source == TRANSCRIPT and c.time < self._began]
        if old:
            times = [call.time for call in old]
            stored = self.monitor.store.known_ids([call.id for call in old], min(times), max(times))
            items = [item for item in items if not (isinstance(item, Call) and item.id in stored)]
        if thinned := self._sampler.thin(items):
            self.monitor.pipeline.counts["bodies_skipped", SAMPLED] += thinned
        items.sort(key=lambda item: item.time)
        for run in _unbroken_runs(items):
            self._skip_to(min(run[0].time, now))
            self.monitor.ingest(run)
        self._spans.export(item for item in items if isinstance(item, Call))

    def _skip_to(self, moment: float) -> None:
        """A running monitor's clock never jumps, so a jump is its own downtime and no tool's silence."""
        if moment - self.monitor.pipeline.clock > WINDOW:
            self.monitor.pipeline.resume(moment)

    def _commit(self) -> None:
        monitor, began = self.monitor, time.monotonic()
        cursors = self._reader.cursors()
        if not monitor.is_stuck:
            monitor.pipeline.counts.update(
                {("dropped", why): n for why, n in self._reader.take_losses().items()}
            )
            blob = checkpoint.encode(cursors)
            monitor.writes.append(
                lambda db: checkpoints.put(db, checkpoint.MONITOR, checkpoint.CURSORS, blob)
            )
        was_stuck = monitor.is_stuck
        try:
            monitor.commit()
        except StoreError as error:
            if not was_stuck:
                log.error("%s. Calls wait in the spool until this is mended.", error)
            return
        self._cursors = cursors
        self._reader.release(cursors)
        self._commit_seconds = time.monotonic() - began
        least, most = self._commit_every
        self._commit_due = time.monotonic() + min(max(least, self._commit_seconds / COMMIT_SHARE), most)

    def _do_chores(self) -> None:
        self._chores_due = time.monotonic() + CHORES_EVERY
        store, now = self.monitor.store, time.time()
        if store.maintain(now):
            self._chores_due = time.monotonic() + PAUSE
        if self.monitor.is_stuck:
            return  # no heartbeat: a monitor that can't store is down
        self._reload_rules()
        with suppress(sqlite3.OperationalError), transaction(store.db):
            journal.expire(store.db, now - self.settings.store.retention_days * DAY)
            gauges = {
                "heartbeat": now,
                "commit_seconds": self._commit_seconds,
                "rules_valid": self._rules_valid,
            }
            for name, value in gauges.items():
                counters.set_gauge(store.db, name, float(value))

    def _reload_rules(self) -> None:
        pipeline = self.monitor.pipeline
        if _stamps(self.settings) == self._rule_stamps:
            return
        self._rules_valid = False
        try:
            self.settings = self.settings.reload()
            self._rule_stamps = _stamps(self.settings)
            pipeline.follow(load_rules(self.settings))
        except ToolPulseError as error:
            self._rule_stamps = _stamps(self.settings)
            log.error("%s\nThe running rules stay as they were.", error)
        else:
            self._rules_valid = True
            log.info("Reloaded the rules for tools.")


def _stamps(settings: Settings) -> list[object]:
    stamps: list[object] = []
    for file in rule_files(settings):
        with suppress(OSError):
            stat = file.stat()
            stamps.append((file, stat.st_mtime_ns, stat.st_size))
    return stamps


def _unbroken_runs(items: Sequence[Call | Condition]) -> Iterator[Sequence[Call | Condition]]:
    start = 0
    for index in range(1, len(items) + 1):
        if index == len(items) or items[index].time - items[index - 1].time > WINDOW:
            yield items[start:index]
            start = index
