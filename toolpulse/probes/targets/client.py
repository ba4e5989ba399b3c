"""One HTTP exchange, with the ways in which it can go wrong told apart."""

import ssl
from collections.abc import Callable, Mapping
from functools import cached_property
from http import HTTPStatus
from typing import Any, Final, NamedTuple

import httpx

from toolpulse import outbound
from toolpulse.alerts.transport import proxy_for
from toolpulse.calls import MINUTE
from toolpulse.config import Settings
from toolpulse.decode.content.bodies import media_type, read_body, read_text
from toolpulse.decode.content.sse import EventParser
from toolpulse.probe_runs import Outcome
from toolpulse.probes.values import as_text

MAX_ANSWER_BYTES: Final = 4 * 2**20
LONGEST_RETRY_AFTER: Final = MINUTE
END_OF_STREAM: Final = "[DONE]"
OVERLOADED: Final = 529  # Anthropic's

_TROUBLES: Final[dict[int, Outcome]] = {
    HTTPStatus.REQUEST_TIMEOUT: "timeout",
    HTTPStatus.GATEWAY_TIMEOUT: "timeout",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limited",
    OVERLOADED: "rate_limited",
    # A request that used to be right is refused. A 401 or 403 may only mean that the probe's key has expired.
    HTTPStatus.BAD_REQUEST: "failed",
    HTTPStatus.NOT_FOUND: "failed",
    HTTPStatus.METHOD_NOT_ALLOWED: "failed",
    HTTPStatus.GONE: "failed",
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE: "failed",
    HTTPStatus.UNPROCESSABLE_ENTITY: "failed",
}


class NoAnswerError(Exception):
    """There is nothing to check. With the outcome `failed`, that is itself wrong behaviour."""

    def __init__(self, outcome: Outcome, why: str, *, status: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(why)
        self.outcome, self.status, self.retry_after = outcome, status, retry_after


class Received(NamedTuple):
    body: Any  # for a stream, the list of its events' data
    headers: Mapping[str, str]
    streamed: bool = False


class HttpClient:
    """It follows no redirect, which could carry a secret elsewhere. The caller sets the deadline."""

    def __init__(self, settings: Settings) -> None:
        # The environment's proxy applies, but not the one that is set aside for alerts.
        alerts = settings.alerts.model_copy(update={"proxy": None})
        self._settings = settings.model_copy(update={"alerts": alerts})

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        context = httpx.create_ssl_context()
        for file in self._settings.proxy.upstream_roots:
            context.load_verify_locations(file)
        return context

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: Any = None,
        is_last: Callable[[Any], bool] = lambda event: event == END_OF_STREAM,
    ) -> Received:
        """Text is sent as it is, and any other body as JSON."""
        content: dict[str, Any] = {"content": body} if isinstance(body, str) else {"json": body}
        try:
            transport = httpx.AsyncHTTPTransport(self._trust, proxy=proxy_for(httpx.URL(url), self._settings))
            async with (
                httpx.AsyncClient(transport=transport, timeout=None, trust_env=False) as client,
                client.stream(method, url, headers=headers, **content) as response,
            ):
                received = await _read(response, is_last)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise NoAnswerError("error", f"{type(error).__name__}: {error}") from None
        if not response.is_success:
            raise NoAnswerError(
                _TROUBLES.get(response.status_code, "error"),
                f"HTTP {response.status_code} {as_text(received.body)}".strip(),
                status=response.status_code,
                retry_after=outbound.retry_after(response, LONGEST_RETRY_AFTER),
            )
        return received


async def _read(response: httpx.Response, is_last: Callable[[Any], bool]) -> Received:
    headers = {"content-type": response.headers.get("content-type", "")}
    streamed = media_type(headers) == "text/event-stream"
    data, parser, events = bytearray(), EventParser(MAX_ANSWER_BYTES), []
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > MAX_ANSWER_BYTES:
            raise NoAnswerError("error", f"the answer is larger than {MAX_ANSWER_BYTES >> 20} MiB")
        for event in parser.feed(chunk, 0.0) if streamed else ():
            if event.data and not (body := read_text(event.data)).skipped:
                events.append(body.value)
                if is_last(body.value):
                    return Received(events, response.headers, streamed)
    if streamed:
        return Received(events, response.headers, streamed)
    body = read_body(bytes(data), headers, MAX_ANSWER_BYTES)
    if body.skipped and response.is_success:
        raise NoAnswerError("failed", f"the answer cannot be read: it is {body.skipped.replace('_', ' ')}")
    return Received("" if body.skipped else body.value, response.headers)
