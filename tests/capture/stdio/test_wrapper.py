"""The wrapper as a real process, without site-packages, so with only the standard library."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.exchanges import new_decoder
from tests.support.mcp_messages import call
from toolpulse.capture.stdio.relay import MAX_LINE_BYTES
from toolpulse.config.spool import SpoolSettings
from toolpulse.spool.reader import SpoolReader

ROOT = Path(__file__).parents[3]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
ANSWERS = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    size = request["params"]["arguments"]["size"]
    if size < 0:
        sys.exit(3)
    result = {"content": [{"type": "text", "text": "x" * size}]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def python(script):
    return [sys.executable, "-S", "-c", script]


def start(data_dir, command, *flags, **options):
    wrapper = [
        sys.executable,
        "-S",
        "-m",
        "toolpulse",
        "mcp",
        *(["--data-dir", data_dir] if data_dir else []),
    ]
    return subprocess.Popen(
        [*wrapper, *flags, "--", *command], cwd=ROOT, env={"PATH": os.defpath}, **PIPES | options
    )


def recorded(data_dir):
    return new_decoder().decode(SpoolReader(data_dir / "spool", {}, SpoolSettings()).read(2**30))


def lines(*sizes):
    return b"".join(json.dumps(call(n, size=size)).encode() + b"\r\n" for n, size in enumerate(sizes))


def test_any_bytes_pass_unchanged(tmp_path):
    data = random.Random(1).randbytes(1_000_000) + b"no newline"
    assert start(tmp_path, ["cat"]).communicate(data) == (data, b"")


def test_half_a_line_is_not_held_back(tmp_path):
    with start(tmp_path, ["cat"], bufsize=0) as process:
        process.stdin.write(b"half")
        assert process.stdout.read(4) == b"half"


def test_arguments_errors_and_the_exit_status_pass(tmp_path):
    process = start(tmp_path, ["sh", "-c", 'echo "$@"; echo oops >&2; exit 42', "sh", "--name", "--", "a b"])
    assert (*process.communicate(), process.returncode) == (b"--name -- a b\n", b"oops\n", 42)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(
    "command", [["env"], ["grep", "^Sig[IB]", "/proc/self/status"], ["ls", "/proc/self/fd"]]
)
def test_the_server_starts_as_it_would_alone(tmp_path, command):
    alone = subprocess.Popen(command, env={"PATH": os.defpath}, **PIPES)
    assert start(tmp_path, command).communicate() == alone.communicate()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGUSR1])
def test_a_signal_ends_the_server_and_shows_in_the_status(tmp_path, number):
    with start(tmp_path, ["sh", "-c", "echo ready; exec sleep 60"]) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.stdout.read() == b""
        assert process.wait() == -number


def test_last_words_after_a_signal_to_the_group_arrive(tmp_path):
    script = "from signal import *; pthread_sigmask(SIG_BLOCK, [2]); print(flush=True); print(+sigwait([2]))"
    with start(tmp_path, python(script), start_new_session=True) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"2\n", 0)


def test_a_client_that_stops_reading_breaks_the_servers_pipe(tmp_path):
    with start(tmp_path, ["yes"]) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert process.wait() == -signal.SIGPIPE


def test_calls_are_recorded_and_an_oversized_one_passes_whole(tmp_path):
    flags = ("--name", "tides", "--agent", "scout", "--environment", "staging")
    output, _ = start(tmp_path, python(ANSWERS), *flags).communicate(lines(2, MAX_LINE_BYTES + 100_000, 3))
    assert output.count(b"x" * (MAX_LINE_BYTES + 100_000)) == 1
    calls = recorded(tmp_path)
    assert [each.skipped or each.response for each in calls] == ["xx", "too_large", "xxx"]
    assert {(c.tool, c.agent, c.environment, c.error) for c in calls} == {
        ("tides/search", "scout", "staging", None)
    }


def test_a_crash_fails_the_call_and_ends_the_relay_while_the_client_waits(tmp_path):
    with start(tmp_path, python(ANSWERS), bufsize=0) as process:
        process.stdin.write(lines(-1))
        assert (process.stderr.read(), process.wait()) == (b"", 3)
    assert [each.error for each in recorded(tmp_path)] == ["server exited"]


def test_a_data_folder_that_cannot_be_written_harms_nothing(tmp_path):
    (tmp_path / "file").touch()
    process = start(tmp_path / "file" / "data", ["cat"])
    assert (process.communicate(b"hello\n")[0], process.returncode) == (b"hello\n", 0)


def test_a_settings_file_gives_the_folder_and_a_broken_one_harms_nothing(tmp_path):
    file = tmp_path / "toolpulse.toml"
    file.write_bytes(b'\xef\xbb\xbfdata_dir = "data"\r\nenvironment = "staging"\r\n')
    start(None, python(ANSWERS), "--config", file).communicate(lines(1))
    assert [each.environment for each in recorded(tmp_path / "data")] == ["staging"]
    file.write_text("data_dir =")
    output, errors = start(tmp_path, ["cat"], "--config", file).communicate(b"hello")
    assert output == b"hello"
    assert b"calls are not recorded" in errors


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (["no-such-server"], 127, b"cannot start no-such-server"),
        (["/"], 126, b"denied"),
        ([], 2, b"after --"),
    ],
)
def test_a_command_that_cannot_start_says_why(tmp_path, command, status, words):
    process = start(tmp_path, command)
    output, errors = process.communicate()
    assert (output, process.returncode) == (b"", status)
    assert words in errors
