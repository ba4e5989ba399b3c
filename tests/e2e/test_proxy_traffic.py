"""Traffic through the real proxy: it arrives unchanged, and the spool gets the right copy."""

import contextlib
import gzip
import hashlib
import json
import random
import socket
import ssl
import subprocess
import sys
import threading
import time

import h2.connection
import h2.events
import httpx
import pytest

from tests.support.differential import read_until
from tests.support.programs import require
from tests.support.service import ProxyOnly, toolpulse
from tests.support.upstream import PrivateCa, Upstream, closed_port
from tests.support.waiting import wait_for

LIMIT = 100_000
LARGE = random.Random(1).randbytes(3_000_000)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return PrivateCa(tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, root):
    config = f'[proxy]\nupstream_roots = ["{root.file}"]\nmax_body_bytes = {LIMIT}'
    with ProxyOnly(tmp_path_factory.mktemp("proxy"), config=config) as proxy:
        yield proxy


@pytest.fixture
def client(proxy):
    with proxy.client() as client:
        yield client


@pytest.fixture
def tool():
    with Upstream() as tool:
        yield tool


@pytest.fixture
def secure_tool(root):
    with Upstream(tls=root.server_context()) as tool:
        yield tool


def connect(proxy):
    return socket.create_connection(("127.0.0.1", proxy.proxy_port), timeout=30)


def chunks_of(proxy, head):
    return [record for record in proxy.records() if record.meta.get("stream") == head.meta["id"]]


def last_chunk(proxy, head):
    return wait_for(lambda: [chunk for chunk in chunks_of(proxy, head) if chunk.meta.get("last")])[0]


CLIENTS = {
    "requests": "import requests; print(requests.get(sys.argv[1]).text)",
    "httpx": "import httpx; print(httpx.get(sys.argv[1]).text)",
    "aiohttp": """import aiohttp, asyncio
async def main():
    async with aiohttp.ClientSession(trust_env=True) as session, session.get(sys.argv[1]) as response:
        print(await response.text())
asyncio.run(main())""",
}


@pytest.mark.parametrize("name", [*CLIENTS, "curl", "node"])
def test_exec_sends_a_clients_https_through_the_proxy(proxy, secure_tool, name):
    if name == "curl":
        command = [require("curl"), "-sS"]
    elif name == "node":
        command = [require("node"), "-e", "fetch(process.argv[1]).then(r => r.text()).then(console.log)"]
    else:
        command = [sys.executable, "-c", f"import sys\n{CLIENTS[name]}"]
    url = f"{secure_tool.url}/{name}"
    result = toolpulse("exec", "--data-dir", proxy.data_dir, "--", *command, url)
    assert (result.returncode, result.stdout.strip()) == (0, '{"ok": true}'), result.stderr
    assert proxy.recorded(url)[0].response == b'{"ok": true}'


def test_compressed_bodies_are_passed_and_spooled_as_sent(proxy, client, tool):
    packed = gzip.compress(b'{"rank": 1}')
    tool.routes["/packed"] = lambda call: call.reply(packed, 201, {"Content-Encoding": "gzip", "X-Own": "1"})
    began = time.time()
    with client.stream("POST", f"{tool.url}/packed?q=tides", content=b"\xff\x00") as response:
        assert b"".join(response.iter_raw()) == packed
        assert dict(response.headers) == {
            "content-length": str(len(packed)),
            "content-encoding": "gzip",
            "x-own": "1",
        }
    assert tool.calls[0].body == b"\xff\x00"
    (record,) = proxy.recorded(f"{tool.url}/packed?q=tides")
    assert (record.request, record.response) == (b"\xff\x00", packed)
    assert (record.meta["method"], record.meta["status"]) == ("POST", 201)
    assert record.meta["response_headers"]["content-encoding"] == "gzip"
    assert began <= record.meta["time"] <= time.time()


