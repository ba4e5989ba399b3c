import os
import stat
import subprocess
import sys
import threading
import time

import pytest

from tests.support.waiting import wait_for
from toolpulse.config.spool import SpoolSettings
from toolpulse.spool import segments, writer
from toolpulse.spool.reader import SpoolReader
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter

PRELUDE = """
import os, sys
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter
spool = SpoolWriter(sys.argv[1])
def add(name, body=b""):
    spool.append(Record("test", {"name": name}, body))
"""


def drain(folder):
    reader = SpoolReader(folder, {}, SpoolSettings())
    return reader.read(2**30), reader.take_losses()


def run_script(folder, script):
    subprocess.run([sys.executable, "-W", "ignore", "-c", PRELUDE + script, folder], check=True, timeout=60)
    records, losses = drain(folder)
    return sorted(record.meta["name"] for record in records), losses


def test_a_record_shows_without_a_flush_and_only_to_its_owner(tmp_path):
    folder = tmp_path / "spool"
    folder.mkdir(0o755)
    record = Record("http", {"text": "é \ud800", "n": 2**70}, b"\x00ask", b"\xffanswer")
    spool = SpoolWriter(folder)
    assert spool.append(record)
    (segment,) = wait_for(lambda: list(folder.glob("*.seg")))
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, segment)] == [0o700, 0o600]
    assert wait_for(lambda: drain(folder)[0]) == [record]
    spool.close()
    assert not spool.append(record)


def test_each_threads_records_stay_in_order(tmp_path):
    spool = SpoolWriter(tmp_path)

    def write(name):
        for number in range(500):
            spool.append(Record(name, {"n": number}))

    threads = [threading.Thread(target=write, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    spool.close()
    records, _ = drain(tmp_path)
    for name in "abcd":
        assert [record.meta["n"] for record in records if record.kind == name] == list(range(500))


def test_a_record_that_cannot_be_encoded_is_counted(tmp_path):
    spool = SpoolWriter(tmp_path)
    assert not spool.append(Record("test", {"value": object()}))
    assert not spool.append(Record("test", {}, "not bytes"))
    spool.close()
    assert drain(tmp_path) == ([], {"unencodable": 2})


def test_a_stuck_disk_holds_up_nobody(tmp_path, monkeypatch):
    freed = threading.Event()
    real_open = segments.Segments._open
    monkeypatch.setattr(segments.Segments, "_open", lambda self: freed.wait(60) and real_open(self))
    monkeypatch.setattr(writer, "MAX_QUEUED_BYTES", 10_500)
    spool = SpoolWriter(tmp_path)
    accepted = [spool.append(Record("test", {}, b"x" * 1000)) for _ in range(25)]
    assert accepted == [True] * 10 + [False] * 15
    assert not spool.flush(timeout=0.1)
    freed.set()
    spool.close()
    records, losses = drain(tmp_path)
    assert (len(records), losses) == (10, {"queue_full": 15})


def test_a_stuck_disk_holds_up_only_the_first_caller_that_waits_for_it(tmp_path, monkeypatch):
    freed, waits = threading.Event(), []
    real_open, real_wait = segments.Segments._open, writer._Receipt.wait
    monkeypatch.setattr(segments.Segments, "_open", lambda self: freed.wait(60) and real_open(self))
    monkeypatch.setattr(writer._Receipt, "wait", lambda self, _: waits.append(1) or real_wait(self, 0.05))
    spool = SpoolWriter(tmp_path)
    assert all(spool.append(Record("test", {}), wait=True) for _ in range(5))
    assert len(waits) == 1
    freed.set()
    assert spool.flush(60)
    spool.append(Record("test", {}), wait=True)
    spool.close()
    assert (len(waits), len(drain(tmp_path)[0])) == (2, 6)


def test_a_full_spool_drops_and_counts_until_there_is_room(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SCAN_SECONDS", 0)
    monkeypatch.setattr(segments, "_SCAN_PAUSE_FACTOR", 0)
    spool = SpoolWriter(tmp_path, max_bytes=10_600)
    for _ in range(25):
        spool.append(Record("test", {}, b"x" * 1000))
    spool.flush()
    reader = SpoolReader(tmp_path, {}, SpoolSettings())
    assert (len(reader.read(2**30)), reader.take_losses()) == (10, {"full": 15})
    reader.release(reader.cursors())
    spool.append(Record("later", {}, b"x" * 1000))
    spool.close()
    assert [record.kind for record in reader.read(2**30)] == ["later"]


def test_a_writer_without_limits_follows_the_monitors(tmp_path):
    SpoolReader(tmp_path, {}, SpoolSettings(max_megabytes=1))
    spool = SpoolWriter(tmp_path)
    for _ in range(3):
        spool.append(Record("test", {}, b"x" * 400_000))
    spool.close()
    assert drain(tmp_path)[1] == {"full": 1}


def test_a_disk_that_fills_in_mid_record_loses_each_record_once(tmp_path):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (2500, resource.RLIM_INFINITY))
for name in "abcde":
    add(name, b"x" * 1000)
"""
    names, losses = run_script(tmp_path, script)
    assert names[:2] == ["a", "b"]
    assert losses == {"disk_error": 5 - len(names)}


def test_losses_are_reported_once_the_folder_can_be_written(tmp_path):
    folder = tmp_path / "spool"
    folder.touch()
    spool = SpoolWriter(folder)
    spool.append(Record("test", {}))
    spool.flush()
    folder.unlink()
    assert wait_for(lambda: drain(folder)[1]) == {"disk_error": 1}
    spool.close()


def test_old_records_expire_without_a_monitor_and_stored_ones_are_not_counted(tmp_path):
    old = SpoolWriter(tmp_path)
    for number in range(5):
        old.append(Record("test", {"n": number}, b"raw body"))
    old.count_loss("capture_error")
    old.close()
    reader = SpoolReader(tmp_path, {}, SpoolSettings())
    reader.read(1)
    reader.release(reader.cursors())
    (segment,) = tmp_path.glob("*.seg")
    os.utime(segment, (0, time.time() - 7200))
    SpoolWriter(tmp_path, max_age_seconds=3600).close()
    assert not segment.exists()
    assert drain(tmp_path) == ([], {"expired": 4, "capture_error": 1})


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("add('a')", ["a"]),
        (
            "import atexit, toolpulse.spool.writer as w\n"
            "atexit.register(lambda: (w._flush_at_exit(), add('a')))",
            ["a"],
        ),
        ("add('a')\nif os.fork():\n    os.wait()\n    add('b')\nelse:\n    add('c')", ["a", "b", "c"]),
        (
            "import multiprocessing\nadd('a')\n"
            "child = multiprocessing.get_context('fork').Process(target=add, args='b')\nchild.start()",
            ["a", "b"],
        ),
    ],
    ids=["exit", "late exit handler", "fork", "multiprocessing"],
)
def test_every_record_is_written_once_however_a_process_ends(tmp_path, script, expected):
    assert run_script(tmp_path, script) == (expected, {})


def test_writing_needs_only_the_standard_library():
    script = """
import sys
before = set(sys.modules)
import toolpulse.spool.writer
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "{'toolpulse'}"
