"""Kept-alive connections that close, a worker that falls behind, and whose failure that is."""

import asyncio
import contextlib
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.differential import Route, read_until
from tests.support.processes import children_of
from tests.support.programs import ROOT, require
from tests.support.servers import free_ports, nginx, server_pem, serving
from tests.support.service import ProxyOnly
from tests.support.upstream import PrivateCa, Upstream
from tests.support.waiting import wait_for
from toolpulse.config.spool import SpoolSettings
from toolpulse.spool.reader import SpoolReader

LARGE_FILE_BYTES = 400 * 1024**2
PAID = "POST /pay 200\n"  # in nginx's log
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return PrivateCa(tmp_path_factory.mktemp("root"))


def start(folder, root):
    return ProxyOnly(folder, config=f'[proxy]\nupstream_roots = ["{root.file}"]')


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, root):
    with start(tmp_path_factory.mktemp("proxy"), root) as proxy:
        yield proxy
    assert "crashed" not in proxy.output


@contextlib.contextmanager
def frozen(proxy):
    """As a worker is, for each of its calls, while it is busy with a thousand others."""
    (worker,) = children_of(proxy)
    os.kill(worker, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(worker, signal.SIGCONT)


def closes_on_second_request(call):
    if getattr(call, "has_answered", False):
        call.hang_up()
    else:
        call.has_answered = True
        call.reply(call.body)


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
def test_an_idempotent_request_that_crosses_a_close_is_sent_again(proxy, method):
    with Upstream({"/": closes_on_second_request}) as tool, proxy.client() as client:
        assert [client.request(method, tool.url, content=body).text for body in "abc"] == list("abc")
    assert [call.body for call in tool.calls] == [b"a", b"b", b"b", b"c", b"c"]
    assert [record.response for record in proxy.recorded(tool.url, 3)] == [b"a", b"b", b"c"]


def test_a_post_that_the_tool_may_have_run_is_never_sent_again(proxy):
    with Upstream({"/": closes_on_second_request}) as tool, proxy.client() as client:
        client.post(tool.url, content=b"a")
        with pytest.raises(httpx.RemoteProtocolError):
            client.post(tool.url, content=b"b")
    assert [call.body for call in tool.calls] == [b"a", b"b"]


def test_a_request_is_sent_again_only_once(proxy):
    with Upstream({"/gone": lambda call: call.hang_up()}) as tool, proxy.client() as client:
        client.get(tool.url)
        with pytest.raises(httpx.RemoteProtocolError):
            client.get(f"{tool.url}/gone")
    assert [call.path for call in tool.calls] == ["/", "/gone", "/gone"]


async def post_in_turn(port, url, count):
    request = f"POST {url} HTTP/1.1\r\nHost: {urlsplit(url).netloc}\r\nContent-Length: 3\r\n\r\npay"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        for _ in range(count):
            writer.write(request.encode())
            await reader.readuntil(b"paid")


@needs_linux
@pytest.mark.parametrize("connections", [100, pytest.param(900, marks=pytest.mark.long)])
def test_busy_connections_to_a_tool_with_a_second_of_keep_alive(proxy, root, tmp_path, connections):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    log, calls = tmp_path / "calls.log", 5 * connections

    async def load(url):
        async def strain():  # at each round of calls, so that a fast machine falls behind too
            for number, pause in enumerate((0.9, 1.0, 1.1), 1):
                while log.stat().st_size < number * connections * len(PAID):
                    await asyncio.sleep(0.01)
                with frozen(proxy):
                    await asyncio.sleep(pause)

        await asyncio.gather(strain(), *(post_in_turn(proxy.proxy_port, url, 5) for _ in range(connections)))

    with nginx(tmp_path, root, "keepalive_timeout 1s; return 200 paid;") as tool:
        asyncio.run(load(f"{tool.http}/pay"))
        assert {record.meta.get("status") for record in proxy.recorded(tool.http, calls)} == {200}
    assert log.read_text() == PAID * calls


def outcome(proxy):
    assert proxy.stop() == 0
    reader = SpoolReader(proxy.data_dir / "spool", {}, SpoolSettings())
    return [record.meta.get("error") for record in reader.read(2**30)], reader.take_losses()


@needs_linux
def test_a_failure_of_ours_is_counted_and_not_booked_to_the_tool(tmp_path, root):
    with start(tmp_path, root) as proxy, Upstream({"/slow": lambda call: call.rfile.read(1)}) as tool:
        (worker,) = children_of(proxy)
        with socket.create_connection(("127.0.0.1", proxy.proxy_port)) as agent:  # gives up as we stand still
            agent.sendall(f"GET {tool.url}/slow HTTP/1.1\r\n\r\n".encode())
            wait_for(lambda: tool.calls)
            with frozen(proxy):
                time.sleep(2)
                agent.close()
        with socket.create_connection(("127.0.0.1", proxy.proxy_port)) as agent, Upstream() as other:
            agent.sendall(f"GET {tool.url}/ HTTP/1.1\r\n\r\n".encode())  # then the worker runs out of sockets
            read_until(agent, b"}")
            proxy.recorded(tool.url)  # so the spool has its file open
            limits = resource.prlimit(worker, resource.RLIMIT_NOFILE)
            resource.prlimit(worker, resource.RLIMIT_NOFILE, (3, limits[1]))
            agent.sendall(f"GET {other.url}/ HTTP/1.1\r\n\r\n".encode())
            status = read_until(agent, b"\r\n").split()[1]
            resource.prlimit(worker, resource.RLIMIT_NOFILE, limits)
        assert status == b"502"
        assert outcome(proxy) == ([None], {"cut_off": 2})


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


@needs_linux
@pytest.mark.parametrize("protocol", ["h2", "https"])
@pytest.mark.parametrize("read", [20 * 1024**2, pytest.param(LARGE_FILE_BYTES - 1, marks=pytest.mark.long)])
def test_a_slow_http2_reader_of_a_large_file_costs_little_memory(proxy, root, tmp_path, protocol, read):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(LARGE_FILE_BYTES)
    (worker,) = children_of(proxy)
    before = peak_megabytes(worker)
    with nginx(tmp_path, root, "") as tool:
        url = f"{getattr(tool, protocol)}/large"
        curl = [require("curl"), "-sS", "--http2", "-x", proxy.proxy_url, "--cacert", proxy.ca_file, url]
        with subprocess.Popen(curl, stdout=subprocess.PIPE, env={}) as agent:
            assert agent.stdout.read(1) == b"\0"
            time.sleep(2)
            for left in range(read, 0, -(1024**2)):
                assert agent.stdout.read(min(left, 1024**2))
                time.sleep(0.02)
            agent.kill()
    peak = peak_megabytes(worker)
    print(f"The worker's peak went from {before:.0f} to {peak:.0f} MB.")
    assert peak < min(before + 60, 300)


def test_an_upload_waits_in_the_agent_while_the_tool_is_slow_to_connect(proxy):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        socket.create_connection(("127.0.0.1", proxy.proxy_port), timeout=1) as agent,
    ):
        url = f"https://127.0.0.1:{silent.getsockname()[1]}/"
        agent.sendall(f"PUT {url} HTTP/1.1\r\nContent-Length: {LARGE_FILE_BYTES}\r\n\r\n".encode())
        with pytest.raises(TimeoutError):
            for _ in range(50):
                agent.sendall(bytes(1024**2))


def test_a_drain_tells_http2_agents_to_leave_and_ends_with_idle_tunnels(tmp_path, root):
    [port] = free_ports(1)
    script = [require("node"), ROOT / "tests/support/agents/http2_calls.mjs"]
    config = f'[proxy]\nupstream_roots = ["{root.file}"]\ndrain_seconds = 600'
    with (
        serving([*script, "serve", server_pem(tmp_path, root), port], port),
        ProxyOnly(tmp_path, config=config) as proxy,
        socket.create_server(("127.0.0.1", 0)) as server,
    ):
        route = Route.through(proxy)
        command = [*script, "call", str(port), "told to leave"]
        with (
            route.connect(server.getsockname()[1]) as tunnel,
            subprocess.Popen(command, env=route.environment, stdout=subprocess.PIPE) as agent,
        ):
            tunnel.sendall(b"\0")
            with server.accept()[0] as tool:
                read_until(tool, b"\0")
            assert agent.stdout.readline() == b"ready\n"
            proxy.process.terminate()
            assert agent.stdout.read() == b"0\n"
            assert proxy.process.wait(60) == 0
