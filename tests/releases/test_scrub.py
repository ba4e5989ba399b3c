"""The upgrade from format 1 removes the secrets that it stored, and nothing else."""

import itertools
import json
import multiprocessing
import os
import signal
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pyarrow.parquet
import pytest

from tests.support import leaky
from tests.support.demo import rows
from tests.support.searching import contents, leaks
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.partitions import snapshots
from toolpulse.fleet.partitions.storage import Folder
from toolpulse.monitor.replay import replay
from toolpulse.store import state
from toolpulse.store.backup import restore
from toolpulse.store.layout import Layout
from toolpulse.store.locks import writer_lock

SAMPLE = Path(__file__).parent / "format-1/leaky.tar.gz"
SECRETS = list(leaky.SECRETS.values())
REWRITTEN = {"url", "error", "request", "response", "field", "outcome", "request_schema", "response_schema"}


@pytest.fixture(autouse=True)
def before_retention_ends(monkeypatch):
    with tarfile.open(SAMPLE) as archive:
        made = json.load(archive.extractfile(archive.next()))["created_at"]
    offset, real_time = made + 60 - time.time(), time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + offset)


def old_folder(folder):
    with tarfile.open(SAMPLE) as archive:
        for member in archive.getmembers()[1:]:
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def other_columns(folder):
    """Every row of every table, without the columns that may hold a secret."""
    tables = {}
    for table in folder.glob("tables/*"):
        if frames := [pyarrow.parquet.ParquetFile(file).read() for file in table.glob("2*/*.parquet")]:
            frame = pyarrow.concat_tables(frames, promote_options="default")
            # A file that is written again gains the columns of later formats, which are empty.
            filled = (name for name in frame.column_names if frame[name].null_count < len(frame))
            frame = frame.select(kept := [name for name in filled if name not in REWRITTEN])
            tables[table.name] = frame.sort_by([(name, "ascending") for name in kept])
    assert len(tables) == 4
    return tables


def carry_on(folder, lines):
    (log := folder.parent / "more.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    replay(Settings(data_dir=folder, tools=leaky.SHAPE_ONLY), [log])
    return rows(folder, "SELECT tool, kind, field FROM findings ORDER BY detected_at")


def test_the_secrets_go_and_all_else_stays(tmp_path):
    folder = old_folder(tmp_path / "data")
    assert {secret for secret, _ in leaks(SECRETS, contents(folder))} == set(SECRETS)
    before = other_columns(folder)
    with closing(state.connect(folder)):  # its log is still there
        assert leaks(SECRETS, contents(folder)) == []
    assert len(list(folder.glob("snapshots/*"))) == 1
    assert other_columns(folder) == before
    values = "SELECT DISTINCT tool, outcome FROM outcomes WHERE aspect = 'value' AND field LIKE '%value'"
    assert set(itertools.product(["vault", "tickets"], leaky.STATES)) <= set(rows(folder, values))
    assert rows(folder, "SELECT DISTINCT error FROM calls WHERE tool = 'clinic' AND failed") == [
        ("KeyError",)
    ]
    assert rows(folder, "SELECT DISTINCT error FROM calls WHERE tool = 'pay' AND failed") == [
        ("invalid key [redacted] for account 7",)
    ]


def test_unchanged_traffic_raises_nothing_and_brings_no_secret_back(tmp_path):
    folder = old_folder(tmp_path / "data")
    known = rows(folder, "SELECT tool, kind, field FROM findings")
    assert carry_on(folder, leaky.calls(leaky.LEARNED, leaky.LEARNED + 250)) == known
    assert leaks(SECRETS, contents(folder)) == []


def test_the_values_beside_a_secret_are_watched_without_a_pause(tmp_path):
    lines = leaky.calls(leaky.LEARNED, leaky.LEARNED + 20, states=["OPEN"])
    found = carry_on(old_folder(tmp_path / "data"), lines)
    assert {
        ("tickets", "enum", "fields[*].value"),
        ("login", "enum", "state"),
        ("clinic", "enum", "state"),
    } <= set(found)


def test_a_restore_scrubs_the_backup_and_the_data_that_it_replaces(tmp_path):
    _, replaced = restore(SAMPLE, old_folder(tmp_path), replace=True)
    assert leaks(SECRETS, contents(tmp_path)) == []
    assert other_columns(replaced) == other_columns(tmp_path)


def test_data_that_an_earlier_restore_replaced_is_scrubbed(tmp_path):
    replaced = old_folder(old_folder(tmp_path) / "snapshots/before-restore-1")
    state.connect(tmp_path).close()
    assert leaks(SECRETS, contents(tmp_path)) == []
    assert other_columns(replaced) == other_columns(tmp_path)


def test_a_folder_is_not_upgraded_under_a_running_monitor(tmp_path):
    with writer_lock(Layout(old_folder(tmp_path))), pytest.raises(ToolPulseError, match="Stop it, so that"):
        state.connect(tmp_path)


def upgrade_until(folder, name, count):
    """Is killed just before it calls that function of `os` for the `count`th time."""
    function, calls = getattr(os, name), itertools.count(1)

    def fatal(*arguments, **options):
        if next(calls) == count:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)

    setattr(os, name, fatal)
    state.connect(folder)


@pytest.mark.parametrize(
    ("name", "count"), [("fsync", 5), ("replace", 1), ("replace", 4), ("unlink", 2)], ids=str
)
def test_a_kill_during_the_upgrade_loses_nothing(tmp_path, name, count):
    before = other_columns(old_folder(tmp_path))
    process = multiprocessing.get_context("spawn").Process(target=upgrade_until, args=(tmp_path, name, count))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    state.connect(tmp_path).close()
    assert leaks(SECRETS, contents(tmp_path)) == []
    assert other_columns(tmp_path) == before


def test_a_fleets_partition_needs_no_file_with_a_secret_once_it_is_taken_up(tmp_path, monkeypatch):
    storage, old, new = Folder(tmp_path / "storage"), old_folder(tmp_path / "old"), tmp_path / "new"
    with (
        closing(sqlite3.connect(old / "state.sqlite", isolation_level=None)) as db,
        monkeypatch.context() as patch,
    ):
        patch.setattr(state, "MIGRATIONS", [])
        head = snapshots.Snapshots(storage, 0, db, old, None).write()
    assert {secret for secret, _ in leaks(SECRETS, contents(tmp_path / "storage"))} == set(SECRETS)

    restored = snapshots.restore(storage, 0, head, new)
    with closing(state.connect(new)) as db:
        heads = snapshots.Snapshots(storage, 0, db, new, head)
        heads.uploaded = restored
        heads.write()
    before = other_columns(old)
    for name in set(storage.list("0")) - heads.needed:  # as the partition's sweep does
        storage.delete(name)
    assert leaks(SECRETS, contents(tmp_path / "storage")) == []
    assert other_columns(tmp_path / "storage/0") == before
