"""Adds the linking headers in HTTP clients, at the last moment: when the request's connection is known.

Nothing that the caller holds is changed, so a redirect or a retry on another connection never carries them.
"""

import copy
import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import ModuleType
from typing import Any, Final

from toolpulse.capture.sdk.peer import Proxy
from toolpulse.capture.sdk.recording import destination

Headers = Callable[[], dict[str, str]]


def hook_imported(headers: Headers) -> None:
    """Hooks the clients that the agent has imported by now."""
    if not destination().link:
        return
    for name in tuple(_unhooked):
        module = sys.modules.get(name)
        if module is None or getattr(getattr(module, "__spec__", None), "_initializing", False):
            continue
        if hook := _unhooked.pop(name, None):
            with suppress(Exception):  # a version that is built differently goes unlinked
                hook(module, headers)


def _proxy() -> Proxy | None:
    with suppress(Exception):
        target = destination()
        return target.proxy.find() if target.link else None
    return None


def _missing(headers: Headers, present: Iterable[str]) -> list[tuple[str, str]]:
    """Headers that the caller has set itself are left as they are."""
    names = {name.lower() for name in present}
    return [(name, value) for name, value in headers().items() if name.lower() not in names]


def _hook_http_client(module: ModuleType, headers: Headers) -> None:
    """Beneath urllib, urllib3 and requests."""
    original = module.HTTPConnection.endheaders

    @functools.wraps(original)
    def endheaders(self: Any, *args: Any, **kwargs: Any) -> Any:
        proxy = _proxy()
        if proxy and self.port == proxy.port and headers():
            if self.sock is None and self.auto_open:
                self.connect()  # as sending would, a moment later
            with suppress(Exception):
                tls = self.sock if hasattr(self.sock, "getpeercert") else None
                if proxy.is_peer(self.sock.getpeername(), tls):
                    present = (line.partition(b":")[0].decode("latin-1") for line in self._buffer)
                    for name, value in _missing(headers, present):
                        self.putheader(name, value.encode())
        return original(self, *args, **kwargs)

    module.HTTPConnection.endheaders = endheaders


def _hook_httpx(client: ModuleType, headers: Headers) -> None:
    """httpx and httpx2 import their core with their first client, which may be within the first call."""
    module = importlib.import_module(client.__name__.replace("httpx", "httpcore"))

    def linked(connection: Any, request: Any) -> Any:
        with suppress(Exception):
            proxy, info = _proxy(), connection._network_stream.get_extra_info
            if (
                proxy
                and request.method != b"CONNECT"
                and proxy.is_peer(info("server_addr"), info("ssl_object"))
            ):
                added = _missing(headers, (name.decode("latin-1") for name, _ in request.headers))
                request = copy.copy(request)
                request.headers = [*request.headers, *((n.encode(), v.encode()) for n, v in added)]
        return request

    def wrap(original: Any) -> Any:
        return functools.wraps(original)(lambda self, request: original(self, linked(self, request)))

    def wrap_async(original: Any) -> Any:
        @functools.wraps(original)
        async def handle(self: Any, request: Any) -> Any:
            return await original(self, linked(self, request))

        return handle

    for name in ("HTTP11Connection", "HTTP2Connection"):  # the second is a stub unless h2 is installed
        plain, asynchronous = getattr(module, name), getattr(module, f"Async{name}")
        plain.handle_request = wrap(plain.handle_request)
        asynchronous.handle_async_request = wrap_async(asynchronous.handle_async_request)


def _hook_aiohttp(module: ModuleType, headers: Headers) -> None:
    original = module.ClientRequest.send

    @functools.wraps(original)
    async def send(self: Any, conn: Any) -> Any:
        added = []
        with suppress(Exception):
            proxy, info = _proxy(), conn.transport.get_extra_info
            if proxy and self.method != "CONNECT" and proxy.is_peer(info("peername"), info("ssl_object")):
                added = _missing(headers, self.headers)
                self.headers.extend(added)
        try:
            return await original(self, conn)
        finally:
            for name, _ in added:
                self.headers.pop(name, None)

    module.ClientRequest.send = send


_unhooked: Final[dict[str, Callable[[ModuleType, Headers], None]]] = {
    "http.client": _hook_http_client,
    "httpx": _hook_httpx,
    "httpx2": _hook_httpx,
    "aiohttp": _hook_aiohttp,
}
