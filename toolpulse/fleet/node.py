"""One monitor of a fleet: it keeps its share of the partitions, its view and its own spool moving."""

import logging
import math
import shutil
import socket
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Final

import msgspec

from toolpulse.calls import MINUTE
from toolpulse.capture.ship.background import Shipping
from toolpulse.config import Settings
from toolpulse.decode.files.batches import rare_collections
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.jetstream import setup, shield_book
from toolpulse.fleet.jetstream.connection import Connection, UnavailableError
from toolpulse.fleet.jetstream.leases import LeaseEntry, Leases, ObservedLease
from toolpulse.fleet.partitions.partition import Partition, scratch_folder
from toolpulse.fleet.partitions.storage import Storage, open_storage
from toolpulse.fleet.sending.routing import PROBING_PARTITION
from toolpulse.fleet.sending.sender import Sender
from toolpulse.fleet.view.requests import Requests, identity
from toolpulse.fleet.view.view import FleetState, View
from toolpulse.monitor.rules import load_rules
from toolpulse.monitor.shielding import publishing
from toolpulse.shield import book
from toolpulse.store import state
from toolpulse.store.sqlite import actions

TICK_SECONDS: Final = 0.5
LAST_SHIPMENT_SECONDS: Final = 1.0
STOP_SECONDS: Final = 6.0  # a partition that takes longer is left to its lease
LONGEST_REST: Final = 10 * MINUTE

log = logging.getLogger(__name__)


def serve(settings: Settings, stop: threading.Event) -> None:
    """Settings that can never work end it. An outage of NATS or the storage doesn't."""
    load_rules(settings)
    storage = open_storage(settings)
    with ExitStack() as held:
        view = held.enter_context(View(settings, storage))
        shutil.rmtree(scratch_folder(settings), ignore_errors=True)
        held.enter_context(rare_collections())
        connection = Connection(settings.fleet)  # left open, since threads may use it until the exit
        db = held.enter_context(closing(state.connect(settings.data_dir)))
        node = Node(settings, connection, storage, view, db)
        held.callback(node.leave)
        shipping = Shipping(Sender(settings, connection, is_node=True))
        held.callback(shipping.stop)
        held.callback(shipping.ship_now, LAST_SHIPMENT_SECONDS)
        viewing = threading.Thread(target=node.keep_view, args=(stop,), name="view", daemon=True)
        viewing.start()
        held.callback(viewing.join, STOP_SECONDS)
        held.callback(stop.set)
        trouble = _Trouble("This monitor cannot reach its fleet")
        while not stop.is_set():
            with trouble.of(UnavailableError):
                node.step()
            stop.wait(TICK_SECONDS)


