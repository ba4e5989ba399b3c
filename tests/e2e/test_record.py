"""`--record` on `run`, `capture` and `mcp`, and what its logs are then good for."""

import json
import shlex
import stat
import subprocess

from tests.support.comparing import Workshop, tool
from tests.support.mcp_messages import call
from tests.support.service import TOOLPULSE, Run, clean_environment
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for

KEY = "correct-horse-battery"
LONG = "A line of its own.\n" * 400


class Capture(Run):
    def _command(self):
        return [
            *TOOLPULSE,
            "capture",
            "--proxy-port",
            "0",
            "--data-dir",
            self.data_dir,
            "--config",
            self.config,
        ]


def entries(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_run_records_whole_bodies_without_secrets_for_check_and_compare(tmp_path):
    log = tmp_path / "calls.jsonl"
    body = {
        "items": list(range(50)),
        "owner": "ada@example.com",
        "text": f"{LONG}password=swordfish",
        "seen": KEY,
    }
    config = '[tools.private]\nshape_only = true\n[tools."GET *"]\ncontract = "schema.json"'
    (tmp_path / "schema.json").write_text('{"properties": {"owner": {"pattern": "@example.com$"}}}')
    with Upstream({"/find": lambda call: call.reply(body)}) as server, Upstream() as changed:
        with Run(tmp_path, "--record", log, config=config) as run, run.client() as client:
            client.get(f"{server.url}/find?q=tides", headers={"Authorization": f"Bearer {KEY}"})
            wait_for(lambda: log.stat().st_size, 60)
            client.post(f"{server.url}/other", json={"q": "hidden"}, headers={"X-ToolPulse-Tool": "private"})
        found, private = entries(log)
        assert (found["url"], found["request"], found["status"]) == (
            f"{server.url}/find?q=tides",
            {"q": "tides"},
            200,
        )
        assert found["response"]["items"] == body["items"] and found["response"]["text"].startswith(LONG)
        assert private["tool"] == "private" and not private.keys() & {"url", "request", "response"}
        assert not [each for each in (KEY, "swordfish", "ada@") if each in log.read_text()]
        assert stat.S_IMODE(log.stat().st_mode) == 0o600 and not list(run.data_dir.glob("spool/*.seg"))

        shop = Workshop(tmp_path)
        assert shop.run("check", log, "--config", run.config)[0] == 0
        assert shop.run("sql", "SELECT count(*) AS n FROM calls", "--json")[1].count('"n": 2') == 1
        assert shop.compare(server.url, changed.url, None, "--calls", log)[0] == 1


def test_capture_records_without_a_monitor_and_adds_to_the_file(tmp_path):
    log = tmp_path / "calls.jsonl"
    with Upstream() as server:
        for path in ("/first", "/second"):
            with Capture(tmp_path, "--record", log) as capture, capture.client() as client:
                client.get(server.url + path)
    assert [each["url"].removeprefix(server.url) for each in entries(log)] == ["/first", "/second"]


def wrapped(shop, server, log):
    command = [*TOOLPULSE, "mcp", "--name", "s", "--record", log, "--data-dir", shop.folder / "data", "--"]
    lines = json.dumps(call(1, "find", q="tides", api_key=KEY)) + "\n"
    return subprocess.run(
        [*command, *shlex.split(server)], input=lines, capture_output=True, text=True, env=clean_environment()
    )


def test_mcp_records_calls_that_compare_can_send(tmp_path):
    shop, log = Workshop(tmp_path), tmp_path / "new/calls.jsonl"
    old, new = (
        shop.server(name, [tool("find")], find={"rank": rank}) for name, rank in [("a", 1), ("b", [1])]
    )
    assert wrapped(shop, old, log).stderr == ""
    [entry] = entries(log)
    assert (entry["tool"], entry["response"], entry["masked"]) == (
        "s/find",
        {"rank": 1},
        {"request": ["api_key"]},
    )
    assert KEY not in log.read_text()
    assert shop.compare(old, new, None, "--calls", log) == (
        1,
        [("find", "`rank` changed from number to array")],
    )


def test_a_log_that_cannot_be_written_harms_no_call(tmp_path):
    shop = Workshop(tmp_path)
    done = wrapped(shop, shop.server("a", [tool("find")]), tmp_path)
    assert done.returncode == 0 and "Done" in done.stdout and "Cannot write" in done.stderr
