"""Sends calls to a plain HTTP service."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Final

import httpx
from msgspec import UNSET

from toolpulse.alerts.transport import proxy_for
from toolpulse.calls import UNKNOWN
from toolpulse.compare.records import SAFE_METHODS, Answer, Request
from toolpulse.config import Settings
from toolpulse.decode.content.bodies import FORM, media_type, read_body, read_text
from toolpulse.decode.content.sse import EventParser
from toolpulse.decode.http.exchange import EVENT_STREAM
from toolpulse.decode.labels import clean_url

MAX_ANSWER_BYTES: Final = 8 * 2**20
MOST_REDIRECTS: Final = 5


class NoAnswerError(Exception):
    """The server could not be started or reached, or gave no reply."""

    def __init__(self, why: str, status: int | None = None) -> None:
        super().__init__(why)
        self.status = status


def client_for(url: httpx.URL, headers: dict[str, str], settings: Settings) -> httpx.AsyncClient:
    trust = httpx.create_ssl_context()
    for file in settings.proxy.upstream_roots:
        trust.load_verify_locations(file)
    # The environment's proxy applies, but not the one that is set aside for alerts.
    alerts = settings.alerts.model_copy(update={"proxy": None})
    proxy = proxy_for(url, settings.model_copy(update={"alerts": alerts}))
    transport = httpx.AsyncHTTPTransport(trust, proxy=proxy)
    return httpx.AsyncClient(transport=transport, headers=headers, timeout=None, trust_env=False)


@asynccontextmanager
async def within(seconds: float) -> AsyncIterator[None]:
    """Gives every way of getting no answer as NoAnswerError."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise NoAnswerError(f"no answer within {seconds:g} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeEncodeError, OSError) as error:
        raise NoAnswerError(f"{type(error).__name__}: {error}".removesuffix(": ")) from None


def is_same_origin(first: httpx.URL, second: httpx.URL) -> bool:
    return (first.scheme, first.netloc) == (second.scheme, second.netloc)


async def read_limited(response: httpx.Response) -> bytes:
    """One byte past the limit at most, which is enough to know that it was passed."""
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > MAX_ANSWER_BYTES:
            break
    return bytes(data[: MAX_ANSWER_BYTES + 1])


class HttpSession:
    tools = version = None

    def __init__(self, base: httpx.URL, client: httpx.AsyncClient, timeout: float) -> None:
        self._base, self._client, self._timeout = base, client, timeout

    async def send(self, request: Request) -> Answer:
        try:
            async with within(self._timeout):
                return await self._send(request)
        except NoAnswerError as error:
            return Answer(error=str(error), unanswered=True)

    async def _send(self, request: Request) -> Answer:
        """It follows only a read, and only within the server, so that neither a write nor a key strays."""
        outgoing, redirect, hops = self._build(request), None, 0
        while True:
            response = await self._client.send(outgoing, stream=True)
            try:
                if onward := response.next_request:
                    is_near = is_same_origin(onward.url, self._base)
                    redirect = onward.url.path if is_near else clean_url(str(onward.url)).partition("?")[0]
                    if is_near and onward.method in SAFE_METHODS and hops < MOST_REDIRECTS:
                        outgoing, hops = onward, hops + 1
                        continue
                return await _answer(response, redirect)
            finally:
                await response.aclose()

    def _build(self, request: Request) -> httpx.Request:
        base_path, _, base_query = self._base.raw_path.decode().partition("?")
        path, _, query = request.path.partition("?")
        own = [pair for pair in base_query.split("&") if pair]  # such as a key, which a recording lacks
        names = {pair.partition("=")[0] for pair in own}
        query = "&".join(
            [*(pair for pair in query.split("&") if pair and pair.partition("=")[0] not in names), *own]
        )
        target = httpx.URL(f"http://base{base_path.rstrip('/')}{path}{query and '?'}{query}")
        # The side's own headers win, since a recording's key is not for it.
        headers = httpx.Headers(request.headers)
        for name in self._client.headers.keys() & headers.keys() - {"accept", "user-agent"}:
            del headers[name]
        body: dict[str, Any] = {"json": request.arguments}
        if type(request.arguments) is str:
            body = {"content": request.arguments}
        elif type(request.arguments) is dict and media_type(headers) == FORM:
            body = {"data": request.arguments}
        url = self._base.copy_with(raw_path=target.raw_path)
        return self._client.build_request(request.method or "GET", url, headers=headers, **body)


async def _answer(response: httpx.Response, redirect: str | None) -> Answer:
    headers = {"content-type": response.headers.get("content-type", "")}
    data, media = await read_limited(response), media_type(headers)
    body = read_body(data, headers, MAX_ANSWER_BYTES)
    value = body.value if data else UNKNOWN
    if media == EVENT_STREAM and not body.skipped:
        value = [read_text(event.data).value for event in EventParser(MAX_ANSWER_BYTES).feed(data, 0.0)]
    return Answer(
        body=UNSET if value is UNKNOWN else value,
        status=response.status_code,
        media_type=media or None,
        redirect=redirect,
        unread=body.skipped,
    )
