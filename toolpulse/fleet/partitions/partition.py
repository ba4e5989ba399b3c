"""One partition, for as long as this node holds its lease: an ordinary monitor in a thread of its own."""

import logging
import math
import queue
import shutil
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Final

from toolpulse.alerts.channels.base import Channel
from toolpulse.alerts.dispatcher import Dispatcher
from toolpulse.alerts.message import Message
from toolpulse.alerts.routing import Routing
from toolpulse.alerts.transport import Outcome, Sender
from toolpulse.calls import MINUTE
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.jetstream.connection import Connection, UnavailableError
from toolpulse.fleet.jetstream.leases import Lease, LostError
from toolpulse.fleet.partitions import snapshots
from toolpulse.fleet.partitions.feed import StreamFeed
from toolpulse.fleet.partitions.storage import Storage
from toolpulse.fleet.probing import Probing
from toolpulse.fleet.sending.routing import PROBING_PARTITION
from toolpulse.fleet.view import requests
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import Monitor, open_monitor
from toolpulse.store import purge
from toolpulse.store.parquet.files import Files
from toolpulse.store.sqlite.actions import Action

PAUSE: Final = 0.5
LONGEST_COMMIT_PAUSE: Final = 30.0
SWEEP_EVERY: Final = 2 * MINUTE  # and so the least time that a replaced file stays for other nodes' queries
STALLED_AFTER: Final = 5 * MINUTE  # as on a dead network mount; its lease is then left to run out

log = logging.getLogger(__name__)


