"""A call that works directly works through the proxy: real agents and tools see the same on both routes."""

import contextlib
import hashlib
import http.client
import json
import random
import socket
import ssl
import sys
import threading
import time
from urllib.parse import urlsplit

import pytest

from tests.support.differential import Route, read_all, read_until, same
from tests.support.programs import ROOT, require
from tests.support.servers import free_ports, nginx, server_pem, serving
from tests.support.service import ProxyOnly
from tests.support.upstream import PrivateCa, Upstream
from tests.support.waiting import wait_for

GRPC_CALLS = ROOT / "tests/support/agents/grpc_calls.py"
HTTP2_CALLS = ROOT / "tests/support/agents/http2_calls.mjs"
LARGE = random.Random(1).randbytes(3_000_000)
CURL_FLAGS = {"http": "--http1.1", "h2c": "--http2-prior-knowledge", "https": "--http2", "h2": "--http2"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return PrivateCa(tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, root):
    with ProxyOnly(
        tmp_path_factory.mktemp("proxy"), config=f'[proxy]\nupstream_roots = ["{root.file}"]'
    ) as proxy:
        yield proxy
    assert "crashed" not in proxy.output
    assert "failed." not in proxy.output


@pytest.fixture(scope="module")
def routes(root, proxy):
    return Route.direct(root), Route.through(proxy)


@pytest.fixture(scope="module")
def tool():
    with Upstream() as tool:
        tool.default = lambda call: (time.sleep(0.02), call.reply(call.body or b"empty"))
        yield tool


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "large").write_bytes(LARGE)
    (folder / "text.html").write_text("tides " * 1000)
    return folder


@pytest.fixture(scope="module")
def front(site, root, tool):
    """nginx, which ends each connection after five requests, in front of `tool`."""
    directives = f"""
        keepalive_requests 5; gzip on; client_max_body_size 10m;
        location /tool/ {{ proxy_pass {tool.url}; proxy_set_header Host $http_host; }}
        location /padded {{ add_header X-Note "ends in a space "; return 200 'done'; }}
        location /none {{ return 204; }}
        location /at-once {{ return 200 'done'; }}"""
    with nginx(site, root, directives) as addresses:
        yield addresses


def taken(tool):
    calls, tool.calls[:] = tool.calls[:], []
    return sorted(calls, key=lambda call: call.path)


def errors(proxy, url, count):
    return [record.meta["error"] for record in proxy.recorded(url, count) if "error" in record.meta]


def curl(route, protocol, *arguments):
    tunnel = ["--proxytunnel"] if protocol == "h2c" else []
    return route.run(require("curl"), "-sS", "--max-time", "30", CURL_FLAGS[protocol], *tunnel, *arguments)


CURL_CALLS = {
    "get": ["/tool/a%20b?q=%C3%A9&q=2", "-H", "Cookie: a=1; b=2", "-H", "X-Empty;"],
    "post": ["/tool/", "--json", '{"pay": 1}'],
    "large post": ["/tool/", "--data-binary", "@large", "-H", "Expect:"],
    "unsized post": [
        "/tool/",
        "--data-binary",
        "@large",
        "-H",
        "Expect:",
        "-H",
        "Transfer-Encoding: chunked",
    ],
    "delete": ["/tool/1", "-X", "DELETE"],
    "download": ["/large"],
    "range": ["/large", "--range", "5-99"],
    "gzip": ["/text.html", "--compressed"],
    "head": ["/large", "--head"],
    "not modified": ["/large", "-H", "If-None-Match: *"],
    "no content": ["/none"],
    "not found": ["/missing"],
}


@pytest.mark.parametrize("protocol", CURL_FLAGS)
@pytest.mark.parametrize("name", CURL_CALLS)
def test_curl_and_nginx(routes, front, tool, site, tmp_path, protocol, name):
    path, *arguments = (each.replace("@large", f"@{site}/large") for each in CURL_CALLS[name])
    body = tmp_path / "body"

    def observe(route):
        body.write_bytes(b"")
        url = getattr(front, protocol) + path
        printed = curl(route, protocol, url, *arguments, "-o", body, "-w", "%{http_code}%{header_json}")
        headers = json.loads(printed[3:])
        for unstable in ("date", "connection"):
            headers.pop(unstable, None)
        digest = name == "head" or hashlib.sha256(body.read_bytes()).hexdigest()
        return printed[:3], headers, digest, taken(tool)

    assert same(routes, observe)[0] != b"502"