def test_own_headers_label_the_call_and_never_reach_the_tool(proxy, client, secure_tool):
    labels = {"tool": "search", "agent": "a", "session": "s-41", "release": "r7", "environment": "staging"}
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    headers = {f"X-ToolPulse-{name}": value for name, value in labels.items()}
    headers |= {"x-toolpulse-parent": trace, "X-TOOLPULSE-PROBE": "1", "X-ToolPulse-Later": "x"}
    client.get(f"{secure_tool.url}/labels", headers=headers | {"traceparent": f"00-{trace}-{trace[:16]}-01"})
    assert [name for name in secure_tool.calls[0].headers if "toolpulse" in name] == []
    assert "traceparent" in secure_tool.calls[0].headers
    meta = proxy.recorded(f"{secure_tool.url}/labels")[0].meta
    assert meta.items() >= (labels | {"parent_id": trace, "probe": True, "trace_id": trace}).items()
    assert meta["span_id"] == trace[:16]


def test_credentials_in_headers_and_urls_reach_the_tool_but_not_the_spool(proxy, client, tool):
    secret = "hunter2hunter2"
    tool.routes["/secret"] = lambda call: call.reply(
        {}, 200, {"Set-Cookie": secret, "Mcp-Session-Id": secret}
    )
    names = ["Authorization", "Cookie", "X-Api-Key", "Mcp-Session-Id", "Mcp-Param-Key"]
    client.get(f"{tool.url}/secret?api_key={secret}&q=1", headers=dict.fromkeys(names, secret))
    assert secret in tool.calls[0].path
    assert [tool.calls[0].headers[name.lower()] for name in names] == [secret] * len(names)
    meta = proxy.recorded(f"{tool.url}/secret")[0].meta
    assert meta["request_headers"]["mcp-session-id"] == meta["response_headers"]["mcp-session-id"]
    assert not any(secret.encode() in file.read_bytes() for file in (proxy.data_dir / "spool").glob("*.seg"))


@pytest.mark.parametrize("chunked", [False, True])
def test_large_bodies_pass_whole_and_are_marked(proxy, client, secure_tool, chunked):
    secure_tool.routes["/large"] = lambda call: call.reply(call.body)
    response = client.post(f"{secure_tool.url}/large", content=iter([LARGE]) if chunked else LARGE)
    assert hashlib.sha256(response.content).digest() == hashlib.sha256(LARGE).digest()
    (record,) = proxy.recorded(f"{secure_tool.url}/large")
    assert record.meta["request_skipped"] == record.meta["response_skipped"] == "too_large"
    assert record.request == record.response == b""


def test_an_upload_reaches_the_tool_before_it_ends(proxy):
    with socket.create_server(("127.0.0.1", 0)) as server, connect(proxy) as agent:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/upload"
        agent.sendall(f"POST {url} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n".encode())
        server.settimeout(30)
        with server.accept()[0] as tool:
            read_until(tool, b"first\r\n")
            agent.sendall(b"4\r\nlast\r\n0\r\n\r\n")
            read_until(tool, b"0\r\n\r\n")
            tool.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
            assert read_until(agent, b"\r\n\r\n").startswith(b"HTTP/1.1 204")
    assert proxy.recorded(url)[0].request == b"firstlast"


def two_parts(content_type, go_on):
    def route(call):
        call.start_stream(content_type)
        call.chunk(b"data: 1\n\n")
        go_on.wait(30)
        call.chunk(b"data: 2\n\n")
        call.chunk(b"")

    return route


def test_any_answer_reaches_the_agent_before_it_ends(proxy, client, tool):
    tool.routes["/lines"] = two_parts("application/x-ndjson", go_on := threading.Event())
    with client.stream("GET", f"{tool.url}/lines", timeout=10) as response:
        parts = response.iter_raw()
        assert next(parts) == b"data: 1\n\n"
        go_on.set()
        assert b"".join(parts) == b"data: 2\n\n"
    assert proxy.recorded(f"{tool.url}/lines")[0].response == b"data: 1\n\ndata: 2\n\n"


def test_an_event_stream_is_spooled_while_it_is_open(proxy, client, secure_tool):
    secure_tool.routes["/events"] = two_parts("text/event-stream; charset=utf-8", go_on := threading.Event())
    with client.stream("POST", f"{secure_tool.url}/events", content=b"ask") as response:
        (head,) = proxy.recorded(f"{secure_tool.url}/events")
        assert (head.meta["streaming"], head.request) == (True, b"ask")
        assert wait_for(lambda: chunks_of(proxy, head))[0].response == b"data: 1\n\n"
        go_on.set()
        assert response.read() == b"data: 1\n\ndata: 2\n\n"
    assert "error" not in last_chunk(proxy, head).meta
    assert [chunk.meta["number"] for chunk in chunks_of(proxy, head)] == [0, 1, 2]


