import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.stored import START, calls, frame, incident, open_store, outcomes, query, window
from toolpulse.calls import DAY, HOUR
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.store import store as store_module
from toolpulse.store.parquet import catalog, compaction
from toolpulse.store.parquet import files as files_module
from toolpulse.store.parquet.catalog import DataFile
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import counters, incidents
from toolpulse.store.store import Store, StoreError

COUNT = "SELECT count(*), count(DISTINCT id) FROM calls"


def data_files(folder, table="calls"):
    return sorted((folder / "tables" / table).glob("2*/*.parquet"))


def test_rows_go_to_the_folder_of_their_day(tmp_path):
    rows = calls(4, start=START - 2)
    encoded = rows.set_column(3, "tool", rows["tool"].dictionary_encode())
    with open_store(tmp_path) as store:
        store.commit({"calls": encoded, "examples": frame("examples", [])})
        assert query(tmp_path, COUNT) == [(4, 4)]
    assert [file.parent.name for file in data_files(tmp_path)] == ["2026-05-19", "2026-05-20"]


def test_the_small_days_of_a_long_recording_share_a_file(tmp_path):
    days = pa.concat_tables([calls(2, start=START - age * DAY) for age in range(400)])
    with open_store(tmp_path) as store:
        store.commit({"calls": days})
        assert query(tmp_path, "SELECT count(*) FROM calls") == [(800,)]
        assert store.known_ids(ids := days["id"].to_pylist()[:2], START, START + 5) == set(ids)
    assert len(data_files(tmp_path)) == 1


def test_a_second_writer_is_told_who_holds_the_folder(tmp_path):
    with open_store(tmp_path), pytest.raises(ToolPulseError, match=f"process {os.getpid()}"):
        open_store(tmp_path).__enter__()
    with open_store(tmp_path):
        pass


def test_a_change_that_fails_stores_nothing(tmp_path):
    def change(db):
        counters.add(db, "n")
        raise RuntimeError

    with open_store(tmp_path) as store:
        with pytest.raises(RuntimeError):
            store.commit({"calls": calls(3)}, change)
        assert counters.read(store.db) == {}
        assert list(store.layout.staging.iterdir()) == []
    assert query(tmp_path, COUNT) == [(0, 0)]


@pytest.mark.parametrize("rows", [3, 50_000], ids=["in SQLite", "in Parquet"])
def test_a_commit_that_runs_out_of_room_can_be_repeated(tmp_path, rows):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    batch = {"calls": calls(rows)}
    with open_store(tmp_path) as store:
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
        try:
            with pytest.raises(StoreError, match="Cannot write"):
                store.commit(batch, lambda db: counters.add(db, "n"))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        store.commit(batch, lambda db: counters.add(db, "n"))
        assert counters.read(store.db) == {"n": {"": 1}}
    assert query(tmp_path, COUNT) == [(rows, rows)]


def test_trouble_after_the_transaction_is_not_reported_as_a_failed_commit(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    with open_store(tmp_path) as store:
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", refuse)
            store.commit({"calls": calls(3)})
        assert query(tmp_path, COUNT) == [(3, 3)]


def test_a_crash_at_any_step_of_commit_or_compaction_loses_and_doubles_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "GRACE_SECONDS", 0)
    folder, crashes = tmp_path / "data", []

    def copying_first(step):
        """A copy made before a step is what a process killed there would leave."""

        def copy_then_step(*arguments, **options):
            crashes.append(tmp_path / str(len(crashes)))
            subprocess.run(["cp", "-R", folder, crashes[-1]], check=True)
            return step(*arguments, **options)

        return copy_then_step

    with open_store(folder) as store, monkeypatch.context() as patch:
        store.commit({"calls": calls(5)}, lambda db: counters.add(db, "calls", 5))
        for name in ("fsync", "replace", "unlink"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        store.commit({"calls": calls(5, start=START + 5)}, lambda db: counters.add(db, "calls", 5))
        store.maintain(time.time() + 2 * HOUR)
        store.maintain(time.time())
    assert len(data_files(folder)) == 1
    stored = set()
    for crash in crashes:
        shutil.rmtree(folder)
        crash.rename(folder)
        with open_store(folder) as store:
            stored.add(committed := counters.read(store.db)["calls"][""])
        assert query(folder, COUNT) == [(committed, committed)]
    assert stored == {5, 10}


def test_compaction_leaves_every_view_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "GRACE_SECONDS", 0)
    views = ["calls", "windows", "outcomes", "fields"]

    def contents():
        return [query(tmp_path, f"SELECT v::VARCHAR FROM {view} v ORDER BY 1") for view in views]

    with open_store(tmp_path) as store:
        for i in range(compaction.BUSY_MIN_FILES):
            schema = {"type": "object", "title": str(i)} if i < 9 else None
            store.commit(
                {
                    "calls": calls(3, start=START + 3 * i),
                    "windows": frame("windows", [window(START, schema=schema, schema_calls=i)]),
                    "outcomes": frame("outcomes", outcomes(START, None, "type", {"object": 2, "null": 1})),
                }
            )
        before = contents()
        while store.maintain(time.time()):
            pass
        assert contents() == before
        store.maintain(time.time())
        assert [file.rows for file in catalog.everything(store.db)] == [36, 3, 1]
    assert len(data_files(tmp_path)) == 1
    assert contents() == before


