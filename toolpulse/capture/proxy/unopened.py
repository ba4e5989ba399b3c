"""Decides which connections are relayed byte for byte: those we may not read, and those we cannot."""

import logging
import re

from mitmproxy import http, tls
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import layer, layers
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.mode_specs import ReverseMode

from toolpulse.capture.proxy.hosts import Treatment, Treatments
from toolpulse.capture.proxy_setup.bypass import BypassWatch
from toolpulse.config.proxy import ProxySettings

logger = logging.getLogger(__name__)

_HTTP_ALPNS = frozenset({b"h2", b"http/1.1", b"http/1.0"})
_HTTP1_REQUEST_LINE = re.compile(rb"[A-Za-z-]{3,} \S+ HTTP/1\.[01]\r?\n")
_HTTP2_PREFACE = b"PRI * HTTP/2.0"


class Unopened:
    """`relays_reverse` says that, in reverse mode, an agent may reach the tool without showing a request."""

    def __init__(self, settings: ProxySettings, bypass: BypassWatch, relays_reverse: bool = False) -> None:
        self._treatments = Treatments(settings)
        self._bypass = bypass
        self._relays_reverse = relays_reverse
        certificates = settings.client_certificates
        self._client_certificate_hosts = (
            {file.stem for file in certificates.glob("*.pem")} if certificates else set()
        )

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        tool = data.context.server
        if tool.address is None or isinstance(data.context.client.proxy_mode, ReverseMode):
            return  # this TLS is addressed to the proxy itself
        host, port = tool.address
        names = {host, data.client_hello.sni or host}
        offers = data.client_hello.alpn_protocols
        unwanted = self._bypass.on or (offers and _HTTP_ALPNS.isdisjoint(offers))
        # An agent cannot reach a host by itself if only the proxy holds the client certificate.
        if any(self._is_passed(name, port) for name in names) or (
            unwanted and not names & self._client_certificate_hosts
        ):
            data.ignore_connection = True

    def next_layer(self, choice: layer.NextLayer) -> None:
        context = choice.context
        agent, address = context.client, context.server.address
        if choice.layer or address is None or agent.alpn or agent.transport_protocol != "tcp":
            return
        start = choice.data_client()  # type: ignore[no-untyped-call]
        if starts_like_tls_record(start):
            return
        is_http1 = _HTTP1_REQUEST_LINE.match(start) is not None
        if isinstance(agent.proxy_mode, ReverseMode):
            if start.startswith(_HTTP2_PREFACE):
                self._carry_reverse_http2(choice, agent.proxy_mode)
        elif not agent.tls and (self._bypass.on or self._is_passed(*address)):
            choice.layer = layers.TCPLayer(context, ignore=True)
        elif not is_http1:
            choice.layer = _unreadable(context)

    def _carry_reverse_http2(self, choice: layer.NextLayer, mode: ReverseMode) -> None:
        if mode.scheme == "https":  # read as if agent and proxy had agreed on it in a handshake
            choice.context.client.alpn = b"h2"
            choice.context.client.alpn_offers = [b"h2", b"http/1.1"]
        elif self._relays_reverse:
            choice.layer = _unreadable(choice.context)

    def _is_passed(self, host: str, port: int) -> bool:
        return self._treatments.of(host, port) is Treatment.PASS_THROUGH


class StayOnHttp1:
    """Declines an agent's offer to switch to cleartext HTTP/2, after which its calls could not be read."""

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        headers = flow.request.headers
        if headers.get("upgrade") == "h2c":
            for name in ("upgrade", "connection", "http2-settings"):
                headers.pop(name, None)


def _unreadable(context: Context) -> layers.TCPLayer:
    assert context.server.address
    logger.warning(
        "Traffic to %s:%d is relayed but not recorded, since it is neither HTTP/1 nor HTTP/2 over TLS.",
        *context.server.address,
    )
    return layers.TCPLayer(context, ignore=True)