class Partition:
    def __init__(
        self,
        settings: Settings,
        connection: Connection,
        storage: Storage,
        lease: Lease,
        heard: Sequence[Action],
    ) -> None:
        self.lease, self.number = lease, lease.partition
        self.has_failed = self.is_stopping = False
        self._settings, self._connection, self._storage = settings, connection, storage
        self._heard, self._heard_up_to = heard, 0
        self._folder = scratch_folder(settings) / f"{self.number}-{lease.entry.tenure}"
        self._stored_until = lease.entry.stored_until
        self._alive_at = time.monotonic()
        self._permits: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()
        self._wake, self._over = threading.Event(), threading.Event()
        self._unneeded: set[str] = set()
        self._thread = threading.Thread(target=self._run, name=f"partition-{self.number}", daemon=True)
        self._thread.start()
        threading.Thread(target=self._renew, name=f"lease-{self.number}", daemon=True).start()

    def stop(self) -> None:
        """It commits what it has, and gives up the lease."""
        self.is_stopping = True
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    def has_ended(self, timeout: float = 0) -> bool:
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def may_send(self) -> bool:
        """Waits until all that is in the outbox now is in the head, which also proves the lease."""
        self._permits.put(permit := threading.Event())
        self.wake()
        while not permit.wait(PAUSE / 5):
            if self._over.is_set():
                return False
        return self.lease.seconds_left > 0

    def _run(self) -> None:
        try:
            with ExitStack() as held:
                held.callback(shutil.rmtree, self._folder, ignore_errors=True)
                self._watch(held)
        except Exception as error:
            self.has_failed = not isinstance(error, LostError)
            is_known = isinstance(error, ToolPulseError | OSError)
            log.error("Leaving partition %d: %s.", self.number, error, exc_info=not is_known)
        finally:
            self._over.set()
            with suppress(LostError):
                self.lease.release()

    def _watch(self, held: ExitStack) -> None:
        head = self.lease.entry.head or snapshots.newest_head(self._storage, self.number)
        restored = snapshots.restore(self._storage, self.number, head, self._folder) if head else set()
        settings = self._settings.model_copy(update={"data_dir": self._folder})
        monitor = held.enter_context(open_monitor(settings, sends=True))
        heads = snapshots.Snapshots(self._storage, self.number, monitor.store.db, self._folder, head)
        heads.uploaded = restored
        feed = held.enter_context(closing(StreamFeed(self._connection, self.number, monitor)))
        every = settings.fleet.commit_seconds
        live = Live(monitor, feed.starting_at, (every, LONGEST_COMMIT_PAUSE))
        probing = None
        if self.number == PROBING_PARTITION:
            probing = held.enter_context(Probing(self._settings, monitor.store.db, self.lease))
        done = threading.Event()
        dispatcher = threading.Thread(target=_FencedDispatcher(settings, self).run, args=(done,), daemon=True)
        dispatcher.start()
        held.callback(dispatcher.join)
        held.callback(done.set)
        held.callback(self._over.set)

        save_due, sweep_due, saved_changes = 0.0, time.monotonic() + SWEEP_EVERY, None
        while not self.is_stopping:
            self._wake.clear()
            self._alive_at = time.monotonic()
            if self.lease.seconds_left <= 0:
                raise LostError
            permits = [self._permits.get() for _ in range(self._permits.qsize())]
            is_urgent = self._follow_requests(monitor, heads) | bool(probing and probing.collect())
            live.step()
            # The dispatcher's own connection moves `data_version`, when it records a delivery.
            changes = (feed.commits, *monitor.store.db.execute("PRAGMA data_version").fetchone())
            if is_urgent or permits or changes != saved_changes or time.monotonic() >= save_due:
                self._save(monitor, heads, feed)
                save_due, saved_changes = time.monotonic() + max(every, PAUSE * 4), changes
            self._stored_until = max(self._stored_until, feed.stored_until)
            for permit in permits:
                permit.set()
            if time.monotonic() >= sweep_due:
                self._sweep(heads, feed)
                sweep_due = time.monotonic() + SWEEP_EVERY
            self._wake.wait(0 if feed.has_more else PAUSE)
        done.set()
        self._over.set()
        dispatcher.join()  # so that the last head knows what was delivered
        live.run(done)
        self._save(monitor, heads, feed)

    def _follow_requests(self, monitor: Monitor, heads: snapshots.Snapshots) -> bool:
        news = self._heard[self._heard_up_to :]
        self._heard_up_to += len(news)
        partitions = self._settings.fleet.partitions
        mine = [action for action in news if self.number in requests.partitions_of(action, partitions)]
        logged = [action for action in mine if requests.log_once(monitor.store.db, action)]
        for action in logged:
            if action.action == purge.ACTION:
                purge.purge_state(monitor.store.db, action)
                files = Files(monitor.store.db, monitor.store.layout)
                purge.remove_rows(files, purge.Selection.of(action), Counter())
                heads.rebase()
        return bool(logged)

    def _save(self, monitor: Monitor, heads: snapshots.Snapshots, feed: StreamFeed) -> None:
        """The real commit. If it fails, the folder is ahead of the fleet, and must be thrown away."""
        if monitor.is_stuck:
            raise ToolPulseError(f"cannot write to {self._folder}")
        if self.lease.seconds_left <= 0:
            raise LostError
        self.lease.write(head=heads.write(), stored_until=max(self._stored_until, feed.stored_until))
        feed.acknowledge()

    def _sweep(self, heads: snapshots.Snapshots, feed: StreamFeed) -> None:
        """Deletes what no head has needed for two sweeps.

        The lease is proved after the listing. So however long this is paused, it has listed no file of a
        later owner's, and none that one could inherit.
        """
        try:
            unneeded = set(self._storage.list(str(self.number))) - heads.needed
            self.lease.write()
            for name in unneeded & self._unneeded:
                self._storage.delete(name)
            self._unneeded = unneeded
            feed.trim()
        except UnavailableError as error:
            log.warning("Could not tidy partition %d: %s.", self.number, error)

    def _renew(self) -> None:
        with suppress(LostError):
            while not self.has_ended(self.lease.entry.seconds / 5):
                if math.isclose(self._alive_at, time.monotonic(), abs_tol=STALLED_AFTER):
                    self.lease.write(stored_until=self._stored_until)


def scratch_folder(settings: Settings) -> Path:
    return settings.data_dir / "partitions"


class _FencedSender(Sender):
    def __init__(self, channel: Channel[Any], settings: Settings, partition: Partition) -> None:
        super().__init__(channel, settings)
        self._partition = partition

    def send(self, message: Message) -> Outcome:
        if not self._partition.may_send():
            raise SystemExit  # ends the channel's thread, with the message still queued and no attempt noted
        return super().send(message)


class _FencedDispatcher(Dispatcher):
    def __init__(self, settings: Settings, partition: Partition) -> None:
        super().__init__(settings)
        channels = Routing(settings).channels
        for worker in self._workers:
            worker.sender = _FencedSender(channels[worker.name], settings, partition)
