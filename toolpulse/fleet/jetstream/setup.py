"""Sets a fleet up in NATS, and keeps machines from joining it with settings that would split it."""

import uuid
from contextlib import suppress
from typing import TYPE_CHECKING, Final

import msgspec
from nats.js import JetStreamContext
from nats.js.api import StreamConfig
from nats.js.errors import KeyWrongLastSequenceError, NotFoundError

from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.jetstream.connection import Connection
from toolpulse.fleet.jetstream.names import IDENTITY_KEY, Names

if TYPE_CHECKING:  # senders have no storage
    from toolpulse.fleet.partitions.storage import Storage

FORMAT: Final = 1
DUPLICATE_WINDOW: Final = 2 * MINUTE
ACTIONS_MAX_AGE: Final = 7 * DAY
_FOLDER: Final = "charters"


class FleetIdentity(msgspec.Struct, frozen=True):
    format: int
    id: str
    partitions: int


def find(connection: Connection) -> FleetIdentity | None:
    async def read(js: JetStreamContext) -> bytes | None:
        with suppress(NotFoundError):
            return (
                await (await js.key_value(Names(connection.settings.name).leases)).get(IDENTITY_KEY)
            ).value
        return None

    found = connection.run(read)
    identity = msgspec.json.decode(found, type=FleetIdentity) if found else None
    if identity and identity.format > FORMAT:
        raise ToolPulseError("This fleet was set up by a newer ToolPulse. Upgrade this machine.")
    return identity


def require(connection: Connection) -> FleetIdentity:
    if identity := find(connection):
        return identity
    raise ToolPulseError(f"no monitor has set up a fleet named {connection.settings.name} there yet")


def establish(connection: Connection, storage: "Storage") -> None:
    """Creates whatever is missing, and brings the streams' limits in line with the settings."""
    settings, identity = connection.settings, find(connection)
    # The storage keeps every identity that it has served, which shows whose it is even if NATS is lost.
    stored = [msgspec.json.decode(storage.read(name), type=FleetIdentity) for name in storage.list(_FOLDER)]
    for known in [identity] if identity else stored:
        if known.partitions != settings.partitions:
            raise ToolPulseError(
                f"The fleet {settings.name} has {known.partitions} partitions for good, but fleet.partitions "
                f"is {settings.partitions}."
            )
    if identity and identity not in stored:
        raise ToolPulseError(
            f"{storage} does not hold the fleet {settings.name}. All monitors need one folder or bucket."
        )
    connection.run(lambda js: _create(js, connection))
    if identity is None:
        encoded = msgspec.json.encode(
            identity := FleetIdentity(FORMAT, uuid.uuid4().hex, settings.partitions)
        )
        storage.write(f"{_FOLDER}/{identity.id}.json", encoded)

        async def claim(js: JetStreamContext) -> None:
            with suppress(KeyWrongLastSequenceError):
                await (await js.key_value(Names(settings.name).leases)).create(IDENTITY_KEY, encoded)

        connection.run(claim)
        establish(connection, storage)  # another monitor's identity may have won


async def _create(js: JetStreamContext, connection: Connection) -> None:
    settings = connection.settings
    names = Names(settings.name)
    streams = {names.actions_stream: (names.actions_subject, float(ACTIONS_MAX_AGE))} | {
        names.stream(number): (names.subject(number), settings.max_age_hours * HOUR)
        for number in range(settings.partitions)
    }
    for name, (subject, max_age) in streams.items():
        if not await _adjust(js, name, max_age, settings.replicas):
            # The description tells a stream from an earlier one of its name, whose sequence it repeats.
            config = StreamConfig(name, uuid.uuid4().hex, [subject], num_replicas=settings.replicas)
            await js.add_stream(config, max_age=max_age, duplicate_window=min(max_age, DUPLICATE_WINDOW))
    for bucket, ttl in ((names.leases, 0.0), (names.nodes, settings.lease_seconds)):
        if not await _adjust(js, f"KV_{bucket}", ttl, settings.replicas):
            await js.create_key_value(bucket=bucket, ttl=ttl, replicas=settings.replicas, direct=False)


async def _adjust(js: JetStreamContext, stream: str, max_age: float, replicas: int) -> bool:
    """False if there is no such stream."""
    try:
        config = (await js.stream_info(stream)).config
    except NotFoundError:
        return False
    if abs((config.max_age or 0) - max_age) >= 1 or config.num_replicas != replicas:
        window = min(max_age or DUPLICATE_WINDOW, DUPLICATE_WINDOW)
        await js.update_stream(config, max_age=max_age, duplicate_window=window, num_replicas=replicas)
    return True
