"""One version of a server: an address, a command line, or a snapshot."""

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, Final, NamedTuple, Protocol

import httpx
import msgspec
from msgspec import UNSET

from toolpulse.capture.stdio.server_names import server_name
from toolpulse.compare.http import HttpSession, NoAnswerError, client_for
from toolpulse.compare.mcp import McpSession
from toolpulse.compare.records import Answer, Request, Snapshot
from toolpulse.compare.transports import Sse, Stdio, Streamable, Transport
from toolpulse.config import Settings
from toolpulse.config.loading import PREFIX
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.digests import digest
from toolpulse.decode.labels import label
from toolpulse.decode.mcp.addresses import server_at
from toolpulse.decode.mcp.messages import Message
from toolpulse.decode.mcp.pins import read_snapshot, scrubbed_tool
from toolpulse.decode.naming.namer import parse_address
from toolpulse.errors import ToolPulseError
from toolpulse.profile.readable_masking import ConstantMasker
from toolpulse.redact import excerpt
from toolpulse.redact.echoes import secrets_in, without
from toolpulse.redact.urls import secrets_in_url

OWN_ADDRESS: Final = "server.invalid"  # in answers, since the two sides can never have the same one
SHORTEST_SECRET: Final = 6  # a shorter one is more likely a word of the tool's own
LONGEST_TITLE: Final = 200
LONGEST_ERROR: Final = 600

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


class Options(NamedTuple):
    settings: Settings
    headers: dict[str, str]
    timeout: float


class Session(Protocol):
    """What it gives is redacted, so nothing later can show or save a secret."""

    tools: list[Message] | None
    version: str | None

    async def ask(self, request: Request) -> list[Answer]:
        """One answer from a server, and from a snapshot as many as it has."""


class Side(ABC):
    title: str  # as the user gave it, less secrets
    is_mcp: bool | None = None  # an address doesn't say
    saved: Snapshot | None = None
    base_path = ""

    @abstractmethod
    def name(self, is_mcp: bool) -> str:
        """The start of its tools' names in the monitor."""

    @abstractmethod
    def open(self, is_mcp: bool) -> AbstractAsyncContextManager[Session]: ...


def side_from(text: str, role: str, options: Options) -> Side:
    """`role` begins its errors, as in "--old"."""
    text = text.strip()
    if re.match(r"(?i)https?://", text):
        return _Address(text, role, options)
    is_data = os.path.isfile(text) and not os.access(text, os.X_OK)  # noqa: PTH113 (Path's raises on a long one)
    if is_data or (text.lower().endswith(".json") and (os.path.isfile(text) or " " not in text)):  # noqa: PTH113
        return _Saved(Path(text))
    return _Command(text, role, options)


def masked_request(request: Request) -> Request:
    """As it may be shown and saved."""
    arguments, headers = _masked([request.arguments, request.headers], secrets_in([request.arguments]))
    path = request.path and parse_address(f"http://{OWN_ADDRESS}{request.path}").url.partition(OWN_ADDRESS)[2]
    return msgspec.structs.replace(request, arguments=arguments, headers=headers, path=path)


def _masked(value: Any, secrets: set[str]) -> Any:
    telling = [secret for secret in secrets if len(secret) >= SHORTEST_SECRET]
    return ConstantMasker().masked(without(value, telling))


class _Live(Side):
    def __init__(self, role: str, secrets: set[str], own_addresses: list[str]) -> None:
        self._role, self._secrets, self._own_addresses = role, secrets, own_addresses

    @asynccontextmanager
    async def open(self, is_mcp: bool) -> AsyncIterator[Session]:
        async with AsyncExitStack() as stack:
            try:
                session = await self._connect(is_mcp, stack)
            except NoAnswerError as error:
                why = excerpt(without(str(error), self._secrets), LONGEST_ERROR)
                raise ToolPulseError(f"{self._role} {self.title}: no MCP server answers: {why}") from None
            yield _Redacting(session, self._secrets, self._own_addresses)

    @abstractmethod
    async def _connect(self, is_mcp: bool, stack: AsyncExitStack) -> HttpSession | McpSession: ...