@pytest.mark.parametrize(("who", "error"), [("agent", None), ("tool", "connection_closed")])
def test_a_stream_ends_in_error_only_if_the_tool_vanishes(proxy, client, tool, who, error):
    left = threading.Event()

    def route(call):
        call.start_stream()
        call.chunk(b"data: 1\n\n")
        if who == "agent":
            left.wait(30)
        call.hang_up()

    tool.routes["/vanish"] = route
    with client.stream("GET", f"{tool.url}/vanish") as response:
        if who == "tool":
            with pytest.raises(httpx.RemoteProtocolError):
                response.read()
    assert last_chunk(proxy, proxy.recorded(f"{tool.url}/vanish")[0]).meta.get("error") == error
    left.set()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refused_connection_is_recorded_with_its_arguments(proxy, client, scheme):
    with closed_port() as port:
        url = f"{scheme}://127.0.0.1:{port}/refused"
        assert client.post(url, content=b"ask").status_code == 502
    (record,) = proxy.recorded(url)
    assert (record.meta["error"], record.request) == ("connection_refused", b"ask")
    assert "status" not in record.meta


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_agent_that_gives_up_waiting_is_a_timeout(proxy, client, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}/silent"
        with pytest.raises(httpx.ReadTimeout):
            client.get(url, timeout=httpx.Timeout(30, read=1.5))
        assert proxy.recorded(url)[0].meta["error"] == "timeout"


def test_a_tool_that_hangs_up_looks_the_same_through_the_proxy(proxy, client, tool):
    tool.routes["/gone"] = lambda call: call.hang_up()
    with pytest.raises(httpx.RemoteProtocolError, match="without sending a response"):
        client.get(f"{tool.url}/gone")
    assert proxy.recorded(f"{tool.url}/gone")[0].meta["error"] == "connection_closed"


@pytest.mark.parametrize("fault", ["unknown root", "wrong name"])
def test_a_tools_certificate_is_verified(proxy, client, root, tmp_path, fault):
    tls = (
        PrivateCa(tmp_path).server_context() if fault == "unknown root" else root.server_context("other.test")
    )
    with Upstream(tls=tls) as tool:
        assert client.get(f"{tool.url}/forged").status_code == 502
    assert tool.calls == []
    assert proxy.recorded(f"{tool.url}/forged")[0].meta["error"] == "tls"


@pytest.mark.parametrize(
    "raw",
    [
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n"
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nDigest: 1\r\n\r\n",
    ],
    ids=["interim responses", "trailers"],
)
def test_rarer_http1_answers_arrive(proxy, client, tool, raw):
    tool.routes["/rare"] = lambda call: call.wfile.write(raw)
    assert [client.get(f"{tool.url}/rare").text for _ in range(2)] == ["ok", "ok"]
    assert [record.meta["status"] for record in proxy.recorded(f"{tool.url}/rare", 2)] == [200, 200]


def test_a_websocket_is_relayed_byte_for_byte_in_both_directions_at_once(proxy, tool):
    def echo(call):
        call.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
        )
        while data := call.rfile.read1(65536):
            call.wfile.write(data)

    tool.routes["/socket"] = echo
    frames = b"".join([b"\x82\xff" + len(LARGE).to_bytes(8) + b"mask" + LARGE] * 10)
    with connect(proxy) as agent:
        agent.sendall(f"CONNECT 127.0.0.1:{tool.port} HTTP/1.1\r\n\r\n".encode())
        read_until(agent, b"\r\n\r\n")
        upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13"
        agent.sendall(f"GET /socket HTTP/1.1\r\nHost: 127.0.0.1:{tool.port}\r\n{upgrade}\r\n\r\n".encode())
        assert read_until(agent, b"\r\n\r\n").startswith(b"HTTP/1.1 101")
        threading.Thread(target=agent.sendall, args=(frames,), daemon=True).start()
        with agent.makefile("rb") as stream:
            assert hashlib.sha256(stream.read(len(frames))).digest() == hashlib.sha256(frames).digest()
    assert proxy.recorded(f"{tool.url}/socket")[0].meta["response_skipped"] == "upgraded"