def test_a_day_of_live_commits_leaves_few_files_and_little_rewriting():
    files, rewritten, weight, commits = [], 0, 50_000, 8_000
    for tick in range(commits):
        now = START + tick * 2
        files.append(DataFile(f"calls/day/{tick}", 1, 1, weight, now, now, now))
        if chosen := compaction.choose(files, now):
            total = sum(file.weight for file in chosen)
            assert total <= compaction.MAX_WEIGHT
            rewritten += total
            files = [file for file in files if file not in chosen] + [files[-1]._replace(weight=total)]
    assert len(files) < 30
    assert rewritten < 10 * weight * commits


def test_retention_counts_from_when_history_was_stored(tmp_path):
    now = time.time()
    history = [calls(1, start=now - age * DAY) for age in (90, 80, 70)]
    with open_store(tmp_path, retention_days=2) as store:
        store.commit({"calls": pa.concat_tables([*history, calls(2, start=now + DAY)])})
        incidents.save(store.db, incident("done", resolved_at=START + HOUR))
        incidents.save(store.db, incident("open"))
        store.maintain(now + DAY)
        assert query(tmp_path, COUNT) == [(5, 5)]
        assert len(incidents.load_all(store.db)) == 2
        store.maintain(now + 2.5 * DAY)
        assert query(tmp_path, COUNT) == [(2, 2)]
        assert query(tmp_path, "SELECT id FROM incidents") == [("open",)]
    assert len(data_files(tmp_path)) == 1


def test_known_ids_finds_calls_of_this_run_and_of_earlier_ones(tmp_path):
    ids = calls(6)["id"].to_pylist()
    with open_store(tmp_path) as store:
        assert store.known_ids(ids, START, START + 5) == set()
        store.commit({"calls": calls(2)})
    with open_store(tmp_path) as store:
        store.commit({"calls": calls(2, start=START + 2)})
        assert store.known_ids(ids[1:], START + 1, START + 5) == set(ids[1:4])


def truncate(path):
    path.write_bytes(path.read_bytes()[:100])


def scribble(path):
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 400 + content[404:])


@pytest.mark.parametrize("damage", [truncate, scribble, Path.unlink])
def test_the_writer_sets_a_damaged_file_aside(tmp_path, damage, caplog):
    with open_store(tmp_path) as store:
        store.commit({"calls": calls(3, start=START - 1)})
        damage(victim := data_files(tmp_path)[0])
        store.maintain(time.time())
        assert counters.read(store.db) == {"store_damaged_files": {"calls": 1}}
    assert victim.name in caplog.text
    assert query(tmp_path, COUNT) == [(2, 2)]


@pytest.mark.parametrize("damage", [truncate, scribble])
def test_a_query_survives_a_damaged_file_without_a_monitor(tmp_path, damage):
    with open_store(tmp_path) as store:
        store.commit({"calls": calls(3, start=START - 1)})
    damage(victim := data_files(tmp_path)[0])
    assert query(tmp_path, COUNT) == [(2, 2)]
    assert [path.name for path in tmp_path.glob("damaged/calls/*/*")] == [victim.name]


def test_calls_outlive_a_lost_state_file(tmp_path):
    with open_store(tmp_path) as store:
        store.commit({"calls": calls(3)})
    (tmp_path / "state.sqlite").unlink()
    shutil.rmtree(tmp_path / "published")
    assert query(tmp_path, COUNT) == [(3, 3)]


def test_calls_are_not_doubled_if_the_state_is_lost_just_after_a_compaction(tmp_path):
    with open_store(tmp_path / "live") as store:
        store.commit({"calls": calls(3)})
        store.commit({"calls": calls(3, start=START + 3)})
        store.maintain(time.time() + 2 * HOUR)
        shutil.copytree(tmp_path / "live/tables", tmp_path / "left/tables")
    assert len(data_files(tmp_path / "left")) == 3
    assert query(tmp_path / "left", COUNT) == [(6, 6)]


def test_dictionaries_are_stored_as_the_plain_rows_that_they_stand_for(tmp_path, monkeypatch):
    monkeypatch.setattr(files_module, "ROW_GROUP_ROWS", 2)
    rows = pa.concat_tables([calls(3, start=START + 9, tool=tool) for tool in ("b", "a")])
    encoded = rows.set_column(3, "tool", rows["tool"].dictionary_encode())
    stored = []
    for name, given in {"plain": rows, "encoded": encoded}.items():
        with open_store(tmp_path / name) as store:
            store.commit({"calls": given})
            [file] = catalog.live(store.db)
        stored.append((file.weight, pq.read_table(tmp_path / name / "tables" / file.path)))
    assert stored[0] == stored[1]
    assert stored[1][1]["tool"].to_pylist() == list("aaabbb")


@pytest.mark.parametrize("builder", ["maintain", "reader"])
def test_deferred_views_show_what_was_stored_before_them(tmp_path, builder):
    with Store(Settings(data_dir=tmp_path), defers_views=True) as store:
        store.commit({"calls": calls(3)})
        assert not store.layout.views.exists()
        if builder == "maintain":
            store.maintain(time.time())
            assert store.layout.views.exists()
        with Reader(tmp_path) as reader:
            assert reader.rows(COUNT) == [(3, 3)]
