import json
import time
from xml.etree import ElementTree

import pytest
import yaml
from typer.testing import CliRunner

from tests.support import mcp_messages as mcp
from tests.support.probing import (
    agent_file,
    completion,
    filed,
    in_turn,
    server,
    settings_in,
    write,
)
from tests.support.stored import query
from toolpulse.capture.local import spool_writer
from toolpulse.cli.app import build
from toolpulse.errors import ToolPulseError
from toolpulse.monitor.replay import replay
from toolpulse.spool.records import Record

__all__ = ["server"]

APP = build()


@pytest.fixture
def probe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toolpulse.toml").write_text("[probes]\nretry_seconds = 0\n")

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(APP, ["probe", *arguments, "--data-dir", "data"], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout

    return invoke


@pytest.mark.parametrize(
    ("reply", "status", "outcome", "element"),
    [("ARR", 0, "passed", []), ("No", 1, "failed", ["failure"]), (429, 3, "rate_limited", ["error"])],
)
def test_run_gives_an_exit_code_json_and_junit(probe, tmp_path, server, reply, status, outcome, element):
    server.default = in_turn(reply)
    write(tmp_path, agent_file(server.url))
    [run] = json.loads(probe("run", "--json", "--junit", "out/probes.xml", status=status))
    assert (run["probe"], run["outcome"]) == ("probe:support/arr", outcome)
    [case] = ElementTree.parse(tmp_path / "out/probes.xml").iter("testcase")
    assert (case.get("name"), [child.tag for child in case]) == ("probe:support/arr", element)
    assert not (tmp_path / "data").exists()


def test_a_failure_says_what_was_expected_and_an_answer_stays_text(probe, tmp_path, server):
    server.default = in_turn("[red]No\x1b[2J <b>")
    write(tmp_path, agent_file(server.url))
    shown = probe("run", "--junit", "probes.xml", status=1)
    assert 'expected the answer to contain "ARR", but it does not' in shown
    assert "[red]No" in shown and "\x1b" not in shown
    assert "<b>" in ElementTree.parse(tmp_path / "probes.xml").find(".//failure").text


def test_tool_use_is_undecided_without_a_monitor(probe, tmp_path, server):
    write(tmp_path, agent_file(server.url, {"never_uses": "refund"}))
    assert "no monitor is running" in " ".join(probe("run", status=3).split())


def test_only_picks_probes_and_check_sends_nothing(probe, tmp_path, server):
    server.default = in_turn("ARR")
    for agent in ("support", "sales"):
        write(tmp_path, agent_file(server.url, agent=agent), f"{agent}.yaml")
    assert [each["every_seconds"] for each in json.loads(probe("check", "--json"))] == [1800, 1800]
    assert "probe:sales/arr" in probe("check")
    assert server.calls == []
    assert [run["agent"] for run in json.loads(probe("run", "--only", "sales/*", "--json"))] == ["sales"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["probes/support.yaml", "--only", "nope"], "No probe is named 'nope'"),
        (["probes/support.yaml", "gone"], "no probe file .* at gone"),
        ([], r"(?s)wrong\.yaml:2: `probs` is not known here; did you mean `probes`"),
    ],
)
def test_bad_input_runs_nothing(probe, tmp_path, server, arguments, complaint):
    write(tmp_path, agent_file(server.url))
    write(tmp_path, "agent: a\nprobs: []\n", "wrong.yaml")
    with pytest.raises(ToolPulseError, match=complaint):
        probe("run", *arguments)
    assert server.calls == []


def test_a_recorded_failure_is_marked_false_and_status_shows_the_rate(probe, tmp_path, server):
    assert json.loads(probe("status", "--json")) == []
    write(tmp_path, agent_file(server.url))
    probe("run", "--record", status=1)
    assert json.loads(probe("status", "--json"))[0]["last_run"]["outcome"] == "failed"  # with no monitor
    [incident] = filed(settings_in(tmp_path))
    assert "false alarm" in probe("mark-false", incident.id[:6], "--reason", "it rose")
    assert filed(settings_in(tmp_path))[0].resolution == "accepted"
    assert json.loads(probe("status", "--json"))[0]["false_rate"] == 1
    assert "1 of 1" in probe("status")


def observe(folder, count=30, **fields):
    calls = (
        {"time": time.time() - 7200 + 60 * n, "tool": "crm", "status": 200}
        | {"response": {"arr": n, "note": None}}
        | fields
        for n in range(count)
    )
    (folder / "calls.jsonl").write_text("\n".join(map(json.dumps, calls)))
    replay(settings_in(folder), [folder / "calls.jsonl"])


@pytest.mark.parametrize("method", ["GET", None])
def test_a_suggested_probe_runs_and_catches_a_change_of_type(probe, tmp_path, server, monkeypatch, method):
    observe(tmp_path, method=method, url=f"{server.url}/crm?id=4421&api_key=plum-77")
    draft = probe("suggest", "crm")
    assert "plum" not in draft
    write(tmp_path, draft)
    monkeypatch.setenv("SECRET_1", "pear-88")
    server.default = in_turn({"arr": 1.5, "note": "new"}, {"arr": "1", "note": None})
    probe("run")
    assert server.calls[0].path == "/crm?id=4421&api_key=pear-88"
    assert "`arr` is not of the type number" in probe("run", status=1)


