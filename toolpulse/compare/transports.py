"""The three ways to reach an MCP server: stdio, Streamable HTTP, and the older HTTP+SSE."""

import asyncio
import json
import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import Final, Protocol

import httpx

from toolpulse.compare.http import MAX_ANSWER_BYTES, NoAnswerError, is_same_origin, read_limited, within
from toolpulse.decode.content.bodies import media_type
from toolpulse.decode.content.sse import Event, EventParser
from toolpulse.decode.http.exchange import EVENT_STREAM
from toolpulse.decode.mcp.addresses import SESSION_HEADER
from toolpulse.decode.mcp.messages import Message, is_reply, parse_messages

GOODBYE_SECONDS: Final = 1.0
LOG_BYTES_KEPT: Final = 4096
LOG_LINES_SHOWN: Final = 3
METHOD_NOT_FOUND: Final = -32601
TOO_LARGE: Final = f"the answer is larger than {MAX_ANSWER_BYTES >> 20} MiB"


class Transport(Protocol):
    has_ended: bool

    async def open(self) -> None: ...

    async def exchange(self, message: Message, headers: Mapping[str, str]) -> Message:
        """The reply, or an empty object for a message without an id."""

    async def close(self) -> None: ...


class Stdio:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._command, self._environment = command, environment
        self._server: asyncio.subprocess.Process | None = None
        self._log = b""
        self.has_ended = False

    async def open(self) -> None:
        pipe, self._log = asyncio.subprocess.PIPE, b""
        try:
            self._server = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=self._environment,
                limit=MAX_ANSWER_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            raise NoAnswerError(f"cannot start {self._command[0]}: {error.strerror}") from None
        assert self._server.stderr
        self._logging, self.has_ended = asyncio.create_task(self._keep_log(self._server.stderr)), False

    async def exchange(self, message: Message, headers: Mapping[str, str]) -> Message:
        assert self._server and self._server.stdin and self._server.stdout
        writer, reader = self._server.stdin, self._server.stdout
        writer.write(json.dumps(message).encode() + b"\n")
        try:
            while "id" in message and (line := await reader.readline()):
                for each in parse_messages(line.decode("utf-8-sig", "replace")):
                    if _answers(each, message):
                        return each
                    if _is_request(each):
                        writer.write(json.dumps(_refusal(each)).encode() + b"\n")
        except ValueError:
            raise NoAnswerError(TOO_LARGE) from None
        if "id" not in message:
            return {}
        self.has_ended = True
        await asyncio.wait([self._logging], timeout=GOODBYE_SECONDS)
        raise NoAnswerError(f"the server ended before it answered{self._last_words()}")

    async def close(self) -> None:
        server, self._server = self._server, None
        if server is None or server.stdin is None:
            return
        server.stdin.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(server.wait(), GOODBYE_SECONDS)
        finally:
            for number in (signal.SIGTERM, signal.SIGKILL):  # the first lets `docker run` stop its container
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(server.pid, number)  # its own group: launchers such as npx leave children
                with suppress(TimeoutError):
                    await asyncio.wait_for(server.wait(), GOODBYE_SECONDS)
            self._logging.cancel()

    async def _keep_log(self, stream: asyncio.StreamReader) -> None:
        while piece := await stream.read(LOG_BYTES_KEPT):
            self._log = (self._log + piece)[-LOG_BYTES_KEPT:]

    def _last_words(self) -> str:
        lines = [line.strip() for line in self._log.decode(errors="replace").splitlines() if line.strip()]
        telling = [line for line in lines if "error" in line.lower()][:LOG_LINES_SHOWN]
        return f". It said: {' '.join(telling or lines[-LOG_LINES_SHOWN:])}" if lines else ""