def test_a_slow_agent_holds_back_only_its_own_tool(proxy, client, tool):
    sent = []

    def flood(call):
        call.start_stream("application/octet-stream")
        for _ in range(100):
            call.chunk(LARGE)
            sent.append(time.monotonic())

    tool.routes["/flood"] = flood
    with client.stream("GET", f"{tool.url}/flood"):
        time.sleep(1.5)
        assert client.get(f"{tool.url}/other").status_code == 200
        assert len(sent) < 20


class Http2Agent:
    def __init__(self, proxy, port):
        sock = connect(proxy)
        sock.sendall(f"CONNECT localhost:{port} HTTP/1.1\r\n\r\n".encode())
        read_until(sock, b"\r\n\r\n")
        context = ssl.create_default_context(cafile=proxy.ca_file)
        context.set_alpn_protocols(["h2"])
        self._sock = context.wrap_socket(sock, server_hostname="localhost")
        self._authority = f"localhost:{port}"
        self._h2 = h2.connection.H2Connection()
        self._h2.initiate_connection()

    def post(self, path, body=b"ask"):
        stream = self._h2.get_next_available_stream_id()
        head = {":method": "POST", ":scheme": "https", ":authority": self._authority, ":path": path}
        self._h2.send_headers(stream, list(head.items()))
        self._h2.send_data(stream, body, end_stream=True)
        self._sock.sendall(self._h2.data_to_send())

    def statuses(self, count):
        found = []
        while len(found) < count:
            data = self._sock.recv(65536)
            assert data
            heads = [e for e in self._h2.receive_data(data) if isinstance(e, h2.events.ResponseReceived)]
            found += [int(dict(head.headers)[b":status"]) for head in heads]
        return found

    def close(self):
        self._sock.close()


def test_an_http2_agent_has_many_calls_open_to_an_http1_tool(proxy, secure_tool):
    together = threading.Barrier(12, timeout=20)
    secure_tool.routes["/many"] = lambda call: call.reply(together.wait())
    with contextlib.closing(Http2Agent(proxy, secure_tool.port)) as agent:
        for _ in range(12):
            agent.post("/many")
        assert agent.statuses(12) == [200] * 12
        assert {record.request for record in proxy.recorded(f"{secure_tool.url}/many", 12)} == {b"ask"}
    assert {call.body for call in secure_tool.calls} == {b"ask"}


def test_an_http2_agent_reaches_a_tool_that_came_back(proxy, root):
    with closed_port() as port:
        agent = Http2Agent(proxy, port)
        agent.post("/back")
        assert agent.statuses(1) == [502]
    with contextlib.closing(agent), Upstream(tls=root.server_context(), port=port):
        agent.post("/back")
        assert agent.statuses(1) == [200]


def test_http2_runs_end_to_end(proxy, root, tmp_path):
    (tmp_path / "answer.json").write_text(json.dumps({"rank": 1}))
    pem = tmp_path / "server.pem"
    root.ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    with closed_port() as port:
        url = f"https://127.0.0.1:{port}/answer.json"
    curl = [require("curl"), "-sSf", "--http2", "-w", " %{http_version}", url]
    with subprocess.Popen(
        [require("nghttpd"), "-a", "127.0.0.1", "-d", tmp_path, str(port), pem, pem]
    ) as server:
        try:
            printed = wait_for(
                lambda: toolpulse("exec", "--data-dir", proxy.data_dir, "--", *curl).stdout[2:]
            )
        finally:
            server.kill()
    assert printed == 'rank": 1} 2'
    assert wait_for(lambda: [record for record in proxy.recorded(url) if record.response == b'{"rank": 1}'])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1"])
def test_the_proxy_refuses_itself_as_a_target(proxy, host):
    for line in (f"GET http://{host}:{proxy.proxy_port}/", f"CONNECT {host}:{proxy.proxy_port}"):
        with connect(proxy) as agent:
            agent.sendall(f"{line} HTTP/1.1\r\n\r\n".encode())
            assert read_until(agent, b"\r\n").startswith(b"HTTP/1.1 403")


def test_nonsense_from_one_caller_harms_no_other(proxy, client, tool):
    with connect(proxy) as agent:
        agent.sendall(b"\x00\xff nonsense password=hunter2\r\n\r\n")
        assert read_until(agent, b"\r\n").startswith(b"HTTP/1.1 400")
    assert client.get(tool.url).status_code == 200
    assert "hunter2" not in proxy.output