def test_a_space_after_a_headers_value_ends_no_http2_connection(routes, front):
    arguments = [f"{front.h2}/padded", "-H", "Authorization: Bearer ", "-w", " %{http_code}"]
    assert same(routes, lambda route: curl(route, "h2", *arguments)) == b"done 200"


@pytest.mark.parametrize("protocol", ["http", "https"])
@pytest.mark.parametrize(("path", "status"), [("/at-once", b"200"), ("/small", b"413")])
def test_an_answer_that_comes_before_the_upload_ends(routes, root, site, tmp_path, protocol, path, status):
    upload = [
        "--data-binary",
        f"@{site}/large",
        "-H",
        "Expect:",
        "-o",
        tmp_path / "body",
        "-w",
        "%{http_code}",
    ]
    directives = "location /at-once { client_max_body_size 10m; return 200 done; }"
    with nginx(
        tmp_path, root, directives
    ) as tool:  # a new one, which the proxy has yet to learn is on HTTP/1
        url = getattr(tool, protocol) + path
        assert same(routes, lambda route: curl(route, protocol, url, *upload)) == status


@pytest.mark.parametrize("protocol", ["http", "https", "h2"])
@pytest.mark.parametrize("parallel", [[], ["--parallel", "--parallel-max", "8"]], ids=["in turn", "at once"])
def test_each_payment_runs_once_though_nginx_ends_connections(proxy, routes, front, tool, protocol, parallel):
    url = f"{getattr(front, protocol)}/tool/pay/{len(parallel)}/"
    printed = curl(routes[1], protocol, *parallel, "--no-progress-meter", "-d", "+", f"{url}[10-49]")
    assert printed == b"+" * 40
    assert [call.path.rpartition("/")[2] for call in taken(tool)] == [str(n) for n in range(10, 50)]
    assert errors(proxy, url, 40) == []


@pytest.mark.parametrize("protocol", ["http", "https", "h2"])
def test_nodes_fetch_and_nginx(routes, front, tool, protocol):
    script = """for (let n = 0; n < 12; n++) {
        const answer = await fetch(`${process.argv[1]}/tool/${n}`, {method: "POST", body: `pay ${n}`});
        console.log(answer.status, await answer.text()); }"""
    command = [require("node"), "--input-type=module", "-e", script, getattr(front, protocol)]
    printed, calls = same(routes, lambda route: (route.run(*command), taken(tool)))
    assert (printed.count(b"200 pay"), len(calls)) == (12, 12)


@pytest.fixture(scope="module")
def grpc_ports(tmp_path_factory, root):
    ports = dict(zip(["plain", "tls"], free_ports(2), strict=True))
    pem = server_pem(tmp_path_factory.mktemp("grpc"), root)
    with serving([sys.executable, GRPC_CALLS, "serve", pem, *ports.values()], ports["tls"]):
        yield ports


@pytest.mark.parametrize("security", ["plain", "tls"])
def test_grpc_with_a_short_connection_age(proxy, routes, grpc_ports, security):
    address = f"127.0.0.1:{grpc_ports[security]}"
    seen = same(
        routes, lambda route: json.loads(route.run(sys.executable, GRPC_CALLS, "call", address, security))
    )
    assert seen["ran"] == [f"{number:03}" for number in range(80)]
    if security == "tls":
        assert errors(proxy, f"https://{address}/Tool/Pay", 80) == []
    else:
        wait_for(lambda: f"{address} is relayed but not recorded" in proxy.output)


@pytest.fixture(scope="module")
def node_port(tmp_path_factory, root):
    [port] = free_ports(1)
    pem = server_pem(tmp_path_factory.mktemp("node"), root)
    with serving([require("node"), HTTP2_CALLS, "serve", pem, port], port):
        yield port


def node_call(route, port, case):
    return json.loads(route.run(require("node"), HTTP2_CALLS, "call", port, case))


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("/goaway", {"status": 200, "body": "ok"}),
        ("agent's goaway", {"status": 200, "body": "ok"}),
        ("/hints", {"status": 200, "body": "ok"}),
        ("/trailers", {"status": 200, "body": "body", "digest": "1"}),
        ("/early", {"status": 413, "body": "too large"}),
        ("/calm", {"reset": 11}),
        ("/refuse", {"reset": 7}),
        ("crowd", 600),
    ],
)
def test_nodes_http2_at_both_ends(routes, node_port, case, expected):
    assert same(routes, lambda route: node_call(route, node_port, case)) == expected