class Streamable:
    def __init__(self, url: httpx.URL, client: httpx.AsyncClient) -> None:
        self._url, self._client = url, client
        self._session: dict[str, str] = {}
        self.has_ended = False

    async def open(self) -> None:
        self._session, self.has_ended = {}, False

    async def exchange(self, message: Message, headers: Mapping[str, str]) -> Message:
        headers = {"accept": f"application/json, {EVENT_STREAM}", **self._session, **headers}
        async with self._client.stream("POST", self._url, headers=headers, json=message) as response:
            if (
                (onward := response.next_request)
                and onward.method == "POST"
                and _adds_slash(self._url, onward.url)
            ):
                self._url = onward.url
                return await self.exchange(message, headers)
            if SESSION_HEADER in response.headers:
                self._session = {SESSION_HEADER: response.headers[SESSION_HEADER]}
            if not _is_request(message):
                return {}
            if reply := await self._reply(response, message):
                return reply
        self.has_ended = bool(self._session) and response.status_code == httpx.codes.NOT_FOUND
        raise NoAnswerError(f"HTTP {response.status_code}, with no MCP reply", response.status_code)

    async def close(self) -> None:
        with suppress(NoAnswerError):
            async with within(GOODBYE_SECONDS):
                if self._session:
                    await self._client.delete(self._url, headers=self._session)

    async def _reply(self, response: httpx.Response, message: Message) -> Message | None:
        if media_type(response.headers) == EVENT_STREAM:
            return await _reply_in(_events(response), message, self)
        if len(data := await read_limited(response)) > MAX_ANSWER_BYTES:
            raise NoAnswerError(TOO_LARGE)
        replies = parse_messages(data.decode("utf-8-sig", "replace"))
        return next((each for each in replies if _answers(each, message)), None)


class Sse:
    def __init__(self, url: httpx.URL, client: httpx.AsyncClient) -> None:
        self._url, self._client = url, client
        self._stream: httpx.Response | None = None
        self.has_ended = False

    async def open(self) -> None:
        request = self._client.build_request("GET", self._url, headers={"accept": EVENT_STREAM})
        self._stream = await self._client.send(request, stream=True)
        self._events = _events(self._stream)
        first = await anext(self._events, None) if media_type(self._stream.headers) == EVENT_STREAM else None
        if not (first and first.name == "endpoint" and is_same_origin(self._url.join(first.data), self._url)):
            raise NoAnswerError("its stream names no address of its own to post to")
        self._endpoint = self._url.join(first.data)

    async def exchange(self, message: Message, headers: Mapping[str, str]) -> Message:
        self.has_ended = True  # a timeout ends the stream too
        if not (posted := await self._client.post(self._endpoint, json=message)).is_success:
            raise NoAnswerError(f"HTTP {posted.status_code}", posted.status_code)
        reply = await _reply_in(self._events, message, self) if _is_request(message) else {}
        if reply is None:
            raise NoAnswerError("the server ended its stream before it answered")
        self.has_ended = False
        return reply

    async def close(self) -> None:
        if self._stream:
            await self._stream.aclose()


async def _events(response: httpx.Response) -> AsyncIterator[Event]:
    parser = EventParser(MAX_ANSWER_BYTES)
    async for chunk in response.aiter_bytes():
        for event in parser.feed(chunk, 0.0):
            if event.skipped:
                raise NoAnswerError(TOO_LARGE)
            yield event


async def _reply_in(events: AsyncIterator[Event], message: Message, transport: Transport) -> Message | None:
    async for event in events:
        for each in parse_messages(event.data):
            if _answers(each, message):
                return each
            if _is_request(each):
                with suppress(NoAnswerError):
                    await transport.exchange(_refusal(each), {})
    return None


def _is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def _answers(reply: Message, message: Message) -> bool:
    """A server that cannot read a request refuses it without an id, or with one of its own."""
    is_stray_error = (
        "error" in reply and type(reply.get("id")) is not int and not str(reply.get("id")).isdecimal()
    )
    return is_reply(reply) and (str(reply.get("id")) == str(message["id"]) or is_stray_error)


def _refusal(request: Message) -> Message:
    """This client offers the server nothing, such as roots or sampling, but must not keep it waiting."""
    outcome = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": request["id"]} | (
        {"result": {}} if request["method"] == "ping" else outcome
    )


def _adds_slash(url: httpx.URL, onward: httpx.URL) -> bool:
    return is_same_origin(url, onward) and onward.path == f"{url.path}/" and not url.path.endswith("/")
