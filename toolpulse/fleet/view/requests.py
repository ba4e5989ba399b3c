"""Takes an accept, a mute or a purge from the node that was asked to the partitions that it concerns."""

import sqlite3
from contextlib import suppress

import msgspec
from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from toolpulse.fleet.jetstream.connection import Connection
from toolpulse.fleet.jetstream.names import Names
from toolpulse.fleet.sending.routing import PROBING_PARTITION, partition_of
from toolpulse.store import state
from toolpulse.store.sqlite import actions, probes
from toolpulse.store.sqlite.actions import Action

Identity = tuple[float, str, str]


def identity(action: Action) -> Identity:
    """Each log numbers an action anew. Its time, which has microseconds, stays."""
    return action.time, action.actor, action.action


def partitions_of(action: Action, partitions: int) -> set[int]:
    if action.tool is None:
        return set(range(partitions))
    home = partition_of(action.tool, partitions)
    return {home, PROBING_PARTITION} if action.tool.startswith(probes.PREFIX) else {home}


class Requests:
    """The stream of actions. It is apart from the calls, so that a mute never waits behind a backlog."""

    def __init__(self, connection: Connection) -> None:
        self.heard: list[Action] = []  # it only grows, so other threads may read it
        self._connection, self._names = connection, Names(connection.settings.name)
        self._stream_identity: str | None = None
        self._place = 0

    def send(self, action: Action) -> None:
        self._connection.run(lambda js: js.publish(self._names.actions_subject, msgspec.json.encode(action)))

    def listen(self) -> bool:
        """True if there was news."""
        before = len(self.heard)
        self._connection.run(self._listen)
        return len(self.heard) > before

    async def _listen(self, js: JetStreamContext) -> None:
        info = await js.stream_info(self._names.actions_stream)
        if info.config.description != self._stream_identity:
            self._stream_identity, self._place = info.config.description, 0
        for place in range(max(self._place + 1, info.state.first_seq), info.state.last_seq + 1):
            with suppress(NotFoundError, msgspec.DecodeError):
                message = await js.get_msg(self._names.actions_stream, place)
                self.heard.append(msgspec.json.decode(message.data or b"", type=Action))
            self._place = place


def log_once(db: sqlite3.Connection, action: Action) -> bool:
    """Adds the action to a partition's log or a view's. False if it was there already."""
    fields = msgspec.structs.asdict(action)
    with state.transaction(db):
        query = "SELECT 1 FROM actions WHERE (time, actor, action) = (?, ?, ?)"
        if db.execute(query, identity(action)).fetchone():
            return False
        actions.append(db, at=fields.pop("time"), **{name: fields[name] for name in fields.keys() - {"id"}})
    return True
