import asyncio
import socket

import pytest
from mitmproxy import http, options
from mitmproxy.proxy import mode_specs
from mitmproxy.proxy.layers.http import HttpConnectedHook, HttpRequestHeadersHook
from mitmproxy.test import tflow

from toolpulse.capture.proxy.connection import AgentConnection, Hooks
from toolpulse.capture.proxy.gate import OwnPorts


def after_hook(hook, addons=()):
    """Whether the connection then outlives mitmproxy's idle limit, and whether keep-alive probes are on."""

    async def run(server):
        reader, writer = await asyncio.open_connection(*server.getsockname())
        mode = mode_specs.ProxyMode.parse("regular")
        agent = AgentConnection(reader, writer, options.Options(), mode, Hooks(addons), OwnPorts([]))
        await agent.handle_hook(hook)
        agent.timeout_watchdog.last_activity -= 24 * 3600
        cut_off, waiting = await asyncio.wait(
            [asyncio.create_task(agent.timeout_watchdog.watch())], timeout=0.1
        )
        probed = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        writer.close()
        return bool(waiting and not cut_off), bool(probed)

    with socket.create_server(("127.0.0.1", 0)) as server:
        return asyncio.run(run(server))


@pytest.mark.parametrize("hook", [HttpRequestHeadersHook, HttpConnectedHook])
def test_a_silent_day_does_not_end_a_request_or_a_tunnel(hook):
    assert after_hook(hook(tflow.tflow())) == (True, True)


def test_a_refused_caller_keeps_the_idle_limit():
    flow = tflow.tflow(resp=http.Response.make(407))
    assert after_hook(HttpRequestHeadersHook(flow)) == (False, True)


def test_a_request_that_the_gate_failed_on_is_not_sent():
    class BrokenGate:
        def requestheaders(self, flow):
            raise RuntimeError

    flow = tflow.tflow()
    after_hook(HttpRequestHeadersHook(flow), [BrokenGate()])
    assert flow.error.msg == flow.error.KILLED_MESSAGE
