"""Runs the recorder inside anyone's `mitmdump`, which keeps its own listening, TLS and access options."""

import contextlib
import logging
from pathlib import Path

from mitmproxy import addonmanager, connection, ctx, exceptions, http, tls
from mitmproxy.proxy.mode_specs import RegularMode, ReverseMode, UpstreamMode

from toolpulse.capture.proxy.recorder import Recorder
from toolpulse.capture.proxy.repairs import certificates, mitmdump
from toolpulse.capture.proxy.unopened import Unopened
from toolpulse.capture.proxy_setup.address import LIVENESS_PATH, ProxyAddress, announce, local_url
from toolpulse.config import Settings, load_settings
from toolpulse.errors import ToolPulseError
from toolpulse.spool.folder import make_private

logger = logging.getLogger(__name__)


class ToolPulse:
    def __init__(self) -> None:
        self.addons: list[object] = []  # mitmproxy passes every hook on to these
        self._settings: Settings | None = None
        self._while_running = contextlib.ExitStack()

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("toolpulse_data_dir", str, "", "ToolPulse's data folder (default ~/.toolpulse).")
        loader.add_option(
            "toolpulse_config", str, "", "ToolPulse's settings file (default ./toolpulse.toml)."
        )

    def configure(self, updated: set[str]) -> None:
        if not updated & {"toolpulse_data_dir", "toolpulse_config"}:
            return
        file = ctx.options.toolpulse_config
        try:
            self._settings = load_settings(
                Path(file) if file else None, data_dir=ctx.options.toolpulse_data_dir or None
            )
        except ToolPulseError as error:
            raise exceptions.OptionsError(str(error)) from None  # type: ignore[no-untyped-call]

    def running(self) -> None:
        settings = self._settings or load_settings()
        # Connecting early would refuse the tunnel before the request is known, and the error go unrecorded.
        ctx.options.update(connection_strategy="lazy")  # type: ignore[no-untyped-call]
        make_private(settings.data_dir / "spool")
        recorder = Recorder(settings)
        self.addons = [recorder, Unopened(settings.proxy, recorder.bypass)]
        self._while_running.enter_context(mitmdump.quicker_hooks(ctx.master.addons))
        if address := _address():
            try:
                self._while_running.enter_context(announce(settings.data_dir, address))
            except ToolPulseError:
                logger.warning("`toolpulse env` and `exec` will use the proxy that was started first.")

    def client_connected(self, client: connection.Client) -> None:
        mitmdump.adjust(client)

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        certificates.forget_expiring(ctx.master.addons.get("tlsconfig").certstore)  # type: ignore[no-untyped-call]

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if request.path == LIVENESS_PATH and request.method == "GET":
            flow.response = http.Response.make(200, "ok\n", {"Content-Type": "text/plain"})

    def done(self) -> None:
        self._while_running.close()


def _address() -> ProxyAddress | None:
    for server in ctx.master.addons.get("proxyserver").servers:  # type: ignore[no-untyped-call]
        if isinstance(server.mode, RegularMode | UpstreamMode | ReverseMode) and server.listen_addrs:
            host, port = min(server.listen_addrs, key=len)[:2]  # IPv4 first
            return ProxyAddress(
                url=local_url(host, port),
                ca_certificate=str(Path(ctx.options.confdir).expanduser().absolute() / "mitmproxy-ca.pem"),
                reverse_target=server.mode.data if isinstance(server.mode, ReverseMode) else None,
                needs_credentials=bool(ctx.options.proxyauth),
                has_upstream_proxy=isinstance(server.mode, UpstreamMode),
            )
    return None
