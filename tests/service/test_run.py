"""`toolpulse run` and `toolpulse monitor` as processes."""

import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.service import TOOLPULSE, Run, clean_environment, toolpulse
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for

needs_proc = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs /proc")
ANY_PORTS = ["--proxy-port", "0", "--port", "0"]


def status(pid):
    """A process's state, parent and niceness."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return "Z", 0, 0
    return fields[0], int(fields[1]), int(fields[16])


def children(run):
    pids = [int(name) for name in os.listdir("/proc") if name.isdecimal()]  # noqa: PTH208
    return [pid for pid in pids if status(pid)[1] == run.process.pid and status(pid)[0] != "Z"]


def monitor_of(run):
    return wait_for(lambda: [pid for pid in children(run) if status(pid)[2] > os.nice(0)])[0]


def command_line(pid):
    return Path(f"/proc/{pid}/cmdline").read_text()


def stored_calls(data_dir):
    result = toolpulse("sql", "SELECT count(*) AS n FROM calls", "--json", "--data-dir", data_dir)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)[0]["n"]


def healthy(url):
    return httpx.get(f"{url}/healthz", trust_env=False, timeout=60).status_code == 200


@needs_proc
def test_traffic_outlives_every_child_and_each_call_is_stored_once(tmp_path):
    with Upstream() as tool, Run(tmp_path, "--workers", 2) as run:

        def call():
            with run.client() as client:
                return client.get(f"{tool.url}/search").status_code

        assert f"toolpulse exec --data-dir {run.data_dir}" in run.output
        wait_for(lambda: healthy(run.web_url), 60)
        with run.client() as client:
            assert client.get(f"{run.web_url}/metrics").status_code == 403
        workers = [pid for pid in children(run) if "spawn_main" in command_line(pid)]
        assert len(workers) == 4
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: run.output.count("(signal 9); restarting") == 4)
        assert [call() for _ in range(5)] == [200] * 5
        os.kill(monitor_of(run), signal.SIGKILL)
        assert [call() for _ in range(5)] == [200] * 5
        wait_for(lambda: run.output.count("the monitor stopped") == 2)
        monitor_of(run)
        wait_for(lambda: healthy(run.web_url), 60)
        assert run.stop() == 0
    assert stored_calls(run.data_dir) == 10


@needs_proc
def test_children_show_no_secret_and_end_with_a_killed_supervisor(tmp_path):
    with Run(tmp_path, config='[proxy]\ncredentials = "me:hunter2"') as run:
        pids = children(run)
        assert len(pids) >= 3
        assert not any("hunter2" in command_line(pid) for pid in pids)
        assert "hunter2" not in run.output + (run.data_dir / "proxy.json").read_text()
        second = toolpulse("run", *ANY_PORTS, "--data-dir", run.data_dir)
        assert (second.returncode, "already running" in second.stderr) == (2, True)
        run.process.kill()
        wait_for(lambda: all(status(pid)[0] == "Z" for pid in pids))


@pytest.mark.parametrize("flag", ["--proxy-port", "--port"])
def test_a_port_in_use_names_its_flag(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = toolpulse("run", *ANY_PORTS, flag, port, "--data-dir", tmp_path)
    assert result.returncode == 2
    assert re.fullmatch(f"toolpulse: port {port} on 127.0.0.1 is in use.* {flag}\n", result.stderr)


def test_monitor_serves_pages_and_keeps_a_second_monitor_out(tmp_path):
    command = [*TOOLPULSE, "monitor", "--port", "0", "--data-dir", tmp_path]
    with subprocess.Popen(command, env=clean_environment(), stdout=subprocess.PIPE, text=True) as monitor:
        try:
            monitor.stdout.readline()
            url = monitor.stdout.readline().split()[-1]
            wait_for(lambda: healthy(url), 60)
            second = toolpulse("run", *ANY_PORTS, "--data-dir", tmp_path)
        finally:
            monitor.terminate()
    assert monitor.returncode == 0
    assert (second.returncode, second.stderr.count("\n")) == (2, 1), second.stderr
    assert str(tmp_path) in second.stderr
