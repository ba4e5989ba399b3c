import os
import random
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.shipping import entry, ids, start_light
from toolpulse.capture.ship import batch, inbox
from toolpulse.capture.ship.inbox import Inbox, NotNowError
from toolpulse.spool.folder import Note
from toolpulse.spool.reader import SpoolReader

KILLED = """
import os, pathlib, sys
from toolpulse.capture.ship import batch, inbox
data_dir, step, when = pathlib.Path(os.environ["TOOLPULSE_DATA_DIR"]), *sys.argv[1:]
home = {"_note": inbox, "encode_header": inbox, "rename": pathlib.Path}[step]
real = getattr(home, step)
def deadly(*arguments):
    if when == "after":
        real(*arguments)
    os.kill(os.getpid(), 9)
setattr(home, step, deadly)
inbox.Inbox(data_dir / "spool", 2**30).accept(batch.unpack(bytes.fromhex(input())))
"""


@pytest.fixture
def box(tmp_path):
    with closing(Inbox(tmp_path / "spool", 2**30)) as opened:
        yield opened


def consume(data_dir):
    """Reads and deletes, as the monitor does."""
    reader = SpoolReader(data_dir / "spool", {}, Note())
    found = [each.meta["id"] for each in reader.read(2**30)]
    reader.release(reader.cursors())
    return found


def test_batches_cut_anywhere_and_sent_again_count_once_and_in_order(box, tmp_path):
    chance = random.Random(5)
    entries = [entry(n, f"{'abc'[n % 3]}-{n // 40:010d}.seg") for n in range(200)]
    stored, acknowledged = [], 0
    while acknowledged < len(entries):
        end = acknowledged + chance.randint(1, 20)
        box.accept(entries[chance.randint(0, acknowledged) : end])
        if chance.random() < 0.6:
            acknowledged = end
        if chance.random() < 0.3:
            box.close()
            stored += consume(tmp_path)
    assert stored + consume(tmp_path) == list(range(200))


def test_a_retry_that_overlaps_its_first_try_counts_once(box, tmp_path):
    with closing(Inbox(tmp_path / "spool", 2**30)) as other, ThreadPoolExecutor(6) as pool:
        new = pool.map(lambda each: each.accept([entry(0), entry(1)]), [box, other] * 3)
        assert sorted(new) == [0, 0, 0, 0, 0, 2]
    assert ids(tmp_path) == [0, 1]


@pytest.mark.parametrize(
    ("step", "when", "kept"),
    [
        ("encode_header", "before", []),
        ("_note", "before", []),
        ("_note", "after", [1, 2]),
        ("rename", "after", [1, 2]),
    ],
)
@pytest.mark.parametrize("recovers_first", [True, False])
def test_a_kill_between_any_two_steps(box, tmp_path, step, when, kept, recovers_first):
    box.accept([entry(0)])
    entries = [entry(1), entry(2)]
    killed = start_light(tmp_path, "", "-c", KILLED, step, when)
    assert killed.communicate(batch.pack(entries).hex()) == ("", "")
    assert killed.returncode == -signal.SIGKILL
    stored = []
    if recovers_first:
        box.recover()
        stored = consume(tmp_path)
        assert stored == [0, *kept]
    box.accept([*entries, entry(3)])
    assert stored + consume(tmp_path) == [0, 1, 2, 3]


def test_too_many_waiting_batches_push_back_until_the_monitor_catches_up(box, tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "MOST_SEGMENTS", 1)
    monkeypatch.setattr(inbox, "SCAN_SECONDS", 0)
    box.accept([entry(0)])
    with pytest.raises(NotNowError, match="no room"):
        box.accept([entry(1)])
    assert box.accept([entry(0)]) == 0  # a repeat needs no room
    assert consume(tmp_path) == [0]
    assert box.accept([entry(1)]) == 1


def test_a_failed_write_is_not_acknowledged_or_remembered(box, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(NotNowError, match="No space left"):
        patch.setattr(os, "fsync", full)
        box.accept([entry(0)])
    assert box.accept([entry(0)]) == 1
    assert ids(tmp_path) == [0]


def test_order_survives_a_clock_that_is_set_back(box, tmp_path, monkeypatch):
    box.accept([entry(0)])
    monkeypatch.setattr(time, "time_ns", lambda: 1)
    box.accept([entry(1)])
    assert ids(tmp_path) == [0, 1]


def test_it_carries_on_after_the_spool_was_deleted(box, tmp_path):
    box.accept([entry(0)])
    shutil.rmtree(tmp_path / "spool")
    assert [box.accept([entry(1)]), box.accept([entry(1)])] == [1, 0]
    assert (tmp_path / "spool").stat().st_mode & 0o077 == 0


def test_old_receipts_go_and_newer_formats_are_refused(box, tmp_path):
    box.accept([entry(0, "old-1.seg")])
    with closing(sqlite3.connect(tmp_path / "spool/inbox/receipts.sqlite", isolation_level=None)) as db:
        db.execute("UPDATE receipts SET time = time - ?", (inbox.RECEIPT_SECONDS + 1,))
        box.accept([entry(1, "new-1.seg")])
        assert db.execute("SELECT writer FROM receipts").fetchall() == [("new",)]
        db.execute("PRAGMA user_version = 2")
    box.close()
    with pytest.raises(NotNowError, match="newer ToolPulse"):
        box.accept([entry(2)])
