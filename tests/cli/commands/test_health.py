import json

import pytest
from typer.testing import CliRunner

from tests.support.transcripts import MISSING, Claude, Codex, OpenClaw, workspace
from toolpulse.cli.app import build
from toolpulse.errors import ToolPulseError

ROOTS = ("OPENCLAW_STATE_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may read the transcripts of whoever runs it."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ROOTS:
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def health(*arguments):
    return CliRunner().invoke(build(), ["health", *map(str, arguments)], catch_exceptions=False)


def agents(*arguments):
    return {agent["agent"]: agent for agent in json.loads(health("--json", *arguments).stdout)["agents"]}


def test_json_has_the_promised_counts(home):
    OpenClaw().call().call(error="EISDIR").crash("Overloaded").save_under(home)
    OpenClaw().call().save_under(home)
    report = json.loads(health("agents", "--json").stdout)
    promised = {"agent": "scout", "score": 0.5, "sessions": 2, "tool_calls": 3, "tool_errors": 1}
    assert report["score"] == 0.5
    assert (promised | {"errors": {"EISDIR": 1, "model_crash": 1}}).items() <= report["agents"][0].items()
    assert agents("agents", "--window", 1)["scout"]["score"] == 1


def test_without_paths_it_finds_the_usual_folders_and_writes_nothing(home, monkeypatch):
    OpenClaw().call().save_under(home / ".openclaw")
    Claude(cwd="/a/tides").call().save(home / ".claude/projects/-a-tides/1.jsonl")
    Codex(cwd="/a/new").call().save(home / ".codex/sessions/2026/05/26/rollout-1.jsonl")
    Codex(cwd="/a/old").call().save(home / ".codex/archived_sessions/rollout-2.jsonl")
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    assert agents().keys() == {"scout", "claude-code:tides", "codex:new", "codex:old"}
    assert {path: path.stat().st_mtime_ns for path in home.rglob("*")} == before
    OpenClaw().call().save_under(home / "elsewhere", "moved")
    for name in ROOTS:
        monkeypatch.setenv(name, str(home / "elsewhere"))
    assert agents().keys() == {"moved"}


def test_the_first_line_says_what_to_fix_and_text_stays_text(home):
    transcript = OpenClaw().call("[red]x\x1b[2J", error="[bold]no\x1b[2J")
    for name in "ab":
        transcript.call("read", {"path": name}, error=MISSING.format(f"/srv/scout/memory/{name}"))
    transcript.save_under(home)
    workspace(home / "scout", unpushed_hours_ago=30)
    (home / "toolpulse.toml").write_text('[health]\nfolders = ["agents"]\nworkspaces = ["~/scout"]')
    shown = health().stdout
    assert shown.startswith("Fix first, for scout: 2 reads under `scout/memory/`")
    assert "2 ENOENT, 1 tool_error" in shown
    assert "[bold]no" in shown
    assert "\x1b" not in shown
    assert shown.split()[-4:] == ["0", "1", "0", "stale"]


def test_having_nothing_to_read_is_said(home):
    result = health("--json")
    assert json.loads(result.stdout)["score"] is None
    assert "Found no transcripts" in result.stderr
    with pytest.raises(ToolPulseError, match="nowhere does not exist"):
        health("nowhere")
    (home / "notes.txt").write_text("Some notes.")
    with pytest.raises(ToolPulseError, match="No transcript could be read"):
        health("notes.txt")
