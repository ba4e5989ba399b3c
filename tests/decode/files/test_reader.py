import gzip
import io
import json
import random
import sys
import tracemalloc
from pathlib import Path

import pytest

from tests.support.exchanges import new_decoder, replay
from toolpulse.decode.files import source
from toolpulse.decode.files.reader import read_files
from toolpulse.errors import ToolPulseError


def write(path, times, **more):
    path.write_text("".join(json.dumps({"time": time, "tool": "t"} | more) + "\n" for time in times))
    return path


def test_calls_come_in_time_order_across_files(tmp_path):
    times = list(range(3000))
    random.Random(1).shuffle(times)
    paths = [write(tmp_path / "shuffled", times[:2000])]
    paths += [write(tmp_path / f"sorted{n}", sorted(times[2000 + n :: 100])) for n in range(100)]
    progress = []
    calls = read_files(paths, new_decoder(), pytest.fail, lambda *step: progress.append(step))
    assert [call.time for call in calls] == sorted(times)
    assert progress[-1] == (3000, 3000)
    assert progress == sorted(progress)


def test_ids_survive_growth_and_identical_lines_are_separate_calls(tmp_path):
    before = [call.id for call in replay(write(tmp_path / "a", [1, 2, 2]))[0]]
    after = [call.id for call in replay(write(tmp_path / "b", [1, 2, 2, 3, 2]))[0]]
    assert after[:3] == before
    assert len(set(after)) == 5


def test_overlapping_files_do_not_double_calls(tmp_path):
    decoder = new_decoder()
    calls, _ = replay(write(tmp_path / "a", [1, 2, 2]), write(tmp_path / "b", [3, 2]), decoder=decoder)
    assert [call.time for call in calls] == [1, 2, 2, 3]
    assert decoder.take_counts() == {("dropped", "duplicate_call"): 1}


@pytest.mark.parametrize("times", [[1, 2], [2, 1]])
def test_standard_input(tmp_path, monkeypatch, times):
    path = write(tmp_path / "a", times)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(path.read_bytes()))))
    assert replay(Path("-")) == replay(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"time,tool\n1,t\n", "none of the formats"),
        (b"PK\x03\x04", "zip archive"),
        (b"\x1f\x8bnot gzip at all", "Can't"),
        (b'{"when": 1}\n{"when": 2}\n', 'line 1: it has no "time"'),
    ],
)
def test_an_unreadable_file_is_refused_before_anything_is_yielded(tmp_path, content, cause):
    bad = tmp_path / "bad"
    if content:
        bad.write_bytes(content)
    calls = read_files([write(tmp_path / "good", [1]), bad], new_decoder(), str, max)
    with pytest.raises(ToolPulseError, match=cause):
        next(calls)


def test_a_folder_is_refused_and_an_empty_file_is_mentioned(tmp_path):
    with pytest.raises(ToolPulseError, match="is a folder"):
        replay(tmp_path)
    empty = write(tmp_path / "empty", [])
    assert replay(empty) == ([], [f"{empty}: the file is empty."])


def test_a_cut_gzip_file_loads_up_to_the_cut(tmp_path):
    path = write(tmp_path / "a", range(20_000))
    packed = gzip.compress(path.read_bytes())
    path.write_bytes(packed[: len(packed) // 2])
    calls, (problem,) = replay(path)
    assert 9000 < len(calls) < 11_000
    assert "cut short" in problem


def test_an_overlong_line_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_ENTRY_CHARACTERS", 100)
    path = tmp_path / "a"
    path.write_text(json.dumps({"time": 1, "tool": "x" * 500}) + '\n{"time": 2, "tool": "t"}')
    (call,), (problem,) = replay(path)
    assert call.time == 2
    assert "line 1: it is over the limit" in problem


@pytest.mark.parametrize("times", [range(4000), range(4000, 0, -1)])
def test_a_large_log_is_not_held_in_memory(tmp_path, times):
    path, decoder = write(tmp_path / "a", times, response="x" * 5000), new_decoder()
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_files([path], decoder, pytest.fail, max)) == 4000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()
