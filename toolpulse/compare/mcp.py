"""One session with an MCP server: the handshake, the whole listing, and then any number of calls."""

from collections.abc import Sequence
from importlib.metadata import version
from itertools import count
from typing import Any, Final

from msgspec import UNSET

from toolpulse.calls import UNKNOWN
from toolpulse.compare.http import NoAnswerError, within
from toolpulse.compare.records import Answer, Request
from toolpulse.compare.transports import METHOD_NOT_FOUND, Transport
from toolpulse.decode.content.jsontext import too_deep
from toolpulse.decode.labels import error_text
from toolpulse.decode.mcp.catalog import MAX_TOOLS
from toolpulse.decode.mcp.messages import Message, part
from toolpulse.decode.mcp.pairing import CALL, LIST
from toolpulse.decode.mcp.results import STRUCTURED, content_error, read_content, texts_in
from toolpulse.probes.targets.mcp import META, MOST_PAGES, WITH_HANDSHAKE, WITHOUT_HANDSHAKE
from toolpulse.probes.targets.mcp_headers import argument_headers, header_value

OTHER_TRANSPORT_STATUSES: Final = (400, 404, 405)
LEAST_START_SECONDS: Final = 120.0  # npx and uvx install a server as they start it


class McpSession:
    def __init__(self, transports: Sequence[Transport], timeout: float) -> None:
        """Of several transports, the first that the server takes is kept."""
        self._transports, self._transport, self._timeout = transports, transports[0], timeout
        self._client = {"name": "toolpulse", "version": version("toolpulse")}
        self._ids = count(1)
        self._revision: str | None = None
        self.version: str | None = None
        self.tools: list[Message] = []

    async def open(self) -> None:
        refusals = []
        for transport in self._transports:
            self._transport = transport
            try:
                async with within(max(self._timeout, LEAST_START_SECONDS)):
                    await self._connect()
                    self.tools = await self._list()
                return
            except NoAnswerError as error:
                refusals.append(error)
                await self.close()
                if error.status not in OTHER_TRANSPORT_STATUSES:
                    break
        raise refusals[0]

    async def send(self, request: Request) -> Answer:
        try:
            if self._transport.has_ended:
                await self.close()
                await self.open()
            async with within(self._timeout):
                return _answer(await self._ask(CALL, {"name": request.tool, "arguments": request.arguments}))
        except NoAnswerError as error:
            return Answer(error=str(error), unanswered=True)

    async def close(self) -> None:
        await self._transport.close()

    async def _connect(self) -> None:
        await self._transport.open()
        self._revision = None
        hello = {"protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": self._client}
        try:
            greeting = part(await self._ask("initialize", hello), "result")
        except NoAnswerError as error:
            if error.status not in OTHER_TRANSPORT_STATUSES:
                raise
            greeting = {}
        self._note_version(part(greeting, "serverInfo"))
        self._revision = str(greeting.get("protocolVersion") or WITHOUT_HANDSHAKE)
        if greeting.get("protocolVersion"):
            ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            await self._transport.exchange(ready, self._headers(ready))

    async def _list(self) -> list[Message]:
        tools: dict[str, Message] = {}
        cursors: list[Any] = [None]
        for cursor in cursors:
            reply = await self._ask(LIST, {} if cursor is None else {"cursor": cursor})
            result = part(reply, "result")
            if not isinstance(page := result.get("tools"), list):
                has_no_tools = self.version and part(reply, "error").get("code") == METHOD_NOT_FOUND
                if cursor == "" or has_no_tools:  # to many servers, an empty cursor is the end
                    break
                raise NoAnswerError(f"it gave no listing: {error_text(reply.get('error')) or 'no `tools`'}")
            self._note_version(part(result, "_meta", f"{META}serverInfo"))
            tools |= {tool["name"]: tool for tool in page if isinstance(part(tool).get("name"), str)}
            if len(tools) > MAX_TOOLS or len(cursors) > MOST_PAGES or too_deep(page):
                raise NoAnswerError(f"its listing is too large or too deep. It may have {MAX_TOOLS:,} tools")
            if result.get("nextCursor") not in cursors:
                cursors.append(result["nextCursor"])
        return list(tools.values())

    async def _ask(self, method: str, params: Message) -> Message:
        if self._revision == WITHOUT_HANDSHAKE:
            about = {"protocolVersion": self._revision, "clientCapabilities": {}, "clientInfo": self._client}
            params = params | {"_meta": {META + key: value for key, value in about.items()}}
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        return await self._transport.exchange(message, self._headers(message))

    def _headers(self, message: Message) -> dict[str, str]:
        headers = {"mcp-protocol-version": header_value(self._revision)} if self._revision else {}
        if self._revision == WITHOUT_HANDSHAKE:
            headers["mcp-method"] = message["method"]
            if message["method"] == CALL:
                name, arguments = message["params"]["name"], message["params"]["arguments"]
                schema = next((tool.get("inputSchema") for tool in self.tools if tool["name"] == name), None)
                headers |= {"mcp-name": header_value(name), **dict(argument_headers(schema, arguments))}
        return headers

    def _note_version(self, info: Message) -> None:
        self.version = str(info.get("version") or "") or self.version


def _answer(reply: Message) -> Answer:
    if "error" in reply:
        return Answer(error=error_text(reply["error"]) or "error")
    result = part(reply, "result")
    if too_deep(result):
        return Answer(unread="too_deep")
    if (kind := result.get("resultType", "complete")) != "complete":
        return Answer(error=f"the result is of the type {kind}, which needs a real client", unanswered=True)
    content, structured = result.get("content"), result.get(STRUCTURED)
    if result.get("isError") is True:
        return Answer(error=content_error(content))
    body = read_content(content) if isinstance(content, str) or texts_in(content) else None
    kinds = {str(part(each).get("type")) for each in content} if isinstance(content, list) else set()
    return Answer(
        body=UNSET if body is None or body.value is UNKNOWN else body.value,
        structured=UNSET if structured is None else structured,
        parts=tuple(sorted(kinds - {"text"})),
        unread=body.skipped if body else None,
    )
