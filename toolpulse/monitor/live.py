"""The running monitor: reads the spool, lets the wall clock close windows, and commits."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Final

from toolpulse.alerts.dispatcher import Dispatcher
from toolpulse.calls import DAY, MINUTE, WINDOW, Call
from toolpulse.capture.proxy_setup.bypass import is_bypassed
from toolpulse.config import Settings
from toolpulse.decode.files.batches import rare_collections
from toolpulse.decode.interfaces import Decoded
from toolpulse.decode.transcripts.calls import KIND as TRANSCRIPT
from toolpulse.errors import ToolPulseError
from toolpulse.monitor import checkpoint
from toolpulse.monitor.monitor import Monitor, open_monitor
from toolpulse.monitor.rules import load_rules, rule_files
from toolpulse.monitor.sampling import SAMPLED, Sampler
from toolpulse.monitor.spans import SpanExporter
from toolpulse.probe_runs import ProbeRun
from toolpulse.spool.reader import Feed, SpoolReader
from toolpulse.store.layout import Layout
from toolpulse.store.locks import has_writer, is_turn_wanted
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
MAINTENANCE_EVERY: Final = 2.0
RETRY_AFTER: Final = 2.0
CLOCK_STEP: Final = 5 * MINUTE

log = logging.getLogger(__name__)


def serve(settings: Settings, stop: threading.Event) -> None:
    """While a replay has its turn to write, calls wait in the spool and queued alerts still go out."""
    layout = Layout(settings.data_dir)
    dispatcher = threading.Thread(
        target=Dispatcher(settings).run, args=(stop,), name="dispatcher", daemon=True
    )
    try:
        while True:  # even if it is stopped at once, it stores what the spool holds
            with open_monitor(settings, sends=True) as monitor, rare_collections():
                if not dispatcher.ident:
                    dispatcher.start()
                (live := Live(monitor)).run(stop, lambda: is_turn_wanted(layout))
            if stop.is_set():
                return
            settings = live.settings
            while is_turn_wanted(layout) or has_writer(layout):
                if stop.wait(PAUSE):
                    return
    finally:
        stop.set()
        if dispatcher.ident:
            dispatcher.join(RETRY_AFTER)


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
        self._commit_due = self._maintenance_due = 0.0
        self._began, self._commit_seconds = time.time(), 0.0
        self._rule_stamps, self._rules_valid = _stamps(self.settings), not monitor.pipeline.rules.refusals
        self._is_new, self._stopping = True, False
        self._spans, self._sampler = SpanExporter(self.settings), Sampler()

    def run(self, stop: threading.Event, must_yield: Callable[[], bool] = bool) -> None:
        while not (stop.is_set() or must_yield()):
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
            self._follow_clock(time.time() - ARRIVAL_DELAY)
            urgent = monitor.follow_actions() or self._is_new  # channels may be owed what a replay found
            caught_up, self._is_new = self._read(), False
            urgent |= monitor.has_news or monitor.changes.rows.calls >= MOST_UNCOMMITTED_CALLS
        unsaved = self._reader.cursors() != self._cursors
        if urgent or (time.monotonic() >= self._commit_due and (unsaved or monitor.has_changes)):
            self._commit()
        if time.monotonic() >= self._maintenance_due:
            self._maintain()
        return caught_up

    def _read(self) -> bool:
        monitor, now = self.monitor, time.time()
        records, caught_up = self._reader.read(READ_BYTES), self._reader.is_caught_up
        for items in monitor.decoder.decode_in_batches(records):
            self._sampler.note(self._reader.has_more, time.monotonic())
            self._take_in(items)
        self._sampler.note(self._reader.has_more, time.monotonic())
        if caught_up:
            self._take_in(monitor.decoder.expire(now))
        if self._stopping:
            self._take_in(monitor.decoder.drain())
        monitor.changes.counts.update(self._spans.take_counts())
        if caught_up and not is_bypassed(self.settings.data_dir):  # bypassed time counts as downtime
            monitor.changes.add(monitor.pipeline.advance(now - ARRIVAL_DELAY))
        return caught_up

    def _take_in(self, decoded: list[Decoded]) -> None:
        self.monitor.changes.probe_runs += [item for item in decoded if isinstance(item, ProbeRun)]
        items = [item for item in decoded if not isinstance(item, ProbeRun)]
        # Following a transcript goes back some hours, to calls that a replay may have stored before this run.
        old = [c for c in items if isinstance(c, Call) and c.source == TRANSCRIPT and c.time < self._began]
        if old:
            times = [call.time for call in old]
            stored = self.monitor.store.known_ids([call.id for call in old], min(times), max(times))
            items = [item for item in items if not (isinstance(item, Call) and item.id in stored)]
        if thinned := self._sampler.thin(items):
            self.monitor.changes.counts["bodies_skipped", SAMPLED] += thinned
        if items:
            self.monitor.ingest(sorted(items, key=lambda item: item.time))
        self._spans.export(item for item in items if isinstance(item, Call))

    def _follow_clock(self, now: float) -> None:
        """A running monitor's clock never jumps, so a jump is its own downtime and no tool's silence."""
        pipeline = self.monitor.pipeline
        if backwards := now < pipeline.clock - CLOCK_STEP:
            log.warning("The clock was set back by %.0f s.", pipeline.clock - now)
        if backwards or now - pipeline.clock > WINDOW:
            self.monitor.changes.add(pipeline.resume(now, backwards))

    def _commit(self) -> None:
        monitor, began = self.monitor, time.monotonic()
        cursors = self._reader.cursors()
        if not monitor.is_stuck:
            monitor.changes.counts.update(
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

    def _maintain(self) -> None:
        self._maintenance_due = time.monotonic() + MAINTENANCE_EVERY
        store, now = self.monitor.store, time.time()
        if store.maintain(now):
            self._maintenance_due = time.monotonic() + PAUSE
        if self.monitor.is_stuck:
            return  # no heartbeat: a monitor that can't store is down
        self._reload_rules()
        self.monitor.publish_shield()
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
        if _stamps(self.settings) == self._rule_stamps:
            return
        self._rules_valid = False
        try:
            self.settings = self.settings.reload()
            self._rule_stamps = _stamps(self.settings)
            self.monitor.follow_rules(load_rules(self.settings))
        except ToolPulseError as error:
            self._rule_stamps = _stamps(self.settings)
            log.error("%s\nThe running rules stay as they were.", error)
        else:
            self._rules_valid = not self.monitor.pipeline.rules.refusals
            log.info("Reloaded the rules for tools.")


def _stamps(settings: Settings) -> list[object]:
    stamps: list[object] = []
    for file in rule_files(settings):
        with suppress(OSError):
            stat = file.stat()
            stamps.append((file, stat.st_mtime_ns, stat.st_size))
    return stamps
