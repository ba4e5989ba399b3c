import fcntl
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.waiting import wait_for
from toolpulse.config.spool import SpoolSettings
from toolpulse.spool import frames, segments
from toolpulse.spool.folder import segment_name
from toolpulse.spool.reader import SpoolReader
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter

ALL = 2**30


def frame(name, at, body=b"body"):
    payload = frames.encode_payload(Record("test", {"at": at}, response=body))
    return frames.encode_header(name, at, payload) + payload


def write_segment(folder, writer, number, times, body=b"body"):
    path = folder / segment_name(writer, number)
    path.write_bytes(b"".join(frame(path.name, at, body) for at in times))
    return path


def times_of(records):
    return [record.meta["at"] for record in records]


def open_reader(folder, cursors=None):
    return SpoolReader(folder, cursors or {}, SpoolSettings())


def test_writers_are_read_in_step_and_each_in_its_own_order(tmp_path):
    write_segment(tmp_path, "a", 9, [1, 4])
    write_segment(tmp_path, "a", 10, [6, 5])  # its clock was set back
    write_segment(tmp_path, "b", 1, [2, 3, 7])
    reader = open_reader(tmp_path)
    assert [times_of(reader.read(1)) for _ in range(8)] == [[1], [2], [3], [4], [6], [5], [7], []]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.integers(1, 300), st.sampled_from(["go on", "commit", "release", "crash"])), max_size=25
    )
)
def test_crashes_neither_lose_nor_double_records_or_losses(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("spool")
    write_segment(folder, "a", 1, range(0, 8, 2))
    write_segment(folder, "a", 2, range(8, 16, 2))
    torn = write_segment(folder, "b", 1, range(1, 18, 2))
    torn.write_bytes(torn.read_bytes()[:-1])
    stored, lost, cursors, pending = [], 0, {}, []
    reader = open_reader(folder)
    for size, action in [*steps, (ALL, "release")]:
        pending += times_of(reader.read(size))
        if action in ("commit", "release"):
            stored, lost, cursors = (
                stored + pending,
                lost + reader.take_losses().get("torn", 0),
                reader.cursors(),
            )
            pending = []
        if action == "release":
            reader.release(cursors)
        if action == "crash":
            reader, pending = open_reader(folder, cursors), []
    assert (stored, lost) == (list(range(16)), 1)
    assert (list(folder.glob("*.seg")), reader.cursors()) == ([], {})


def test_damage_to_any_byte_costs_one_record(tmp_path):
    path = write_segment(tmp_path, "a", 1, [1, 2, 3])
    whole = path.read_bytes()
    for position in range(len(whole) // 3, 2 * len(whole) // 3):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x40]) + whole[position + 1 :])
        reader = open_reader(tmp_path)
        assert (times_of(reader.read(ALL)), reader.take_losses()) == ([1, 3], {"torn": 1})


def test_a_frame_inside_a_damaged_records_body_is_not_a_record(tmp_path):
    body = frame(segment_name("other", 1), 99) + bytes(200_000)
    path = write_segment(tmp_path, "a", 1, [1, 2], body)
    path.write_bytes(b"\x00" + path.read_bytes()[1:])
    assert times_of(open_reader(tmp_path).read(ALL)) == [2]


@pytest.mark.parametrize("cut", [3, 40])
def test_half_a_record_is_torn_only_once_its_writer_is_gone(tmp_path, cut):
    path = write_segment(tmp_path, "a", 1, [1, 2])
    path.write_bytes(path.read_bytes()[:-cut])
    reader = open_reader(tmp_path)
    with path.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert (times_of(reader.read(ALL)), reader.take_losses()) == ([1], {})
    assert (reader.read(ALL), reader.take_losses()) == ([], {"torn": 1})


def test_a_record_of_a_later_version_is_counted_and_stepped_over(tmp_path, monkeypatch):
    name = segment_name("a", 1)
    with monkeypatch.context() as patch:
        patch.setattr(frames, "VERSION", 2)
        later = frames.encode_header(name, 1, b"new") + b"new"
    (tmp_path / name).write_bytes(later + frame(name, 2))
    reader = open_reader(tmp_path)
    assert (times_of(reader.read(ALL)), reader.take_losses()) == ([2], {"unknown_version": 1})


def test_stored_bodies_leave_the_disk_while_their_writer_idles(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_SECONDS", 0.2)
    spool, reader = SpoolWriter(tmp_path), open_reader(tmp_path)
    spool.append(Record("first", {}))
    wait_for(lambda: reader.read(ALL))
    reader.release(reader.cursors())
    wait_for(lambda: not reader.read(ALL) and not list(tmp_path.glob("*.seg")))
    spool.append(Record("second", {}))
    spool.close()
    assert [record.kind for record in reader.read(ALL)] == ["second"]


def test_backlog_is_what_is_unread(tmp_path):
    now = round(time.time())
    size = write_segment(tmp_path, "a", 1, [now - 5000, now - 1000]).stat().st_size
    reader = open_reader(tmp_path)
    assert reader.backlog() == (size, pytest.approx(5000, abs=60))
    reader.read(1)
    assert reader.backlog() == (size // 2, pytest.approx(1000, abs=60))
    reader.read(1)
    assert reader.backlog() == (0, 0)