class Node:
    def __init__(
        self, settings: Settings, connection: Connection, storage: Storage, view: View, db: sqlite3.Connection
    ) -> None:
        self._settings, self._connection, self._storage = settings, connection, storage
        self._view, self._db = view, db
        self._id, self._name = uuid.uuid4().hex, f"{socket.gethostname()}:{settings.web.port}"
        self._leases, self._requests = Leases(connection, settings.fleet.partitions), Requests(connection)
        self._shield = shield_book.Publisher(connection)
        self._lease_seconds = self._rest = settings.fleet.lease_seconds
        self._held: dict[int, Partition] = {}
        self._seen: tuple[float, Sequence[ObservedLease]] = (0.0, [])
        self._nodes = self._relayed = 0
        self._is_established, self._is_in_touch = False, False
        self._rests_until = self._attend_at = 0.0

    def step(self) -> None:
        was_in_touch, self._is_in_touch = self._is_in_touch, False
        if not was_in_touch and not (self._is_established and setup.find(self._connection)):
            setup.establish(self._connection, self._storage)  # again, if NATS has come back empty
            self._is_established = True
        self._reap()
        if time.monotonic() >= max(self._attend_at, self._rests_until):
            self._leases.attend(self._id)
            self._attend_at = time.monotonic() + self._lease_seconds / 5
        self._nodes = self._leases.count_nodes()
        self._seen = time.time(), self._leases.look()
        self._relay_actions()
        self._balance(self._seen[1])
        self._publish_shield()
        self._is_in_touch = True

    def keep_view(self, stop: threading.Event) -> None:
        """For a thread of its own, so that a long download never delays a takeover."""
        trouble = _Trouble("This monitor's view of the fleet is falling behind")
        while not stop.is_set():
            with trouble.of(Exception):
                self._view.refresh(self._fleet_state(), self._requests.heard)
            stop.wait(TICK_SECONDS)

    def leave(self) -> None:
        for partition in self._held.values():
            partition.stop()
        deadline = time.monotonic() + STOP_SECONDS
        if self._is_in_touch:
            with suppress(UnavailableError):
                self._leases.leave(self._id)
        for partition in self._held.values():
            partition.has_ended(max(deadline - time.monotonic(), 0))

    def _publish_shield(self) -> None:
        """Every node writes the rules for its own capture. One of them also puts them where senders look."""
        if self._view.is_filled:
            publishing.publish(self._db, self._settings)
            if PROBING_PARTITION in self._held:
                self._shield.put(book.read(self._settings.data_dir))

    def _fleet_state(self) -> FleetState:
        seen_at, observed = self._seen
        entries = [
            seen.entry if seen.vacant_for < 0 else msgspec.structs.replace(seen.entry, holder=None)
            for seen in observed
        ] or [LeaseEntry()] * self._settings.fleet.partitions
        mine = frozenset(held.number for held in list(self._held.values()) if held.lease.seconds_left > 0)
        return FleetState(seen_at, self._nodes, entries, mine)

    def _reap(self) -> None:
        """A node whose partitions fail asks for no share for a while, or it would keep them from others."""
        now = time.monotonic()
        for partition in [held for held in self._held.values() if held.has_ended()]:
            del self._held[partition.number]
            if partition.has_failed and now >= self._rests_until:
                is_recent = self._rests_until and now < self._rests_until + LONGEST_REST
                self._rest = min(self._rest * 2, LONGEST_REST) if is_recent else self._lease_seconds
                self._rests_until = now + self._rest

    def _balance(self, observed: Sequence[ObservedLease]) -> None:
        is_resting = time.monotonic() < self._rests_until
        share = math.ceil(len(observed) / max(self._nodes, 1))
        working = sorted(number for number, held in self._held.items() if not held.is_stopping)
        for number in [] if is_resting else working[share:]:
            self._held[number].stop()
        for number, seen in enumerate(observed):
            # What nobody wants for half a lease is taken over and above a share.
            patience = 0 if len(working) < share and not is_resting else self._lease_seconds / 2
            is_free = number not in self._held and seen.vacant_for >= patience
            if is_free and (lease := self._leases.take(number, seen, self._name)):
                parts = (self._settings, self._connection, self._storage, lease, self._requests.heard)
                self._held[number] = Partition(*parts)
                working.append(number)

    def _relay_actions(self) -> None:
        """Publishes those that were logged on this node, and wakes the partitions for anyone's."""
        if (known := self._view.known) is not None and (logged := actions.since(self._db, self._relayed)):
            self._requests.listen()
            known |= {identity(action) for action in self._requests.heard}
            for action in logged:
                if identity(action) not in known:
                    self._requests.send(action)
                self._relayed = action.id
        if self._requests.listen():
            for partition in self._held.values():
                partition.wake()


class _Trouble:
    """Logs a lasting problem once, and its end."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._last: str | None = None

    @contextmanager
    def of(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except kind as error:
            if str(error) != self._last:
                is_known = isinstance(error, ToolPulseError | OSError | sqlite3.OperationalError)
                log.warning("%s: %s.", self._what, error, exc_info=not is_known)
            self._last = str(error)
        else:
            if self._last is not None:
                log.warning("That has passed: %s.", self._last)
            self._last = None
