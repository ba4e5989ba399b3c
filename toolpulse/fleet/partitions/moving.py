"""Moves a single machine's data folder into a fleet, by cutting it into a first head for each partition."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.jetstream import setup
from toolpulse.fleet.jetstream.connection import Connection
from toolpulse.fleet.jetstream.leases import Leases, ObservedLease
from toolpulse.fleet.partitions import snapshots
from toolpulse.fleet.partitions.storage import Storage, open_storage
from toolpulse.fleet.sending.routing import PROBING_PARTITION, partition_of
from toolpulse.fleet.view import merging
from toolpulse.monitor import checkpoint
from toolpulse.monitor.pipeline import PipelineState
from toolpulse.store import state
from toolpulse.store.layout import Layout
from toolpulse.store.parquet import catalog
from toolpulse.store.parquet.files import Files
from toolpulse.store.parquet.tables import CALLS, TABLES
from toolpulse.store.sqlite import checkpoints, incidents, tools
from toolpulse.store.store import Store

# Which partition each row of a table goes to. Any other shared table goes by its column `tool`.
_HOMES: Final = {
    "aliases": "home(coalesce(tool, new))",
    "probe_runs": "home(probe)",
    "alerts": "iif(id IN (SELECT alert_id FROM alert_members), :this, NULL)",
    "outbox": "(SELECT home(tool) FROM alerts WHERE id = alert_id)",
    "actions": ":this",
    "checkpoints": "iif(namespace GLOB 'stream *', home(json_extract(substr(namespace, 8), '$[0]')), :this)",
    "schema_files": ":this",
    "sqlite_sequence": ":this",
} | dict.fromkeys(("counters", "alert_channels", *merging.PROBE_SCHEDULE), str(PROBING_PARTITION))

Home = Callable[[str], int]


def move_in(settings: Settings, source: Path) -> tuple[int, int]:
    """Returns how many calls and tools it moved. The source stays as it is, and it can be run again."""
    count, storage = settings.fleet.partitions, open_storage(settings)

    def home(tool: str) -> int:
        return partition_of(tool, count)

    with ExitStack() as held:
        store = held.enter_context(Store(settings.model_copy(update={"data_dir": source})))
        _refuse_shared_incidents(store.db, home)
        connection = held.enter_context(closing(Connection(settings.fleet)))
        setup.establish(connection, storage)
        leases = Leases(connection, count)
        seen = _vacant(leases, storage)
        scratch = Path(held.enter_context(TemporaryDirectory(dir=store.layout.root, prefix="fleet-import-")))
        parts = []
        for number in range(count):
            layout = Layout(scratch / str(number))
            layout.root.mkdir()
            state.copy_state(store.db, layout.state)
            db = held.enter_context(closing(state.connect(layout.root)))
            _keep_own_state(db, number, home)
            parts.append(Files(db, layout))
        calls = _deal_files(Files(store.db, store.layout), parts, home)
        heads = [
            snapshots.Snapshots(storage, number, part.db, part.layout.root, None).write(is_import=True)
            for number, part in enumerate(parts)
        ]
        for number, (observed, head) in enumerate(zip(seen, heads, strict=True)):
            entry = msgspec.structs.replace(observed.entry, holder=None, tenure=None, head=head)
            if not leases.swap(number, entry, observed.revision):
                raise ToolPulseError("A monitor has joined the fleet meanwhile. Stop it, and import again.")
        return calls, len(tools.load_all(store.db))


def _vacant(leases: Leases, storage: Storage) -> list[ObservedLease]:
    first = leases.look()
    while any(seen.vacant_for < 0 for seen in first):  # a monitor that was killed may have left its leases
        time.sleep(0.2)
        if leases.look() != first:
            raise ToolPulseError("The fleet's monitors are running. Stop them for the import.")
    for number, seen in enumerate(first):
        head = seen.entry.head or snapshots.newest_head(storage, number)
        if head and not snapshots.is_import(head):
            with closing(snapshots.open_head(storage, head)) as db:
                if catalog.live(db) or incidents.load_all(db):
                    raise ToolPulseError(
                        "This fleet has stored calls already, and two histories cannot be merged. "
                        "Import into a new fleet.name."
                    )
    return first


def _refuse_shared_incidents(db: sqlite3.Connection, home: Home) -> None:
    """Cut in two, an open incident or alert would page again, or end while part of it is broken."""
    groups = {each.id: set(each.tools) for each in incidents.load_open(db)}
    members = "SELECT a.incident_id, m.tool FROM alerts a JOIN alert_members m ON m.alert_id = a.id"
    for incident, tool in db.execute(f"{members} WHERE closed_at IS NULL"):
        groups.setdefault(incident, set()).add(tool)
    for incident, names in groups.items():
        if len(set(map(home, names))) > 1:
            raise ToolPulseError(
                f"The incident {incident} is open for tools that the fleet would watch apart "
                f"({', '.join(sorted(names))}). Wait until they heal, or accept them, and import again."
            )


def _keep_own_state(db: sqlite3.Connection, number: int, home: Home) -> None:
    db.create_function("home", 1, home, deterministic=True)
    present = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
    homes = {
        name: "home(tool)" for name in merging.shared_tables(db) if "tool" in merging.columns_of(db, name)
    }
    homes = {
        name: rule for name, rule in homes.items() if name not in _HOMES
    } | _HOMES  # these may look at the rest
    with state.transaction(db):
        for table in [*(name for name in homes if name in present), *(set(present) - homes.keys())]:
            db.execute(f"DELETE FROM {table} WHERE {homes.get(table, 'NULL')} IS NOT :this", {"this": number})
        saved = dict(checkpoints.items(db, checkpoint.MONITOR))
        checkpoints.delete_namespace(db, checkpoint.MONITOR)
        if blob := saved.get(checkpoint.PIPELINE):
            kept = checkpoint.decode(blob, PipelineState).of_tools(lambda tool: home(tool) == number)
            checkpoints.put(db, checkpoint.MONITOR, checkpoint.PIPELINE, checkpoint.encode(kept))
        if blob := saved.get(checkpoint.DECODER):  # the rest of it pairs requests, which is a sender's work
            names_only = msgspec.json.decode(blob, type=dict[str, msgspec.Raw])
            names_only.pop("parts", None)
            checkpoints.put(db, checkpoint.MONITOR, checkpoint.DECODER, msgspec.json.encode(names_only))


def _deal_files(source: Files, parts: list[Files], home: Home) -> int:
    calls = 0
    with source.locked():
        for file in catalog.live(source.db):
            if (frame := source.read(file)) is None:
                raise ToolPulseError(
                    f"{source.layout.tables / file.path} is damaged. Delete it to import without its rows."
                )
            table = TABLES[file.table]
            calls += frame.num_rows if table is CALLS else 0
            names: dict[int, list[str]] = {}
            for tool in pc.unique(frame["tool"]).to_pylist():
                names.setdefault(home(tool), []).append(tool)
            for number, own in names.items():
                with (part := parts[number]).locked(), state.transaction(part.db):
                    staged = part.stage(table, frame.filter(pc.is_in(frame["tool"], pa.array(own))))
                    catalog.record(part.db, (each._replace(stored_at=file.stored_at) for each in staged))
                    part.settle()
    return calls
