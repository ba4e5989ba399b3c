"""Hands an agent's trace exports on to ToolPulse's own web port.

requests and Python's OTLP exporter ignore `127.0.0.1:PORT` in NO_PROXY. Without the port, the entry would
hide every tool on loopback, so these exports come to the proxy. They are no calls to a tool.
"""

import asyncio
import ipaddress
from collections.abc import Awaitable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Final
from urllib.parse import urlsplit

from mitmproxy import http

from toolpulse.capture.proxy_setup.address import local_url

_PATH: Final = "/v1/traces"
_MARK: Final = "toolpulse_own_traces"
_UPSTREAM_LOGIN: Final = "proxy-authorization"
_MAX_BYTES: Final = 64 * 1024**2  # the most that OTLP advises a receiver to take
_ANSWER_SECONDS: Final = 30
# Their own threads, so that a stuck web server cannot take those that resolve tools' names.
_SENDERS: Final = ThreadPoolExecutor(8, "toolpulse-traces")


def is_own_trace_export(flow: http.HTTPFlow) -> bool:
    return _MARK in flow.metadata


class OwnTraces:
    """Goes before the gate. Only a caller on this machine qualifies, since it can reach that port anyway."""

    def __init__(self, web_addresses: Sequence[tuple[str, int]]) -> None:
        self._hosts = {port: urlsplit(local_url(host, port)).hostname or "" for host, port in web_addresses}

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        own_host = self._hosts.get(request.port)
        if own_host is None or request.host not in (own_host, "localhost") or request.path != _PATH:
            return
        length = request.headers.get("content-length", "")
        caller = ipaddress.ip_address(flow.client_conn.peername[0])
        is_local = (getattr(caller, "ipv4_mapped", None) or caller).is_loopback
        if is_local and request.method == "POST" and length.isdecimal() and float(length) <= _MAX_BYTES:
            flow.metadata[_MARK] = True

    def request(self, flow: http.HTTPFlow) -> Awaitable[None] | None:
        if is_own_trace_export(flow) and flow.response is None:
            return _hand_on(flow, self._hosts[flow.request.port])
        return None


async def _hand_on(flow: http.HTTPFlow, host: str) -> None:
    try:
        flow.response = await asyncio.wrap_future(_SENDERS.submit(_post, flow.request, host))
    except (OSError, HTTPException, ValueError):  # an exporter tries again after a 503
        flow.response = http.Response.make(HTTPStatus.SERVICE_UNAVAILABLE.value, "The monitor is away.\n")


def _post(request: http.Request, host: str) -> http.Response:
    headers = {name: request.headers[name] for name in request.headers if name.lower() != _UPSTREAM_LOGIN}
    with closing(HTTPConnection(host, request.port, timeout=_ANSWER_SECONDS)) as web:
        web.request("POST", _PATH, request.raw_content, headers)
        answer = web.getresponse()
        return http.Response.make(answer.status, answer.read(), dict(answer.getheaders()))
