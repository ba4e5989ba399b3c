import gzip
import json
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.stored import START, calls, open_store, query
from toolpulse.calls import HOUR
from toolpulse.errors import ToolPulseError
from toolpulse.store import store as store_module
from toolpulse.store.backup import INDEX_NAME, back_up, restore
from toolpulse.store.sqlite import counters

COUNT = "SELECT count(*) FROM calls"


@pytest.fixture
def archive(tmp_path):
    with open_store(tmp_path / "source") as store:
        store.commit({"calls": calls(7)})
    back_up(tmp_path / "source", tmp_path / "backup.tar")
    return tmp_path / "backup.tar"


def test_a_backup_beside_a_writer_holds_the_state_and_calls_of_one_moment(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "GRACE_SECONDS", 0)
    started, done = threading.Event(), threading.Event()

    def write(store):
        while not done.is_set():
            store.commit({"calls": calls(5, start=START)}, lambda db: counters.add(db, "calls", 5))
            store.maintain(time.time() + 2 * HOUR)
            started.set()

    with open_store(tmp_path / "live") as store, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write, store)
        try:
            assert started.wait(30)
            indexes = [back_up(tmp_path / "live", tmp_path / f"{i}.tar") for i in range(3)]
        finally:
            done.set()
        writing.result()
    for i, index in enumerate(indexes):
        restore(tmp_path / f"{i}.tar", tmp_path / str(i))
        with open_store(tmp_path / str(i)) as restored:
            assert counters.read(restored.db) == {"calls": {"": index.calls}}
        assert query(tmp_path / str(i), COUNT) == [(index.calls,)]


def test_present_data_is_only_replaced_on_request_and_is_kept(tmp_path, archive):
    with open_store(tmp_path / "target") as store:
        store.commit({"calls": calls(2)})
        with pytest.raises(ToolPulseError, match="being written by"):
            restore(archive, tmp_path / "target", replace=True)
    with pytest.raises(ToolPulseError, match="--replace"):
        restore(archive, tmp_path / "target")
    _, kept = restore(archive, tmp_path / "target", replace=True)
    assert query(tmp_path / "target", COUNT) == [(7,)]
    assert query(kept, COUNT) == [(2,)]


def test_a_backup_that_was_gzipped_restores_too(tmp_path, archive):
    archive.write_bytes(gzip.compress(archive.read_bytes()))
    restore(archive, tmp_path / "target")
    assert query(tmp_path / "target", COUNT) == [(7,)]


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"PAR1", b"PAR2"),
        lambda _: b"",
        lambda _: b"hi",
    ],
    ids=["cut", "altered", "empty", "text"],
)
def test_a_damaged_backup_changes_nothing(tmp_path, archive, harm):
    archive.write_bytes(harm(archive.read_bytes()))
    with pytest.raises(ToolPulseError, match="not a whole ToolPulse backup"):
        restore(archive, tmp_path / "source", replace=True)
    assert query(tmp_path / "source", COUNT) == [(7,)]


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"format": 99}, "Upgrade ToolPulse"),
        ({"sha256": {"../x": "", "state.sqlite": ""}}, "does not belong"),
    ],
)
def test_an_index_that_cannot_be_followed_is_refused(tmp_path, changed, message):
    index = tmp_path / INDEX_NAME
    index.write_text(json.dumps({"format": 1, "created_at": 0, "calls": 0, "sha256": {}} | changed))
    with tarfile.open(tmp_path / "odd.tar", "w") as archive:
        archive.add(index, INDEX_NAME)
    with pytest.raises(ToolPulseError, match=message):
        restore(tmp_path / "odd.tar", tmp_path / "target")
