"""One call to an MCP server's tool, over Streamable HTTP or stdio."""

import asyncio
import json
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Final

from toolpulse.decode.labels import error_text
from toolpulse.decode.mcp.messages import Message, is_reply, messages_in, parse_messages, part
from toolpulse.decode.mcp.result_forms import read_in_form
from toolpulse.probes.definitions.model import McpTarget
from toolpulse.probes.definitions.probe import Probe
from toolpulse.probes.targets.client import MAX_ANSWER_BYTES, HttpClient, NoAnswerError
from toolpulse.probes.targets.mcp_headers import argument_headers, header_value
from toolpulse.probes.targets.reply import Reply, with_headers
from toolpulse.probes.values import fill

WITH_HANDSHAKE: Final = "2025-11-25"
WITHOUT_HANDSHAKE: Final = "2026-07-28"
NO_HANDSHAKE_STATUSES: Final = (400, 404)
SESSION: Final = "mcp-session-id"
META: Final = "io.modelcontextprotocol/"
GOODBYE_SECONDS: Final = 1.0
MOST_PAGES: Final = 100  # of a listing
# A server gets none of ToolPulse's own secrets.
INHERITED: Final = ("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER")

# Sends a message under a revision of the protocol, and gives the reply if it has an id.
Send = Callable[[Message, str | None], Awaitable[Message]]


async def ask(probe: Probe, client: HttpClient, traceparent: str) -> Reply:
    spec, target = probe.definition, probe.definition.mcp
    assert target
    params = {
        "name": target.name or probe.owner.rpartition("/")[2],
        "arguments": fill(spec.arguments, {"question": spec.ask}),
        "_meta": {"traceparent": traceparent},
    }
    if target.url:
        reply = await _over_http(target, params, client, traceparent)
    else:
        reply = await _over_stdio(target, params, probe.file.parent)
    if "error" in reply:
        raise NoAnswerError("failed", f"the server refused the call: {error_text(reply['error'])}")
    if (kind := part(reply, "result").get("resultType", "complete")) != "complete":
        raise NoAnswerError("unknown", f"the result is of the type {kind}, which a probe cannot follow")
    answer = read_in_form(reply["result"], target.read)
    if answer.error or answer.body.skipped:
        raise NoAnswerError("failed", f"the tool gave an error: {answer.error or answer.body.skipped}")
    return Reply(answer.body.value)


async def _call(send: Send, params: Message) -> Message:
    client = {"name": "toolpulse", "version": version("toolpulse")}
    hello = {"protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": client}
    try:
        greeting = await send({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}, None)
    except NoAnswerError as error:
        if error.status not in NO_HANDSHAKE_STATUSES:
            raise
        greeting = {}
    if revision := part(greeting, "result").get("protocolVersion"):
        await send({"jsonrpc": "2.0", "method": "notifications/initialized"}, str(revision))
    else:
        revision = WITHOUT_HANDSHAKE
        about = {"protocolVersion": revision, "clientCapabilities": {}, "clientInfo": client}
        params["_meta"] |= {META + key: value for key, value in about.items()}
    return await send({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params}, str(revision))


def _reply_to(message: Message, among: list[Message]) -> Message | None:
    answers = (
        each for each in among if is_reply(each) and str(each.get("id")) in (str(message.get("id")), "None")
    )
    return next(answers, None)


async def _over_http(target: McpTarget, params: Message, client: HttpClient, traceparent: str) -> Message:
    url = target.url or ""
    own = {"accept": "application/json, text/event-stream", "traceparent": traceparent}
    headers = with_headers(own, target.headers)

    async def send(message: Message, revision: str | None) -> Message:
        if revision:
            headers["mcp-protocol-version"] = header_value(revision)
        routing = {"mcp-method": message["method"]} if revision == WITHOUT_HANDSHAKE else {}
        if routing and message["method"] == "tools/call":
            routing["mcp-name"] = header_value(params["name"])
            routing |= argument_headers(await _input_schema(send, params), params["arguments"])
        received = await client.send(
            "POST",
            url,
            routing | headers,
            message,
            lambda event: _reply_to(message, messages_in(event)) is not None,
        )
        if SESSION in received.headers:
            headers[SESSION] = received.headers[SESSION]
        reply = _reply_to(message, messages_in(received.body))
        if reply is None and "id" in message:
            raise NoAnswerError("error", f"the server gave no MCP reply to {message['method']}")
        return reply or {}

    try:
        return await _call(send, params)
    finally:
        if SESSION in headers:
            with suppress(NoAnswerError, TimeoutError):
                await asyncio.wait_for(client.send("DELETE", url, headers), GOODBYE_SECONDS)


async def _input_schema(send: Send, call: Message) -> Any:
    """None if the server doesn't list the tool, which may answer all the same."""
    params = {"_meta": call["_meta"]}
    with suppress(NoAnswerError):
        for page in range(MOST_PAGES if call["arguments"] else 0):
            request = {"jsonrpc": "2.0", "id": f"list-{page}", "method": "tools/list", "params": params}
            result = part(await send(request, WITHOUT_HANDSHAKE), "result")
            for tool in result["tools"] if isinstance(result.get("tools"), list) else ():
                if part(tool).get("name") == call["name"]:
                    return tool.get("inputSchema")
            if result.get("nextCursor") in (None, params.get("cursor")):
                break
            params["cursor"] = result["nextCursor"]
    return None


async def _over_stdio(target: McpTarget, params: Message, folder: Path) -> Message:
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
    try:
        server = await asyncio.create_subprocess_exec(
            *target.command,
            **pipes,
            stderr=asyncio.subprocess.DEVNULL,
            env={name: os.environ[name] for name in INHERITED if name in os.environ} | target.env,
            cwd=folder,
            limit=MAX_ANSWER_BYTES,
            start_new_session=True,
        )
    except OSError as error:
        raise NoAnswerError("error", f"cannot start {target.command[0]}: {error.strerror}") from None
    writer, reader = server.stdin, server.stdout
    assert writer and reader

    async def send(message: Message, revision: str | None) -> Message:
        writer.write(json.dumps(message).encode() + b"\n")
        if "id" not in message:
            return {}
        try:
            while line := await reader.readline():
                if reply := _reply_to(message, parse_messages(line.decode(errors="replace"))):
                    return reply
        except ValueError:
            raise NoAnswerError("error", f"the answer is larger than {MAX_ANSWER_BYTES >> 20} MiB") from None
        raise NoAnswerError("error", f"the server ended before it answered {message['method']}")

    try:
        return await _call(send, params)
    finally:
        writer.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(server.wait(), GOODBYE_SECONDS)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(server.pid, signal.SIGKILL)  # its own group: launchers such as npx leave children
            with suppress(TimeoutError):
                await asyncio.wait_for(server.wait(), GOODBYE_SECONDS)
