"""Each format's own rule for what is a call and what is a failure."""

import copy
import json
import random

import pytest

from tests.support.transcripts import DIALECTS, Claude, Codex, OpenClaw, agent_of, counts_of, report_of
from toolpulse.config import Settings
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.files.reader import read_files

LONG_ID = "call_0123456789abcdefghij"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.mark.parametrize(
    ("dialect", "name"), [(OpenClaw, "openclaw"), (Claude, "claude-code:scout"), (Codex, "codex:scout")]
)
def test_a_format_is_known_by_its_content(tmp_path, dialect, name):
    transcript = dialect().call().call(error="it broke").crash("Overloaded").ask("unanswered", "read", {})
    agent = agent_of(transcript.save(tmp_path / "no-telling-name"))
    assert (agent.agent, agent.tool_calls, agent.tool_errors) == (name, 3, 1)
    assert agent.errors == {"tool_error": 1, "model_crash": 1}
    assert [model.model for model in agent.models] == ["model-a"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_unknown_entries_and_half_a_last_line_are_passed_over(file, dialect):
    transcript = dialect().call().add(type="from_the_future", payload=[1], message=7).call(error="it broke")
    transcript.entries.insert(0, {"type": "also_new"})
    file.write_text(transcript.call(error="cut off").text[:-40])
    report = report_of(file)
    assert (report.agents[0].tool_calls, report.agents[0].tool_errors) == (3, 1)
    assert not report.unreadable
    assert not report.bad_lines


@pytest.mark.parametrize("dialect", DIALECTS)
def test_ids_that_repeat_are_paired_by_occurrence(file, dialect):
    transcript = dialect()
    for tool, failed in (("read", False), ("fetch", True), ("read", False), ("write", True)):
        transcript.ask("call:0", tool, {}).answer("call:0", "text", failed)
    agent = agent_of(transcript.save(file))
    assert (agent.tool_calls, [error.tool for error in agent.last_errors]) == (4, ["write", "fetch"])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_answer_that_only_talks_of_errors_is_no_failure(file, dialect):
    log = 'Log of Monday\nENOENT: no such file\nExit code: 1\n{"status": "error"}'
    assert counts_of(dialect().call(answer=log).save(file)) == (1, 1, 0)


def test_an_error_in_both_the_details_and_the_text_counts_once(file):
    transcript = (
        OpenClaw().ask("a", "read", {}).answer("a", "ENOENT: no such file", failed=True, isError=True)
    )
    result = transcript.entries[-1]["message"]
    assert "ENOENT" in result["details"]["error"]
    assert "ENOENT" in result["content"][0]["text"]
    assert agent_of(transcript.save(file)).errors == {"ENOENT": 1}


@pytest.mark.parametrize(
    ("result", "fails"),
    [
        ({"isError": True}, True),
        ({"details": {"ok": False, "status": "completed"}}, True),
        ({"details": {"success": False}}, True),
        ({"details": {"status": "approval-unavailable"}}, True),
        ({"details": {"status": "failed", "ok": True}}, False),
        ({"details": {"status": "completed", "timedOut": True}}, True),
        ({"details": {"ok": True, "error": "yes"}}, True),
        ({"details": {"error": ""}}, False),
        ({"details": {"status": "completed", "exitCode": 1}}, False),
        ({"details": {"exitCode": 2}}, True),
        ({"details": {"status": 404}}, False),
        ({"content": '{"status": "error", "tool": "read", "error": "no"}'}, True),
        (
            {"content": '{"status": "error", "error": "no"}', "details": {"persistedDetailsTruncated": True}},
            True,
        ),
        ({"content": '{"status": "error", "error": "a file that was read"}', "details": {"size": 9}}, False),
    ],
)
def test_openclaw_results_fail_by_its_own_test(file, result, fails):
    assert counts_of(OpenClaw().ask("a", "exec", {}).answer("a", "", **result).save(file)) == (1, 1, fails)


def test_openclaw_has_three_names_for_a_call(file):
    transcript = OpenClaw()
    for kind in ("toolCall", "toolUse", "functionCall"):
        transcript.ask(kind, "read", {}, kind).answer(kind, "fine")
    assert counts_of(transcript.save(file)) == (1, 3, 0)


def test_an_openclaw_fork_counts_only_what_it_added(tmp_path):
    parent = OpenClaw().call(error="it broke")
    fork = OpenClaw().call()
    fork.entries[0]["parentSession"] = str(parent.save_under(tmp_path))
    fork.entries[1:1] = parent.entries[1:]
    fork.save_under(tmp_path)
    assert counts_of(tmp_path / "agents") == (2, 2, 1)


@pytest.mark.parametrize("dialect", [Claude, Codex])
def test_history_that_a_resumed_session_repeats_counts_once(tmp_path, dialect):
    first, second = dialect().call().call(error="it broke"), dialect().call()
    second.entries[1:1] = first.entries
    agent = agent_of(first.save(tmp_path / "a.jsonl"), second.save(tmp_path / "b.jsonl"))
    assert (agent.tool_calls, agent.tool_errors, agent.outcomes) == (3, 1, ["failed", "idle"])


def test_a_claude_subagent_counts_in_its_own_file_only(tmp_path):
    main, helper = Claude().call("Task"), Claude().call(error="it broke")
    for entry in helper.entries:
        entry |= {"sessionId": main.id, "agentId": "a1", "isSidechain": True}
        main.add(type="progress", data={"message": entry})
    main.save(tmp_path / "project" / f"{main.id}.jsonl")
    helper.save(tmp_path / "project" / main.id / "subagents" / "agent-a1.jsonl")
    assert counts_of(tmp_path / "project") == (2, 2, 1)


@pytest.mark.parametrize(
    ("output", "fails"),
    [
        ("Plan updated", False),
        (json.dumps({"output": "error: only printed", "metadata": {"exit_code": 0}}), False),
        (json.dumps({"output": "", "metadata": {"exit_code": 127}}), True),
        ("Chunk ID: 1a\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\n", True),
        ("Chunk ID: 1a\nWall time: 1 seconds\nProcess running with session ID 7\nOutput:\nfailed to", False),
        ("Command: sh -c 'cat <<E\nOutput:\nE'\nChunk ID: 1a\nProcess exited with code 1\nOutput:\n", True),
        ("Command: sh -c 'cat log'\nChunk ID: 1a\nProcess exited with code 0\nOutput:\nExit code: 1", False),
        ('Wall time: 0.1 seconds\nOutput:\n[{"type":"text","text":"user cancelled MCP tool call"}]', True),
        ('[{"type":"text","text":"tool call error: timed out"}]', True),
        ('Wall time: 0.1 seconds\nOutput:\n[{"type":"text","text":"Failed to launch, a novel"}]', False),
        ("Exit code: -1\r\nWall time: 0 seconds\r\nOutput:\r\n", True),
        ([{"type": "input_text", "text": "Script failed\nWall time 0.2 seconds\nOutput:\n"}], True),
        ([{"type": "input_text", "text": "Script completed\nWall time 0.2 seconds\nOutput:\n"}], False),
        ("apply_patch verification failed: Failed to find expected lines", True),
        ("exec command rejected by user", True),
        ("failed to parse function arguments: missing field `cmd`", True),
        ({"content": "no", "success": False}, True),
    ],
)
def test_codex_results_fail_by_exit_code_or_text(file, output, fails):
    transcript = Codex().ask("a", "shell", {}).item("function_call_output", call_id="a", output=output)
    assert counts_of(transcript.save(file)) == (1, 1, fails)


@pytest.mark.parametrize("event_first", [True, False])
@pytest.mark.parametrize(
    "event",
    [
        {"kind": "mcp_tool_call_end", "call_id": LONG_ID, "result": {"Err": "it broke"}},
        {"kind": "mcp_tool_call_end", "call_id": LONG_ID, "result": {"Ok": {"content": [], "isError": True}}},
        {"kind": "item_completed", "item": {"type": "McpToolCall", "id": LONG_ID, "status": "failed"}},
        {"kind": "item_completed", "item": {"type": "CommandExecution", "id": LONG_ID, "exit_code": 1}},
        {"kind": "item_completed", "item": {"type": "CommandExecution", "id": LONG_ID, "status": "declined"}},
    ],
)
def test_a_codex_call_that_is_both_item_and_event_counts_once(file, event, event_first):
    for flagged_twice in (True, False):
        transcript = Codex().ask(LONG_ID, "mcp__docs__search", {}).event(**event)
        transcript.answer(LONG_ID, "it broke", failed=flagged_twice)
        transcript.entries[-2:] = transcript.entries[-2:][:: 1 if event_first else -1]
        agent = agent_of(transcript.save(file))
        assert (agent.tool_calls, [error.tool for error in agent.last_errors]) == (1, ["docs/search"])


def test_commands_inside_a_codex_script_are_not_the_models_calls(file):
    transcript = Codex().item(
        "custom_tool_call", call_id="a", name="exec", input="await tools.exec_command()"
    )
    for number, code in enumerate((0, 1, 2)):
        command = {"type": "CommandExecution", "id": f"exec-{number}", "command": ["ls"], "exit_code": code}
        transcript.event("item_completed", item=command)
    transcript.item("custom_tool_call_output", call_id="a", output="Script completed\nOutput:\n")
    assert counts_of(transcript.save(file)) == (1, 1, 1)


def test_the_oldest_codex_rollouts_have_bare_items(file):
    transcript = Codex().call().call(error="it broke")
    context = "<environment_context>\n  <cwd>/srv/tides</cwd>\n</environment_context>"
    transcript.entries = [
        {"id": transcript.id, "timestamp": "2025-08-01T10:00:00Z", "instructions": None},
        {"record_type": "state"},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": context}]},
        *(entry["payload"] for entry in transcript.entries[3:]),
    ]
    agent = agent_of(transcript.save(file))
    assert (agent.agent, agent.tool_calls, agent.tool_errors) == ("codex:tides", 2, 1)


def test_what_claude_code_streams_is_a_transcript_too(file):
    transcript = (
        Claude().call().call(error="it broke").message("assistant", [], "<synthetic>", error="billing")
    )
    transcript.entries = [
        {"type": "system", "subtype": "init", "cwd": "/srv/tides", "session_id": transcript.id},
        *({key: entry.get(key) for key in ("type", "message", "error")} for entry in transcript.entries[1:]),
    ]
    agent = agent_of(transcript.save(file))
    assert (agent.agent, agent.tool_calls) == ("claude-code:tides", 2)
    assert agent.errors == {"tool_error": 1, "model_crash": 1}


def test_what_pi_streams_is_a_transcript_too(file):
    transcript = OpenClaw().call().call(error="it broke")
    transcript.entries[1:] = [
        {"type": kind, "message": entry["message"]}
        for entry in transcript.entries[1:]
        for kind in ("message_start", "message_end", "turn_end")
    ]
    assert counts_of(transcript.save(file)) == (1, 2, 1)


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_value_of_any_type_in_any_place_ends_no_reading(file, dialect):
    odd = [None, True, -1, 1e308, 10**400, float("nan"), "", "\ud800\0", [], [[]], [{}], {}, {"type": []}]
    sound = (
        dialect().call("exec", {"command": ["sh", "-c", "ls"]}).call("read", {"path": "a"}, error="ENOENT")
    )
    sound.crash("Overloaded").say("Done.")
    if dialect is Codex:
        about = {"server": "docs", "tool": "search", "arguments": {}, "duration": {"secs": 1, "nanos": 0}}
        sound.event("mcp_tool_call_end", call_id="a", invocation=about, result={"Ok": {"content": []}})
        sound.event(
            "item_completed", item=about | {"type": "McpToolCall", "id": "b", "error": {"message": ""}}
        )
    rng, entries = random.Random(7), []
    for _ in range(300):
        entries += (mutated := copy.deepcopy(sound.entries))
        for number, entry in enumerate(mutated):
            entry["timestamp"] = sound.clock + len(entries) + number
        for holder, key in rng.sample([place for entry in mutated for place in _places(entry)], 4):
            holder[key] = rng.choice(odd)
    file.write_text("\n".join(map(json.dumps, entries + dialect().call(error="the last").entries)))
    report, problems = report_of(file), []
    assert not report.unreadable
    calls = read_files([file], Decoder(Settings(data_dir=file.parent)), problems.append, lambda *_: None)
    assert "the last" in [call.error for call in calls]
    assert not problems


def test_lines_of_another_format_in_a_joined_file_are_counted_as_left_out(tmp_path):
    first, second = OpenClaw().call(), Codex().call()
    first.entries += second.entries
    first.save(tmp_path / "joined.jsonl")
    assert list(report_of(tmp_path / "joined.jsonl").bad_lines.values()) == [len(second.entries)]
