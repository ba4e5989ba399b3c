import os

from toolpulse.spool import folder
from toolpulse.spool.follower import Follower
from toolpulse.spool.reader import SpoolReader
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter


def stored_by_the_monitor(spool):
    writer = SpoolWriter(spool)
    writer.append(Record("http", {"id": "a"}))
    writer.close()
    reader = SpoolReader(spool, {}, folder.Note())
    reader.read(2**20)
    reader.release(reader.cursors())
    return reader


def test_a_segment_waits_for_the_follower(tmp_path):
    follower = Follower(tmp_path)
    stored_by_the_monitor(tmp_path)
    assert [record.meta["id"] for record in follower.read(2**20)] == ["a"]
    follower.close()
    assert not folder.list_segments(tmp_path)


def test_but_not_for_long(tmp_path):
    Follower(tmp_path)
    reader = stored_by_the_monitor(tmp_path)
    [name] = folder.list_segments(tmp_path)
    os.utime(tmp_path / name, (0, 0))
    reader.read(2**20)
    assert not folder.list_segments(tmp_path)
