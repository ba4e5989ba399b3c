"""Codex CLI's rollouts: bare items, legacy history and paginated history.

A call is an item that the model issued, and may be reported by an event too. A call that a script makes
inside the `exec` tool is only an event. It is nested: if it fails, it is the `exec` call that has failed.
"""

import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from toolpulse.decode.digests import digest
from toolpulse.decode.labels import label
from toolpulse.decode.models.steps import qualified, text
from toolpulse.decode.transcripts.codex_output import exit_failure, read_output
from toolpulse.decode.transcripts.dialect import (
    Dialect,
    Entry,
    is_unique,
    mapping,
    message_of,
    text_of,
    tool_name,
)
from toolpulse.decode.transcripts.events import Called, Crashed, Event, Failure, Said

ENVELOPES: Final = ("session_meta", "turn_context", "response_item", "event_msg")
CALLS: Final = ("function_call", "custom_tool_call", "local_shell_call")
OUTPUTS: Final = ("function_call_output", "custom_tool_call_output")
BARE_HEADER_KEYS: Final = frozenset(
    {"id", "timestamp", "instructions", "git", "cwd", "model", "originator", "cli_version"}
)
SCRIPT_TOOLS: Final = ("exec", "wait")  # the second waits for a script that outlasts the first
REMEMBERED_CALLS: Final = 32

_CWD = re.compile(r"<environment_context>\s*<cwd>([^<]+)</cwd>")  # all that bare rollouts say of their folder


class _Report(NamedTuple):
    """What an event says of a call that has ended."""

    tool: str
    arguments: Any
    result: Any
    failure: Failure | None


class Codex(Dialect):
    name = "codex"

    @staticmethod
    def recognises(entry: Entry) -> bool:
        kind = entry.get("type")
        if kind in ENVELOPES:
            return isinstance(entry.get("payload"), dict)
        if kind == "message":
            return "role" in entry and isinstance(entry.get("content"), list)
        return (
            (kind in CALLS and "call_id" in entry)
            or entry.get("record_type") == "state"
            or _is_bare_header(entry)
        )

    def read(self, entry: Entry) -> Iterator[Event]:
        kind, payload = entry.get("type"), mapping(entry.get("payload"))
        self.note_time(entry.get("timestamp"))
        if kind == "session_meta" or _is_bare_header(entry):
            self._begin(payload or entry)
        elif kind == "turn_context":
            self.note_cwd(payload.get("cwd"))
            self.note_model(payload.get("model"))
        elif kind == "event_msg":
            yield from self._event(payload)
        else:
            yield from self._item(payload if kind == "response_item" else entry)

    def _begin(self, meta: Entry) -> None:
        state = self.state
        if state.session is None:
            state.session = label(meta.get("id"))
            state.origin = state.session or ""
            self.note_cwd(meta.get("cwd"))
            self.note_model(meta.get("model"))
        # A fork copies its ancestors' headers along with their calls, and the first ancestor's comes last.
        state.parent = label(meta.get("forked_from_id") or meta.get("session_id") or meta.get("id"))

    def _stamp(self, unique_id: str = "") -> dict[str, Any]:
        state = self.state
        place = unique_id if is_unique(unique_id) else (state.origin, state.clock, state.entries)
        return self.stamp(digest(place), state.parent or state.name)

    def _item(self, item: Entry) -> Iterator[Event]:
        kind, call_id = item.get("type"), str(item.get("call_id") or item.get("id"))
        if kind == "message" and item.get("role") == "assistant":
            yield Said(**self._stamp(), text=text_of(item.get("content")))
        elif kind == "message" and item.get("role") == "user":
            if self.state.cwd is None and (folder := _CWD.match(text_of(item.get("content")))):
                self.note_cwd(folder[1])
            yield Said(**self._stamp(), text=None)
        elif kind in CALLS:
            name = "local_shell" if kind == "local_shell_call" else text(item.get("name"))
            group = text(item.get("namespace")).removeprefix("mcp__").removesuffix("__")
            tool = tool_name(name if group == "functions" else qualified(group, name))
            self.state.runs_scripts |= tool == SCRIPT_TOOLS[0] and kind == "custom_tool_call"
            arguments = next((item[key] for key in ("arguments", "input", "action") if key in item), None)
            yield self.wait_for(call_id, Called(**self._stamp(call_id), tool=tool, arguments=arguments))
        elif kind in OUTPUTS:
            said, failure = read_output(item.get("output"))
            yield self._settle(call_id, {"content": said}, failure)

    def _event(self, event: Entry) -> Iterator[Event]:
        kind = event.get("type")
        if kind == "task_started":
            self.waiting.clear()
        elif kind == "error" or (kind in ("task_complete", "turn_complete") and event.get("error")):
            # A turn may be reported by both, and fails once.
            error = event if kind == "error" else event["error"]
            failure = Failure(message_of(error) or text(mapping(error).get("codex_error_info")))
            if self.state.crashed_at != self.state.entries - 1 or kind == "error":
                yield Crashed(**self._stamp(text(event.get("turn_id"))), failure=failure)
            self.state.crashed_at = self.state.entries
        elif kind == "token_count" and self.state.crashed_at == self.state.entries - 1:
            self.state.crashed_at += 1
        elif kind == "item_completed":
            item = mapping(event.get("item"))
            yield from self._reported(str(item.get("id")), item)
        else:
            yield from self._reported(str(event.get("call_id")), event)

    def _reported(self, call_id: str, event: Entry) -> Iterator[Event]:
        report, source = _report(event), text(event.get("source"))
        if report is None or source == "user_shell":
            return
        if any(waiting_id == call_id for waiting_id, _, _ in self.waiting):
            yield self._settle(call_id, report.result, report.failure)
        elif source.startswith("unified_exec") and self.state.answered and not self.state.runs_scripts:
            return  # a command that outlasted its call: the call that polls it gets the exit code
        elif any(answered[0] == call_id for answered in self.state.answered):
            yield self._settle(call_id, None, report.failure)
        else:
            yield from self._unasked(call_id, report, _milliseconds(event.get("duration")))

    def _unasked(self, call_id: str, report: _Report, duration_ms: float | None) -> Iterator[Event]:
        nested = self.state.runs_scripts or bool(self.waiting)
        call = Called(**self._stamp(call_id), tool=report.tool, arguments=report.arguments, nested=nested)
        call.time -= (duration_ms or 0) / 1000
        yield call
        yield self.answer(call, report.result, report.failure, duration_ms)
        scripts = [script for _, script, _ in self.waiting if script.tool in SCRIPT_TOOLS]
        if nested and report.failure and scripts:
            yield self.answer(scripts[-1], None, report.failure)

    def _settle(self, call_id: str, result: Any, failure: Failure | None) -> Event:
        state = self.state
        if call := self.take(call_id):
            state.answered = ((call_id, call.mark, call.tool), *state.answered[: REMEMBERED_CALLS - 1])
            return self.answer(call, result, failure)
        stamp = self._stamp(call_id)
        known = (answered[1:] for answered in state.answered if answered[0] == call_id)
        mark, tool = next(known, (stamp["mark"], None))
        return self.stray(mark, stamp["scope"], tool, failure)


