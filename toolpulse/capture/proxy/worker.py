"""A proxy process: mitmproxy's protocol layers with only the addons that capture needs."""

import asyncio
import contextlib
import gc
import logging
import resource
import socket
import threading
import time
from collections.abc import Callable, Sequence

from mitmproxy import master, options
from mitmproxy.addons import core, next_layer, proxyserver
from mitmproxy.proxy import mode_servers
from mitmproxy.proxy.mode_specs import ReverseMode

from toolpulse.capture.proxy import connecting, repairs
from toolpulse.capture.proxy.connection import AgentConnection, Hooks
from toolpulse.capture.proxy.gate import Gate, OwnPorts
from toolpulse.capture.proxy.handshakes import Handshakes
from toolpulse.capture.proxy.lag import LAG
from toolpulse.capture.proxy.log import QuietLog
from toolpulse.capture.proxy.own_traces import OwnTraces
from toolpulse.capture.proxy.recorder import Recorder
from toolpulse.capture.proxy.repairs.tunnel import GreetingsOverTls
from toolpulse.capture.proxy.tls import Tls, upstream_options
from toolpulse.capture.proxy.unopened import StayOnHttp1, Unopened
from toolpulse.capture.proxy.upstream import UpstreamProxy
from toolpulse.config import Settings

BACKLOG = 1024
_CLOSE_SECONDS = 0.5
_OPEN_FILES = 65536


def serve(
    settings: Settings,
    sock: socket.socket,
    own_addresses: Sequence[tuple[str, int]],
    stop: threading.Event,
    hurry: threading.Event,
    ready: Callable[[], None],
) -> None:
    """Proxies on `sock` until `stop`, then drains until `proxy.drain_seconds` pass or `hurry` is set."""
    logging.basicConfig(handlers=[QuietLog()], level=logging.WARNING, force=True)
    _raise_open_file_limit()

    async def run() -> None:
        connecting.configure(asyncio.get_running_loop())
        traces = OwnTraces([address for address in own_addresses if address[1] != sock.getsockname()[1]])
        worker = _Worker(settings, OwnPorts(own_addresses), traces)
        listener = await asyncio.start_server(worker.handle, sock=sock, backlog=BACKLOG)
        gc.freeze()  # or every full collection walks all of mitmproxy's modules while requests wait
        ready()
        while not stop.is_set():
            await LAG.tick()
        listener.close()
        await worker.drain(settings.proxy.drain_seconds, hurry)

    asyncio.run(run())


class _Worker:
    def __init__(self, settings: Settings, own_ports: OwnPorts, traces: OwnTraces) -> None:
        proxy = settings.proxy
        via = UpstreamProxy(proxy.upstream_proxy.get_secret_value(), proxy) if proxy.upstream_proxy else None
        mode = proxy.mode if proxy.reverse_target else f"upstream:{via.url}" if via else "regular"
        manager, layers, tls = proxyserver.Proxyserver(), next_layer.NextLayer(), Tls(settings)  # type: ignore[no-untyped-call]
        self._master = master.Master(options.Options())
        repairs.apply(self._master)
        self._master.addons.add(core.Core(), manager, layers, tls)  # type: ignore[no-untyped-call]
        self._master.options.update(  # type: ignore[no-untyped-call]
            connection_strategy="lazy",  # the request is known before connecting, so a failure has a tool
            websocket=False,  # relayed as bytes, not taken apart and framed again
            http3=False,
            http2_ping_keepalive=0,  # a gRPC server hangs up on a client that pings it every minute
            **upstream_options(settings),
        )
        self._server: mode_servers.ServerInstance = mode_servers.ServerInstance.make(mode, manager)  # type: ignore[type-arg]
        self._recorder = Recorder(settings)
        self._own_ports = own_ports
        gate, mode_spec = Gate(proxy, own_ports), self._server.mode
        relays = isinstance(mode_spec, ReverseMode) and not via and gate.admits_anyone_to(*mode_spec.address)
        unopened = Unopened(proxy, self._recorder.bypass, relays_reverse=relays)
        handshakes, greetings = Handshakes(settings.data_dir), GreetingsOverTls()
        self._hooks = Hooks(
            [traces, gate, via, StayOnHttp1(), self._recorder, unopened, layers, tls, handshakes, greetings]
        )
        self._connections: set[AgentConnection] = set()

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        agent = AgentConnection(
            reader, writer, self._master.options, self._server.mode, self._hooks, self._own_ports
        )
        agent.layer = self._server.make_top_layer(agent.layer.context)
        self._connections.add(agent)
        try:
            with contextlib.suppress(OSError, asyncio.CancelledError):
                await agent.handle_client()
                writer.close()
                await writer.wait_closed()  # a slow agent may still be reading the end of its answer
        finally:
            self._connections.discard(agent)
            if agent.in_flight:
                asyncio.get_running_loop().call_later(_CLOSE_SECONDS, self._abandon, agent)

    async def drain(self, seconds: float, hurry: threading.Event) -> None:
        deadline = time.monotonic() + seconds
        await LAG.tick()  # connections that were accepted a moment ago
        while self._connections and time.monotonic() < deadline and not hurry.is_set():
            for agent in list(self._connections):
                agent.begin_draining()
                if agent.idle:
                    agent.close()
            await LAG.tick()
        for agent in list(self._connections):
            self._abandon(agent)
            agent.close()
        deadline = time.monotonic() + _CLOSE_SECONDS
        while self._connections and time.monotonic() < deadline:
            await LAG.tick()
        self._recorder.done()

    def _abandon(self, agent: AgentConnection) -> None:
        for flow in agent.in_flight.values():
            self._recorder.abandon(flow)


def _raise_open_file_limit() -> None:
    """Each request holds two sockets, and shells often start with a limit of 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