class _Redacting:
    def __init__(
        self, session: HttpSession | McpSession, secrets: set[str], own_addresses: list[str]
    ) -> None:
        self._session, self._secrets, self._own_addresses = session, secrets, own_addresses
        self.version = label(session.version)
        self.tools = None if session.tools is None else list(map(scrubbed_tool, session.tools))

    async def ask(self, request: Request) -> list[Answer]:
        answer = await self._session.send(request)
        secrets = self._secrets | secrets_in(
            [request.arguments, request.headers, f"http://host{request.path}"]
        )
        redacted = {
            name: _masked(without(value, self._own_addresses, OWN_ADDRESS), secrets)
            for name in ("body", "structured", "error", "redirect")
            if (value := getattr(answer, name)) is not UNSET
        }
        return [msgspec.structs.replace(answer, **redacted)]


class _Command(_Live):
    is_mcp = True

    def __init__(self, text: str, role: str, options: Options) -> None:
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise ToolPulseError(f"{role}: the command line cannot be split into words: {error}.") from None
        # A server gets the caller's variables, but none of ToolPulse's own secrets.
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        while words and _ASSIGNMENT.match(words[0]):
            self._environment.update([words.pop(0).partition("=")[::2]])
        if not words:
            raise ToolPulseError(
                f"{role} needs a URL, the command line of an MCP server, or a snapshot's file."
            )
        self._command, self._timeout = words, options.timeout
        super().__init__(role, secrets_in(words) | secrets_in(self._environment), [])
        self.title = excerpt(without(shlex.join(words), self._secrets), LONGEST_TITLE, keep_ids=True)

    def name(self, is_mcp: bool) -> str:
        return server_name(self._command)

    async def _connect(self, is_mcp: bool, stack: AsyncExitStack) -> McpSession:
        return await _opened([Stdio(self._command, self._environment)], self._timeout, stack)


class _Address(_Live):
    def __init__(self, text: str, role: str, options: Options) -> None:
        try:
            self._url, self._address = httpx.URL(text), parse_address(text)
        except (httpx.InvalidURL, ValueError):
            raise ToolPulseError(f"{role} is not a valid URL.") from None
        if not self._url.host or not 0 < (self._url.port or 1) < 2**16:
            raise ToolPulseError(f"{role} is not a valid URL: it needs a host, and a port from 1 to 65535.")
        self._options, self.title, self.base_path = options, self._address.url, self._address.path.rstrip("/")
        host = self._url.netloc.decode()
        own = [host] if "." in host or ":" in host else []  # a bare name, such as `api`, is also a word
        super().__init__(role, secrets_in(options.headers) | set(secrets_in_url(text)), own)

    def name(self, is_mcp: bool) -> str:
        return (
            server_at(Decoder(self._options.settings).context, self._address)
            if is_mcp
            else self._address.host
        )

    async def _connect(self, is_mcp: bool, stack: AsyncExitStack) -> HttpSession | McpSession:
        settings, headers, timeout = self._options
        client = await stack.enter_async_context(client_for(self._url, headers, settings))
        if not is_mcp:
            return HttpSession(self._url, client, timeout)
        return await _opened([Streamable(self._url, client), Sse(self._url, client)], timeout, stack)


async def _opened(transports: list[Transport], timeout: float, stack: AsyncExitStack) -> McpSession:
    session = McpSession(transports, timeout)
    stack.push_async_callback(session.close)
    await session.open()
    return session


class _Saved(Side):
    saved: Snapshot

    def __init__(self, file: Path) -> None:
        self.saved = read_snapshot(file, Snapshot)
        self.title, self.is_mcp, self.base_path = (
            str(file),
            self.saved.tools is not None,
            self.saved.base_path,
        )

    def name(self, is_mcp: bool) -> str:
        return self.saved.name

    @asynccontextmanager
    async def open(self, is_mcp: bool) -> AsyncIterator[Session]:
        yield _Recalling(self.saved)


class _Recalling:
    def __init__(self, saved: Snapshot) -> None:
        self.tools, self.version = saved.tools, saved.version
        self._answers: dict[str, deque[list[Answer]]] = defaultdict(deque)
        for asked in saved.calls:
            self._answers[identity(asked.request)].append(asked.answers)

    async def ask(self, request: Request) -> list[Answer]:
        waiting = self._answers[identity(masked_request(request))]
        return waiting.popleft() if waiting else []


def identity(request: Request) -> str:
    """An HTTP tool's name holds its host, which is no part of what is sent."""
    return digest(request.method or request.tool, request.path, request.arguments)
