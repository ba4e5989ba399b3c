"""`toolpulse run`, and the proxy on its own."""

import contextlib
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from toolpulse.capture.proxy_setup import authority
from toolpulse.capture.proxy_setup.address import ProxyAddress, announce, local_url
from toolpulse.capture.proxy_setup.bypass import is_bypassed
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.service import roles
from toolpulse.service.optional import optional_children
from toolpulse.service.sockets import address_of, listen
from toolpulse.service.supervisor import Child, Supervisor, say
from toolpulse.spool.folder import make_private


def run_all(settings: Settings, on_ready: Callable[[ProxyAddress], None], record: Path | None = None) -> None:
    """The proxy, the monitor and the web server, until SIGTERM or SIGINT."""
    with listen(settings.web.host, settings.web.port, "--port") as sock:
        settings = with_web_port(settings, sock)
        others = [Child("monitor", roles.monitor, settings), Child("web server", roles.web, settings, sock)]
        others += optional_children(settings)
        run_proxy(settings, others, on_ready, web_address=address_of(sock), record=record)


def run_proxy(
    settings: Settings,
    others: Sequence[Child],
    on_ready: Callable[[ProxyAddress], None],
    web_address: tuple[str, int] | None = None,
    record: Path | None = None,
) -> None:
    """The proxy's workers, supervised together with `others`, which read its spool."""
    proxy = settings.proxy
    with contextlib.ExitStack() as stack:
        sock = stack.enter_context(listen(proxy.host, proxy.port, "--proxy-port"))
        address = ProxyAddress(
            url=local_url(*address_of(sock)),
            ca_certificate=str(authority.certificate_path(settings)),
            reverse_target=proxy.reverse_target,
            needs_credentials=proxy.credentials is not None,
            has_upstream_proxy=proxy.upstream_proxy is not None,
            web_url=local_url(*web_address) if web_address else None,
            upstream_roots=tuple(map(str, proxy.upstream_roots)),
        )
        try:
            make_private(settings.data_dir / "spool")
            authority.ensure_authority(settings)
            stack.enter_context(announce(settings.data_dir, address))
        except OSError as error:
            raise ToolPulseError(
                f"cannot use {settings.data_dir} as the data folder: {error.strerror}"
            ) from None
        if record:
            from toolpulse.service.recorder import recorder

            others = [*others, recorder(settings, record)]
        if is_bypassed(settings.data_dir):
            say("the bypass is on, so nothing is recorded; end it with `toolpulse bypass off`")
        own = [address_of(sock), *([web_address] if web_address else [])]
        workers = [Child("proxy", roles.proxy, settings, sock, own) for _ in range(proxy.workers)]
        Supervisor(workers, others, proxy.drain_seconds).run(
            lambda: on_ready(address), on_stopping=sock.close
        )


def with_web_port(settings: Settings, sock: socket.socket) -> Settings:
    """Links in alerts need the real port, also when 0 asked for any."""
    return settings.model_copy(update={"web": settings.web.model_copy(update={"port": address_of(sock)[1]})})
