"""Decides who may use the proxy and where to, and answers the liveness route."""

import asyncio
import base64
import hmac
import ipaddress
import socket
import weakref
from collections.abc import Awaitable, Sequence
from http import HTTPStatus

from mitmproxy import connection, http

from toolpulse.capture.proxy.headers import has_small_body
from toolpulse.capture.proxy.hosts import HostList
from toolpulse.capture.proxy.own_traces import is_own_trace_export
from toolpulse.capture.proxy_setup.address import LIVENESS_PATH
from toolpulse.config.proxy import ProxySettings

_CREDENTIALS = "proxy-authorization"


class OwnPorts:
    """ToolPulse's own sockets. Through the proxy, one would loop, and the other trusts local callers."""

    def __init__(self, addresses: Sequence[tuple[str, int]]) -> None:
        self._addresses = [(ipaddress.ip_address(host), port) for host, port in addresses]
        self.ports = {port for _, port in addresses}

    def has(self, ip: str, port: int) -> bool:
        target = ipaddress.ip_address(ip)
        target = getattr(target, "ipv4_mapped", None) or target
        return any(
            target == own or target.is_unspecified or (own.is_unspecified and _is_this_machine(str(target)))
            for own, own_port in self._addresses
            if own_port == port
        )

    async def has_name(self, host: str, port: int) -> bool:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            return False  # connecting will fail, and is recorded there
        return any(self.has(str(address[0]), port) for *_, address in found)


class Gate:
    def __init__(self, settings: ProxySettings, own_ports: OwnPorts) -> None:
        secret = settings.credentials
        self._credentials = base64.b64encode(secret.get_secret_value().encode()) if secret else None
        self._allowed = None if settings.allowed_hosts is None else HostList(settings.allowed_hosts)
        self._own_ports = own_ports
        self._tunnels: weakref.WeakSet[connection.Client] = weakref.WeakSet()

    def admits_anyone_to(self, host: str, port: int) -> bool:
        return self._credentials is None and (self._allowed is None or self._allowed.has(host, port))

    def http_connect(self, flow: http.HTTPFlow) -> Awaitable[None] | None:
        return self._check(flow)

    def http_connected(self, flow: http.HTTPFlow) -> None:
        self._tunnels.add(flow.client_conn)

    def requestheaders(self, flow: http.HTTPFlow) -> Awaitable[None] | None:
        if flow.client_conn in self._tunnels or flow.error:  # a tunnel's one destination is checked already
            return None
        if flow.request.path == LIVENESS_PATH:
            _answer(flow, HTTPStatus.OK, "ok")
            return None
        return self._check(flow)

    def _check(self, flow: http.HTTPFlow) -> Awaitable[None] | None:
        request = flow.request
        offered = request.headers.pop(_CREDENTIALS, "")
        request.headers.pop("proxy-connection", None)
        if not self._accepts(offered):
            _answer(
                flow, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, "ToolPulse needs the proxy's credentials."
            )
        elif is_own_trace_export(flow):
            return None
        elif self._allowed and not self._allowed.has(request.host, request.port):
            _answer(
                flow, HTTPStatus.FORBIDDEN, "ToolPulse refused a host that is not in proxy.allowed_hosts."
            )
        elif request.port in self._own_ports.ports:
            return self._refuse_own_port(flow)
        return None

    def _accepts(self, offered: str) -> bool:
        if self._credentials is None:
            return True
        scheme, _, token = offered.partition(" ")
        matches = hmac.compare_digest(token.strip().encode(errors="replace"), self._credentials)
        return matches and scheme.lower() == "basic"

    async def _refuse_own_port(self, flow: http.HTTPFlow) -> None:
        if await self._own_ports.has_name(flow.request.host, flow.request.port):
            advice = "Use this port as a proxy (see `toolpulse env`), and reach the web port directly."
            _answer(flow, HTTPStatus.FORBIDDEN, f"ToolPulse does not forward to its own ports. {advice}")


def _answer(flow: http.HTTPFlow, status: HTTPStatus, text: str) -> None:
    if not has_small_body(flow.request):  # mitmproxy would hold the whole body before it answers
        flow.kill()  # type: ignore[no-untyped-call]
        return
    flow.response = http.Response.make(status.value, f"{text}\n", {"Content-Type": "text/plain"})
    if status is HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        flow.response.headers["Proxy-Authenticate"] = 'Basic realm="ToolPulse"'


def _is_this_machine(ip: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((ip, 0))
    except OSError:
        return False
    return True