def test_a_refused_stream_is_sent_again(proxy, routes, node_port):
    assert node_call(routes[1], node_port, "/refuse-once") == {"status": 200, "body": "ask"}
    (record,) = proxy.recorded(f"https://127.0.0.1:{node_port}/refuse-once")
    assert (record.request, record.response) == (b"ask", b"ask")


def test_a_tools_reset_is_not_taken_for_the_agents_timeout(proxy, routes, node_port):
    node_call(routes[1], node_port, "/calm")
    assert set(errors(proxy, f"https://127.0.0.1:{node_port}/calm", 1)) == {"connection_closed"}


@pytest.mark.parametrize("case", ["slow reader", "slow tool"])
def test_a_slow_http2_stream_holds_its_sender_back(routes, node_port, case):
    assert node_call(routes[1], node_port, case) < 20  # megabytes, of 400


def test_an_agent_that_stops_reading_is_no_timeout_of_the_tool(proxy, routes, node_port):
    url = f"https://127.0.0.1:{node_port}/flood"
    before = sum(record.meta.get("url") == url for record in proxy.records())
    node_call(routes[1], node_port, "slow reader")
    assert errors(proxy, url, before + 1) == []


def test_an_agent_on_http1_keeps_its_connection_to_a_tool_on_http2(proxy, routes, node_port):
    context = ssl.create_default_context(cafile=proxy.ca_file)
    context.set_alpn_protocols(["http/1.1", "h2"])  # in httpx's order
    agent = http.client.HTTPConnection("127.0.0.1", node_port)
    agent.auto_open = False
    agent.sock = context.wrap_socket(routes[1].connect(node_port), server_hostname="127.0.0.1")
    with contextlib.closing(agent):
        for path, expected in [("/trailers", b"body"), ("/goaway", b"ok"), ("/ok", b"ok")]:
            agent.request("GET", path)
            assert agent.getresponse().read() == expected


CHUNKS = b"\r\n\r\n2\r\nok\r\n0\r\n\r\n"
ODD_ANSWERS = {
    "one length twice": b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nok",
    "a list of one length": b"HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\n\r\nok",
    "a padded length": b"HTTP/1.1 200 OK\r\nContent-Length: 002\r\n\r\nok",
    "length beside chunked": b"HTTP/1.1 200 OK\r\nContent-Length: 12\r\nTransfer-Encoding: chunked" + CHUNKS,
    "chunked beside length": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 2" + CHUNKS,
    "chunked in HTTP/1.0": b"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked" + CHUNKS,
    "identity": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\nConnection: close\r\n\r\nok",
    "a space in a name": b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nX Y: 1\r\nZ : 1\r\n\r\nok",
    "a folded line": b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nX: 1\r\n 2\r\n\r\nok",
    "bare line feeds": b"HTTP/1.1 200\nContent-Length: 2\n\nok",
    "chunked 103": b"HTTP/1.1 103 Hints\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
    "chunked 204": b"HTTP/1.1 204 No Content\r\nTransfer-Encoding: chunked\r\n\r\n",
    "chunked 304": b"HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n",
    "sized 304": b"HTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\n",
    "chunked HEAD": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 2\r\n\r\n",
}


@pytest.mark.parametrize("secure", [False, True], ids=["HTTP/1 agent", "HTTP/2 agent"])
@pytest.mark.parametrize("name", ODD_ANSWERS)
def test_odd_answers_that_curl_accepts(proxy, routes, root, name, secure):
    answer = ODD_ANSWERS[name]
    output = ["--head", "-o", "/dev/null", "-o", "/dev/null"] if "HEAD" in name else []
    with Upstream(tls=root.server_context() if secure else None) as tool:
        tool.default = lambda call: (call.wfile.write(answer), b"close" in answer and call.hang_up())
        arguments = [*output, "-w", " %{http_code}\n", tool.url, tool.url]
        same(routes, lambda route: curl(route, "https" if secure else "http", *arguments))
    assert errors(proxy, tool.url, 2) == []