def _is_bare_header(entry: Entry) -> bool:
    return "id" in entry and "timestamp" in entry and entry.keys() <= BARE_HEADER_KEYS


def _report(event: Entry) -> _Report | None:
    kind, status = event.get("type"), event.get("status")
    if kind in ("mcp_tool_call_end", "McpToolCall"):
        asked, result = mapping(event.get("invocation")) or event, mapping(event.get("result"))
        error = message_of(result.get("Err") or event.get("error"))
        result = mapping(result.get("Ok", result))
        failed = error or status == "failed" or result.get("isError") is True
        failure = Failure(error or text_of(result.get("content"))) if failed else None
        tool = tool_name(qualified(asked.get("server"), asked.get("tool")))
        return _Report(tool, asked.get("arguments"), {"content": error} if error else result, failure)
    if kind in ("exec_command_end", "CommandExecution"):
        tool, arguments = "exec_command", {"command": event.get("command")}
    elif kind in ("patch_apply_end", "FileChange"):
        tool, arguments = "apply_patch", None
    else:
        return None
    said = text(event.get("aggregated_output")) or text(event.get("stdout")) + text(event.get("stderr"))
    failure = exit_failure(event.get("exit_code"), said)
    if status == "declined":
        failure = Failure(said or "The call was declined.", "blocked")
    elif failure is None and (status == "failed" or event.get("success") is False):
        failure = Failure(said)
    return _Report(tool, arguments, {"content": said}, failure)


def _milliseconds(duration: Any) -> float | None:
    seconds, nanoseconds = mapping(duration).get("secs"), mapping(duration).get("nanos")
    if type(seconds) is int and type(nanoseconds) is int and 0 <= seconds < 2**31 and 0 <= nanoseconds < 1e9:
        return seconds * 1e3 + nanoseconds / 1e6
    return None
