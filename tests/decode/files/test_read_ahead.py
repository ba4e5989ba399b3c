"""A second process reads large recordings, and nothing tells its results from those of the first."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.exchanges import new_decoder
from tests.support.processes import descendants, is_running
from toolpulse.calls import UNKNOWN
from toolpulse.decode.files import read_ahead
from toolpulse.decode.files.batches import MOST_CALLS
from toolpulse.decode.files.reader import read_files
from toolpulse.errors import ToolPulseError


def write(path, entries):
    path.write_text("".join(f"{each if type(each) is str else json.dumps(each)}\n" for each in entries))
    return path


def plain(count):
    return [{"time": time, "tool": "t", "response": {"n": [time, 0.5, "x" * 100]}} for time in range(count)]


def read(paths):
    decoder, problems, progress = new_decoder(environment="staging"), [], []
    calls = list(read_files(paths, decoder, problems.append, lambda *step: progress.append(step)))
    return calls, problems, progress, decoder.take_counts()


@pytest.fixture
def use_second_process(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    return lambda: monkeypatch.setattr(read_ahead, "WORTHWHILE_BYTES", 1)


def started_by(action):
    before = set(descendants(os.getpid()))
    action()
    [pid] = filter(is_running, set(descendants(os.getpid())) - before)
    return pid


def test_it_gives_the_same_calls_problems_and_counts(tmp_path, use_second_process):
    entries = plain(3 * MOST_CALLS)
    entries[1] = {"time": 1, "tool": "t", "request": {"password": "tulip-42"}, "response": "not tulip-42"}
    entries[2] = {
        "time": 2,
        "tool": "t",
        "response": "unknown",
        "status": 200,
        "duration_ms": 3,
        "agent": "a",
    }
    entries[3] = {"time": 3, "tool": "t", "request": None}
    entries[MOST_CALLS + 9]["response"] = 2**70
    late = [{"time": 9001, "url": "https://h.example/a?b=1"}, "broken", {"time": 9000, "tool": "u"}]
    paths = [write(tmp_path / "sorted", entries), write(tmp_path / "shuffled", late)]
    alone = read(paths)
    use_second_process()
    assert read_ahead.is_worthwhile(paths)
    calls, problems, _, counts = ahead = read(paths)
    assert ahead == alone
    assert (calls[1].masked, calls[2].response, calls[3].response) == (
        (("response", None),),
        "unknown",
        UNKNOWN,
    )
    assert (len(calls), len(problems), counts["dropped", "bad_line"]) == (len(entries) + 2, 1, 1)


def test_a_file_in_no_format_is_refused_by_name(tmp_path, use_second_process):
    use_second_process()
    with pytest.raises(ToolPulseError, match="notes is in none of the formats"):
        read([write(tmp_path / "good", plain(2)), write(tmp_path / "notes", ["some words"])])


def test_its_death_is_an_error_and_not_the_end_of_the_files(tmp_path, use_second_process):
    use_second_process()
    calls = read_files([write(tmp_path / "log", plain(3 * MOST_CALLS))], new_decoder(), pytest.fail, max)
    os.kill(started_by(lambda: next(calls)), signal.SIGKILL)
    with pytest.raises(ToolPulseError, match="ended early, with status -9"):
        list(calls)


def test_it_ends_when_the_rest_is_not_wanted(tmp_path, use_second_process):
    use_second_process()
    calls = read_files([write(tmp_path / "log", plain(3 * MOST_CALLS))], new_decoder(), pytest.fail, max)
    pid = started_by(lambda: next(calls))
    calls.close()
    assert not is_running(pid)


def test_what_only_this_process_can_open_is_read_here(tmp_path, use_second_process):
    use_second_process()
    log = write(tmp_path / "log", plain(2))
    with log.open() as file:
        for other in (f"/dev/fd/{file.fileno()}", "-", tmp_path / "missing"):
            assert not read_ahead.is_worthwhile([log, Path(other)])
