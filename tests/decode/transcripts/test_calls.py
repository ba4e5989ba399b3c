"""Transcripts' tool calls are ordinary calls."""

import json
from contextlib import closing

import pytest

from tests.support.stored import query
from tests.support.transcripts import DIALECTS, START, Claude, Codex, OpenClaw, database, store
from toolpulse.calls import DAY, MINUTE
from toolpulse.config import Settings
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.files.reader import read_files
from toolpulse.monitor.replay import replay
from toolpulse.store.sqlite import incidents
from toolpulse.store.state import connect

SECRET = "sk-ant-api03-" + "Zx9Qw8Er7Ty6" * 4


def calls_in(*paths):
    problems = []
    calls = list(
        read_files(paths, Decoder(Settings(data_dir=paths[0].parent)), problems.append, lambda *_: None)
    )
    assert not problems
    return calls


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_answered_call_is_one_call(tmp_path, dialect):
    transcript = dialect().call("mcp__docs__search", {"q": "tides"}, '{"hits": 3}').call(error="it broke")
    file = transcript.ask("unanswered", "read", {}).save(tmp_path / "run.jsonl")
    found, failed = calls_in(file, transcript.save(tmp_path / "copy.jsonl"))
    assert (found.tool, found.request, found.response) == ("docs/search", {"q": "tides"}, {"hits": 3})
    assert (found.source, found.session, found.error) == ("transcript", transcript.id, None)
    assert (failed.tool, failed.error) == ("read", "it broke")


@pytest.mark.parametrize("banner", ["", "Wall time: 0.1 seconds\nOutput:\n"])
def test_an_mcp_answer_is_taken_out_of_codexs_wrapping(tmp_path, banner):
    output = banner + json.dumps([{"type": "text", "text": '{"hits": 3}'}])
    transcript = Codex().ask("a", "mcp__docs__search", {})
    transcript.item("function_call_output", call_id="a", output=output)
    assert [call.response for call in calls_in(transcript.save(tmp_path / "run.jsonl"))] == [{"hits": 3}]


def test_a_database_gives_calls_of_its_agent(tmp_path):
    with closing(database(path := tmp_path / "agents/scout/agent/openclaw-agent.sqlite")) as db:
        store(db, OpenClaw().call("read").call("write"))
    assert [(call.agent, call.tool) for call in calls_in(path)] == [("scout", "read"), ("scout", "write")]


def test_a_call_log_that_has_types_is_still_a_call_log(tmp_path):
    entry = {"time": "2026-05-26T03:17:00Z", "tool": "search", "type": "session", "id": "1"}
    (file := tmp_path / "calls.jsonl").write_text(json.dumps(entry))
    assert [call.source for call in calls_in(file)] == ["log"]


def test_replay_pages_on_a_change_in_transcripts_and_stores_no_secret(tmp_path):
    onset, entries = START + 2 * DAY, []
    for number, time in enumerate(range(int(START), int(onset + 90 * MINUTE), 5 * MINUTE)):
        answer = {"rank": str(number % 9) if time >= onset else number % 9, "note": f"use {SECRET}"}
        run = Claude(start=time).call("search", {"q": number, "api_key": SECRET}, json.dumps(answer))
        entries += run.call("login", error=f"bad key {SECRET}").entries if number == 0 else run.entries
    (file := tmp_path / "run.jsonl").write_text("\n".join(map(json.dumps, entries)))
    replay(Settings(data_dir=tmp_path / "data"), [file])
    with closing(connect(tmp_path / "data")) as db:
        [incident] = [each for each in incidents.load_all(db) if each.severity == "page"]
    assert (incident.tool, incident.findings[0].field, incident.agents) == (
        "search",
        "rank",
        ["claude-code:scout"],
    )
    stored = str([query(tmp_path / "data", f"FROM {view}") for view in ("calls", "examples", "findings")])
    assert "bad key" in stored
    assert SECRET[-20:] not in stored


def test_a_shell_that_prints_something_new_pages_nobody(tmp_path):
    """An agent that turns to `gh api` gets JSON where it had text, and nothing has broken."""
    entries, onset = [], int(START + 2 * DAY)
    for time in (*range(int(START), onset, 10 * MINUTE), *range(onset, onset + 90 * MINUTE, 3 * MINUTE)):
        printed = json.dumps({"id": time}) if time >= onset else f"{time} files changed"
        entries += Claude(start=time).call("Bash", {"command": f"run {time}"}, printed).entries
    (file := tmp_path / "run.jsonl").write_text("\n".join(map(json.dumps, entries)))
    replay(Settings(data_dir=tmp_path / "data"), [file])
    assert query(tmp_path / "data", "SELECT count(*) FROM calls WHERE tool = 'Bash'") == [(318,)]
    assert not query(tmp_path / "data", "FROM incidents WHERE severity = 'page'")
