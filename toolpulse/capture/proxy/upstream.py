"""Sends traffic on through the company's own proxy."""

import base64
import weakref
from urllib.parse import unquote, urlsplit

from mitmproxy import connection, http
from mitmproxy.net import server_spec

from toolpulse.capture.proxy.hosts import HostList
from toolpulse.config.proxy import ProxySettings
from toolpulse.errors import ToolPulseError


class UpstreamProxy:
    def __init__(self, url: str, settings: ProxySettings) -> None:
        parts = urlsplit(url)
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        try:
            self._via = server_spec.parse(self.url, "http")
        except ValueError:
            raise ToolPulseError("proxy.upstream_proxy should be http://[USER:PASSWORD@]HOST:PORT") from None
        credentials = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        self._authorization = (
            f"Basic {base64.b64encode(credentials.encode()).decode()}" if parts.username else None
        )
        self._direct = HostList(settings.direct_hosts)
        self._reverse = settings.reverse_target is not None
        self._tunnels: weakref.WeakSet[connection.Client] = weakref.WeakSet()

    def http_connect(self, flow: http.HTTPFlow) -> None:
        self._route(flow)

    def http_connected(self, flow: http.HTTPFlow) -> None:
        self._tunnels.add(flow.client_conn)

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        self._authorize(flow.request)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if flow.client_conn in self._tunnels:
            return
        self._route(flow)
        if self._reverse:
            return
        if flow.server_conn.via is None:
            flow.request.authority = ""  # a server expects only the path in the request line
        elif flow.request.scheme == "http":  # any other request goes inside a tunnel, to the tool itself
            self._authorize(flow.request)

    def _route(self, flow: http.HTTPFlow) -> None:
        flow.server_conn.via = None if self._direct.has(flow.request.host, flow.request.port) else self._via

    def _authorize(self, request: http.Request) -> None:
        if self._authorization:
            request.headers["Proxy-Authorization"] = self._authorization
