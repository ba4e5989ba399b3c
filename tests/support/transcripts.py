"""Synthetic transcripts in each agent's format, all written with the same few verbs.

OpenClaw().call("read", {"path": "a.md"}, error="ENOENT: no such file").say("Done.").save(path)
"""

import itertools
import json
import sqlite3
import subprocess
import time
import uuid
from datetime import UTC, datetime

import zstandard

from toolpulse.config import Settings
from toolpulse.health.once import report_once

START = datetime(2026, 5, 26, tzinfo=UTC).timestamp()
MISSING = "ENOENT: no such file or directory, access '{}'"

_starts = itertools.count(START, 3600)


def report_of(*paths, tools=None, **health):
    settings = Settings(data_dir=paths[0].parent / "data", health=health, tools=tools or {})
    return report_once(settings, paths)


def agent_of(*paths, **settings):
    [agent] = report_of(*paths, **settings).agents
    return agent


def counts_of(*paths):
    agent = agent_of(*paths)
    return agent.sessions, agent.tool_calls, agent.tool_errors


def lines_of(entries):
    return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)


class Transcript:
    """Each begins an hour after the one made before it, unless it is given a start."""

    def __init__(self, model="model-a", cwd="/srv/scout", start=None):
        self.model, self.cwd, self.clock = model, cwd, start or next(_starts)
        self.id, self.entries = str(uuid.uuid4()), []
        self.begin()

    @property
    def text(self):
        return lines_of(self.entries)

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text, encoding="utf-8")
        return path

    def add(self, **entry):
        self.clock += 0.01
        self.entries.append({"timestamp": datetime.fromtimestamp(self.clock, UTC).isoformat()} | entry)
        return self

    def call(self, tool="read", arguments=None, answer="fine", error=None):
        call_id = f"call_{uuid.uuid4().hex}"
        return self.ask(call_id, tool, arguments or {}).answer(call_id, error or answer, failed=bool(error))


class OpenClaw(Transcript):
    def begin(self):
        self.add(type="session", version=3, id=self.id, cwd=self.cwd).message("user", content="Go on.")

    def message(self, role, **message):
        return self.add(type="message", id=uuid.uuid4().hex[:8], message={"role": role} | message)

    def say(self, text):
        return self.message("assistant", model=self.model, content=[{"type": "text", "text": text}])

    def crash(self, text):
        return self.message("assistant", model=self.model, content=[], stopReason="error", errorMessage=text)

    def ask(self, call_id, tool, arguments, kind="toolCall"):
        block = {"type": kind, "id": call_id, "name": tool, "arguments": arguments}
        return self.message("assistant", model=self.model, content=[block], stopReason="toolUse")

    def answer(self, call_id, text, failed=False, **more):
        """A failure is unflagged, and stands in both the details and the text."""
        if failed:
            more["details"] = {"status": "error", "tool": "any", "error": text}
            text = json.dumps(more["details"], indent=2)
        result = {"toolCallId": call_id, "content": [{"type": "text", "text": text}], "isError": False}
        return self.message("toolResult", **result | more)

    def save_under(self, root, agent="scout"):
        return self.save(root / "agents" / agent / "sessions" / f"{self.id}.jsonl")


class Claude(Transcript):
    def begin(self):
        self.add(type="queue-operation", operation="dequeue").message("user", "Go on.")

    def message(self, role, content, model=None, **more):
        # One response spans several lines, which all have its id.
        message = {"id": "msg_1", "role": role, "content": content, "model": model or self.model}
        about = {"uuid": str(uuid.uuid4()), "parentUuid": None, "sessionId": self.id, "cwd": self.cwd}
        return self.add(type=role, message=message, **about, **more)

    def say(self, text):
        return self.message("assistant", [{"type": "text", "text": text}])

    def crash(self, text):
        return self.message(
            "assistant", [{"type": "text", "text": text}], "<synthetic>", isApiErrorMessage=True
        )

    def ask(self, call_id, tool, arguments):
        return self.message(
            "assistant", [{"type": "tool_use", "id": call_id, "name": tool, "input": arguments}]
        )

    def answer(self, call_id, text, failed=False):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        if failed:
            return self.message("user", [block | {"is_error": True}], toolUseResult=f"Error: {text}")
        return self.message("user", [block], toolUseResult={"stdout": text})


class Codex(Transcript):
    def begin(self):
        self.add(type="session_meta", payload={"id": self.id, "cwd": self.cwd})
        self.add(type="turn_context", payload={"cwd": self.cwd, "model": self.model})
        self.item("message", role="user", content=[{"type": "input_text", "text": "Go on."}])

    def item(self, kind, **payload):
        return self.add(type="response_item", payload={"type": kind} | payload)

    def event(self, kind, **payload):
        return self.add(type="event_msg", payload={"type": kind} | payload)

    def say(self, text):
        self.event("agent_message", message=text)
        return self.item("message", role="assistant", content=[{"type": "output_text", "text": text}])

    def crash(self, text):
        return self.event("error", message=text).event("task_complete", error={"message": text})

    def ask(self, call_id, tool, arguments):
        return self.item("function_call", call_id=call_id, name=tool, arguments=json.dumps(arguments))

    def answer(self, call_id, text, failed=False):
        output = f"Exit code: {int(failed)}\nWall time: 0.1 seconds\nOutput:\n{text}"
        return self.item("function_call_output", call_id=call_id, output=output)


DIALECTS = (OpenClaw, Claude, Codex)


def database(path):
    """An OpenClaw agent's database, open as the gateway keeps it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
        "CREATE TABLE transcript_events (session_id TEXT, seq INTEGER, event_json TEXT, event_zstd BLOB,"
        " created_at INTEGER, PRIMARY KEY (session_id, seq));"
        "CREATE TABLE session_transcript_archives (session_id TEXT, archive_blob BLOB)"
    )
    return db


def store(db, transcript):
    """Adds the rows that are missing, every other one compressed."""
    for seq, line in enumerate(transcript.text.splitlines()):
        content = (None, zstandard.compress(line.encode())) if seq % 2 else (line, None)
        db.execute(
            "INSERT OR IGNORE INTO transcript_events VALUES (?, ?, ?, ?, 0)", (transcript.id, seq, *content)
        )


def git(folder, *arguments, hours_ago=0):
    when = f"{time.time() - hours_ago * 3600:.0f} +0000"
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    variables = ["env", f"GIT_AUTHOR_DATE={when}", f"GIT_COMMITTER_DATE={when}"]
    subprocess.run(
        [*variables, "git", *who, *map(str, arguments)], cwd=folder, check=True, capture_output=True
    )


def workspace(folder, unpushed_hours_ago=None):
    """A working tree whose first commit is pushed to a bare repository beside it."""
    folder.mkdir(parents=True)
    git(folder, "init", "--bare", remote := f"{folder}.git")
    git(folder, "init", "--initial-branch=main")
    git(folder, "remote", "add", "origin", remote)
    (folder / "notes.md").write_text("one")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First", hours_ago=100)
    git(folder, "push", "origin", "main")
    if unpushed_hours_ago is not None:
        git(folder, "commit", "--allow-empty", "-m", "Second", hours_ago=unpushed_hours_ago)
    return folder