def test_a_call_that_may_write_is_repeated_only_on_the_users_word(probe, tmp_path, server):
    request = {"q": "${HOME}", "id": "12e45", "on": "true", "limit": 3, "long": "word " * 30}
    observe(tmp_path, url=f"{server.url}/crm", request=request, method="POST")
    with pytest.raises(ToolPulseError, match=r"called by POST.*add --read-only"):
        probe("suggest", "crm")
    write(tmp_path, probe("suggest", "crm", "--read-only"))
    server.default = in_turn({"arr": 1, "note": None})
    probe("run")
    assert (server.calls[0].method, json.loads(server.calls[0].body)) == ("POST", request)


@pytest.mark.parametrize("target", [{"url": mcp.URL}, {"command": []}])
def test_an_mcp_tools_draft_has_its_arguments(probe, tmp_path, target):
    asked, answered, now = mcp.call(query="Brest"), mcp.answer({"rank": 1}), time.time()
    writer = spool_writer(tmp_path / "data")
    if "url" in target:
        writer.append(mcp.post(asked, answered, time=now))
    else:
        for n, lines in enumerate([(json.dumps(asked).encode(), b""), (b"", json.dumps(answered).encode())]):
            place = {"id": str(n), "time": now, "connection": "c", "number": n, "server": "tides"}
            writer.append(Record("mcp_stdio", place, *lines))
    writer.flush()
    filed(settings_in(tmp_path))
    [(tool,)] = query(tmp_path / "data", "SELECT tool FROM calls")
    with pytest.raises(ToolPulseError, match="called by MCP"):
        probe("suggest", tool)
    draft = yaml.safe_load(probe("suggest", tool, "--read-only"))
    assert (draft["mcp"], draft["probes"][0]["arguments"]) == (target, {"query": "Brest"})


def test_nothing_is_suggested_from_calls_that_cannot_be_repeated(probe, tmp_path):
    observe(tmp_path)
    with pytest.raises(ToolPulseError, match="no stored call over HTTP or MCP"):
        probe("suggest", "crm")


def model(tries):
    """Calls the right tool, up to `tries` times while it fails, and then repeats what came back."""
    steps = {
        "door": ("read_file", {"path": "office.txt"}),
        "Save": ("write_file", {"path": "todo.txt", "text": "Order more paper."}),
        "stock": ("count_stock", {"item": "A17"}),
    }

    def route(call):
        messages = json.loads(call.body)["messages"]
        results = [each["content"] for each in messages if each["role"] == "tool"]
        if len(results) == tries or (results and "error" not in results[-1]):
            return call.reply(completion(f"Done. {results[-1:]}"))
        [(name, arguments)] = (step for word, step in steps.items() if word in messages[1]["content"])
        function = {"name": name, "arguments": json.dumps(arguments)}
        return call.reply(completion(tool_calls=[{"id": "1", "type": "function", "function": function}]))

    return route


@pytest.mark.parametrize(
    ("tries", "passing"), [(2, ["read", "write", "recover"]), (1, ["read", "write"]), (0, [])]
)
def test_the_smoke_set_tells_models_apart(probe, server, tries, passing):
    server.default = model(tries)
    runs = json.loads(probe("smoke", "--url", f"{server.url}/v1", "--model", "m", "--json", status=tries < 2))
    assert [run["probe"] for run in runs if run["outcome"] == "passed"] == [
        f"probe:smoke/{name}" for name in passing
    ]


UPGRADED = {"content": [mcp.text("3 tides")], "structuredContent": {"tides": 3}}
PORTS = [mcp.text({"port": "Brest"}), mcp.text({"port": "Cork"})]
LABELLED = {"content": [mcp.text("Port: Brest\nHeight: 7.1\nTime: 06:12")]}


@pytest.mark.parametrize(
    ("seen", "now", "broken"),
    [
        (
            [{"content": [mcp.text("2 tides")]}] * 20 + [UPGRADED],
            UPGRADED,
            {"structuredContent": {"tides": 3}},
        ),
        ([UPGRADED] * 3, UPGRADED, UPGRADED | {"structuredContent": {"tides": "3"}}),
        ([{"content": PORTS}] * 3, {"content": PORTS[:1]}, {"content": [mcp.text({"name": "Cork"})]}),
        ([LABELLED] * 3, LABELLED, {"content": [mcp.text("Port: Brest\nLevel: 7.1\nTime: 06:12")]}),
    ],
    ids=["text first", "structured first", "a block for each item", "labelled text"],
)
def test_an_mcp_tools_draft_checks_what_the_monitor_profiled(probe, tmp_path, server, seen, now, broken):
    writer, url = spool_writer(tmp_path / "data"), f"{server.url}/mcp"
    for n, result in enumerate(seen):
        writer.append(mcp.post(mcp.call(query=f"q{n}"), mcp.reply(result), url, time=time.time() - 60 + n))
    writer.flush()
    filed(settings_in(tmp_path))
    [(tool,)] = query(tmp_path / "data", "SELECT DISTINCT tool FROM calls WHERE tool LIKE '%search'")
    write(tmp_path, probe("suggest", tool, "--read-only"))
    for result, status in ((now, 0), (broken, 1)):
        server.default = lambda call, result=result: call.reply(
            mcp.reply(result, json.loads(call.body)["id"])
        )
        probe("run", status=status)