@pytest.mark.parametrize("status", [204, 304])
def test_no_stray_bytes_follow_an_answer_without_a_body(routes, status):
    def bodiless(call):
        call.wfile.write(b"HTTP/1.1 %d X\r\nTransfer-Encoding: chunked\r\n\r\n" % status)
        call.rfile.peek(1)  # the worst moment: once the next request is on its way
        call.wfile.write(b"0\r\n\r\n")

    with Upstream({"/none": bodiless}) as tool, routes[1].connect(tool.port) as agent:
        agent.sendall(b"GET /none HTTP/1.1\r\n\r\n")
        assert read_until(agent, b"\r\n\r\n") == b"HTTP/1.1 %d X\r\n\r\n" % status
        agent.sendall(b"POST /next HTTP/1.1\r\n\r\n")
        assert read_until(agent, b"\r\n") == b"HTTP/1.1 200 OK\r\n"


def test_an_answer_with_two_different_lengths_is_refused(proxy):
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok"
    with Upstream({"/": lambda call: call.wfile.write(answer)}) as tool, proxy.client() as client:
        assert client.get(tool.url).status_code == 502
    assert errors(proxy, tool.url, 1) == ["protocol"]


@pytest.mark.parametrize(
    "framing",
    [
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Content-Length: 5\r\nContent-Length: 0",
        "Content-Length: 5\r\nContent-Length: 5",
        "Transfer-Encoding : chunked",
        "Transfer-Encoding: chunked, identity",
    ],
)
def test_an_ambiguous_request_never_reaches_the_tool(routes, framing):
    with Upstream() as tool, routes[1].connect(tool.port) as agent:
        agent.sendall(f"POST / HTTP/1.1\r\n{framing}\r\n\r\n0\r\n\r\n".encode())
        assert read_until(agent, b"\r\n").startswith(b"HTTP/1.1 400")
    assert tool.calls == []


@contextlib.contextmanager
def reverser(greeting):
    """A server that is no HTTP server. It answers only once the agent has half-closed."""

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as sock:
                    sock.sendall(greeting)
                    sock.sendall(read_all(sock)[::-1])

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("greeting", "request_"),
    [
        (b"", b"GET key\r\n"),
        (b"", b"OPTIONS * RTSP/1.0\r\n\r\n"),
        (b"", LARGE),
        (b"220 ready\r\n", b"QUIT\r\n"),
    ],
    ids=["Redis", "RTSP", "binary", "SMTP"],
)
def test_other_protocols_are_relayed(routes, greeting, request_):
    def observe(route):
        with route.connect(port) as agent:
            read_until(agent, greeting)
            agent.sendall(request_)
            agent.shutdown(socket.SHUT_WR)
            return read_all(agent) == request_[::-1]

    with reverser(greeting) as port:
        assert same(routes, observe)


def test_a_server_that_speaks_first_inside_tls_is_relayed(routes, root):
    def serve():
        for _ in routes:
            with root.server_context().wrap_socket(server.accept()[0], server_side=True) as sock:
                sock.sendall(b"220 ready\r\n")
                sock.sendall(read_until(sock, b"\r\n").lower())

    def observe(route):
        with route.secured(route.connect(server.getsockname()[1])) as agent:
            greeting = read_until(agent, b"\r\n")
            agent.sendall(b"QUIT\r\n")
            return greeting + read_until(agent, b"\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        assert same(routes, observe) == b"220 ready\r\nquit\r\n"


@pytest.mark.parametrize(("protocol", "pause"), [("http", "before"), ("https", "before"), ("https", "after")])
def test_an_agent_that_is_slow_to_speak_in_its_tunnel_is_still_recorded(
    proxy, routes, front, protocol, pause
):
    """It pauses before or after its handshake."""
    url = getattr(front, protocol)
    agent = routes[1].connect(urlsplit(url).port)
    time.sleep(pause == "before")
    with routes[1].secured(agent) if protocol == "https" else agent as agent:
        time.sleep(pause == "after")
        agent.sendall(f"GET /at-once?{pause} HTTP/1.1\r\nHost: {urlsplit(url).netloc}\r\n\r\n".encode())
        read_until(agent, b"done")
    assert proxy.recorded(f"{url}/at-once?{pause}")[0].response == b"done"
