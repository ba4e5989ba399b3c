"""The proxy's modes, access rules, certificates, bypass and shutdown."""

import json
import signal
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import trustme
from mitmproxy import version

from tests.support.differential import Route, read_all
from tests.support.programs import ROOT, require
from tests.support.servers import nginx
from tests.support.service import ProxyOnly, clean_environment, toolpulse
from tests.support.upstream import PrivateCa, Upstream, closed_port
from tests.support.waiting import wait_for
from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.config.spool import SpoolSettings
from toolpulse.spool.reader import SpoolReader


@pytest.fixture
def root(tmp_path):
    return PrivateCa(tmp_path)


@pytest.fixture
def secure_tool(root):
    with Upstream(tls=root.server_context()) as tool:
        yield tool


def proxy_with(folder, **settings):
    lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in settings.items()]
    return ProxyOnly(folder, config="\n".join(["[proxy]", *lines]))


def trusting(*files):
    return ssl.create_default_context(cadata="".join(Path(file).read_text() for file in files))


def issuer(response):
    certificate = response.extensions["network_stream"].get_extra_info("ssl_object").getpeercert()
    return dict(part[0] for part in certificate["issuer"])["organizationName"]


def urls_after_stop(proxy):
    assert proxy.stop() == 0
    return [record.meta["url"] for record in proxy.records() if record.kind == "http"]


def test_reverse_mode_stands_in_for_one_tool(tmp_path, root, secure_tool):
    settings = {"mode": f"reverse:{secure_tool.url}/", "upstream_roots": [root.file], "credentials": "me:pw"}
    with (
        proxy_with(tmp_path, **settings) as proxy,
        proxy.client(proxy=None, base_url=proxy.proxy_url) as client,
    ):
        assert client.get("/search").status_code == 407
        headers = {"Authorization": "Bearer tool", "Proxy-Authorization": "Basic bWU6cHc="}
        assert client.get("/search?q=1", headers=headers).json() == {"ok": True}
        assert client.get("/.toolpulse/live").text == "ok\n"
        assert urls_after_stop(proxy) == [f"{secure_tool.url}/search?q=1"]
    (call,) = secure_tool.calls
    assert (call.headers["host"], call.headers["authorization"]) == (
        f"localhost:{secure_tool.port}",
        "Bearer tool",
    )
    assert "proxy-authorization" not in call.headers


def test_credentials_and_the_allow_list_guard_every_way_in(tmp_path, root, secure_tool):
    with Upstream() as allowed, Upstream() as other:
        hosts = [f"127.0.0.1:{allowed.port}", "localhost"]
        with proxy_with(
            tmp_path, credentials="me:p@ss", allowed_hosts=hosts, upstream_roots=[root.file]
        ) as proxy:
            assert httpx.get(f"{proxy.proxy_url}/.toolpulse/live", trust_env=False).status_code == 200
            for auth in (None, ("me", "wrong")):
                with proxy.client(proxy=httpx.Proxy(proxy.proxy_url, auth=auth)) as client:
                    assert client.post(allowed.url, content=b"ask").status_code == 407
                    with pytest.raises(httpx.ProxyError, match="407"):
                        client.get(secure_tool.url)
                    with pytest.raises(httpx.TransportError):
                        client.post(allowed.url, content=iter([b"endless"]))
            with proxy.client(proxy=httpx.Proxy(proxy.proxy_url, auth=("me", "p@ss"))) as client:
                assert client.get(allowed.url).status_code == client.get(secure_tool.url).status_code == 200
                assert client.get(other.url, headers={"Host": "localhost"}).status_code == 403
                with pytest.raises(httpx.ProxyError, match="403"):
                    client.get(f"https://127.0.0.1:{other.port}")
            assert urls_after_stop(proxy) == [f"{allowed.url}/", f"{secure_tool.url}/"]
    assert (len(allowed.calls), other.calls) == (1, [])
    assert "proxy-authorization" not in allowed.calls[0].headers


def test_pass_through_hosts_stay_closed_and_model_hosts_are_marked(tmp_path, root, secure_tool):
    settings = {"pass_through_hosts": ["localhost"], "model_hosts": ["127.0.0.1"], "max_body_bytes": 100}
    with proxy_with(tmp_path, **settings) as proxy, Upstream() as model:
        with proxy.client(verify=trusting(root.file)) as client:
            assert client.get(secure_tool.url).json() == {"ok": True}
            assert client.get(f"http://localhost:{model.port}/plain").status_code == 200
            client.post(f"{model.url}/v1/messages", content=b"x" * 1000)
        assert urls_after_stop(proxy) == [f"{model.url}/v1/messages"]
    (record,) = proxy.records()
    assert (record.meta["model_api"], len(record.request)) == (True, 1000)


def test_the_bypass_stops_and_resumes_inspection(tmp_path, root, secure_tool):
    with proxy_with(tmp_path, upstream_roots=[root.file]) as proxy:
        both = trusting(root.file, proxy.ca_file)

        def opened():
            with proxy.client(verify=both) as client:
                return issuer(client.get(f"{secure_tool.url}/new")) == "ToolPulse"

        with proxy.client(verify=both, limits=httpx.Limits(keepalive_expiry=None)) as kept:
            kept.get(f"{secure_tool.url}/before")
            assert "is on" in toolpulse("bypass", "on", "--data-dir", proxy.data_dir).stdout
            wait_for(lambda: not opened())
            assert issuer(kept.get(f"{secure_tool.url}/during")) == "ToolPulse"
            assert (
                toolpulse("bypass", "off", "--json", "--data-dir", proxy.data_dir).stdout
                == '{"bypass": false}\n'
            )
            wait_for(opened)
            kept.get(f"{secure_tool.url}/after")
        paths = {url.rpartition("/")[2] for url in urls_after_stop(proxy)}
    assert paths == {"before", "new", "after"}


def test_cleartext_tunnels_stay_closed_for_pass_through_hosts_and_in_the_bypass(tmp_path):
    odd = b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok"  # which we would refuse
    routes = {"/": lambda call: call.wfile.write(odd)}

    def arrives_untouched(tool):
        with route.connect(tool.port) as agent:
            agent.sendall(b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n")
            return read_all(agent) == odd

    with (
        Upstream(routes) as passed,
        Upstream(routes) as other,
        proxy_with(tmp_path, pass_through_hosts=[f"*:{passed.port}"]) as proxy,
    ):
        route = Route({}, proxy.proxy_port)
        assert (arrives_untouched(passed), arrives_untouched(other)) == (True, False)
        (proxy.data_dir / "bypass").touch()
        wait_for(lambda: arrives_untouched(other))


@pytest.mark.parametrize(
    ("protocol", "settings", "printed"),
    [("h2c", {}, "paid"), ("h2", {}, "paid"), ("h2c", {"credentials": "me:pw"}, "")],
)
def test_reverse_mode_carries_cleartext_http2_unless_it_hides_credentials(
    tmp_path, root, protocol, settings, printed
):
    with nginx(tmp_path, root, "return 200 paid;") as tool:
        mode = f"reverse:{getattr(tool, protocol)}"
        with proxy_with(tmp_path, mode=mode, upstream_roots=[root.file], **settings) as proxy:
            curl = [require("curl"), "-sf", "--max-time", "30", "--http2-prior-knowledge", proxy.proxy_url]
            assert subprocess.run(curl, env={}, capture_output=True, text=True).stdout == printed
    assert bool((tmp_path / "calls.log").read_text()) == bool(printed)


@pytest.mark.parametrize("key_type", [trustme.KeyType.RSA, trustme.KeyType.ECDSA])
def test_the_companys_ca_and_client_certificates(tmp_path, root, key_type):
    issuing = root.ca.create_child_ca(key_type=key_type)
    issuing.cert_pem.write_to_path(tmp_path / "tls.crt")
    issuing.private_key_pem.write_to_path(tmp_path / "tls.key")
    (tmp_path / "clients").mkdir()
    root.ca.issue_cert("agent.test").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "clients/localhost.pem"
    )
    demanding = root.server_context()
    root.ca.configure_trust(demanding)
    demanding.verify_mode = ssl.CERT_REQUIRED
    settings = {"ca_certificate": "tls.crt", "ca_key": "tls.key", "client_certificates": "clients"}
    with (
        Upstream(tls=demanding) as tool,
        proxy_with(tmp_path, upstream_roots=[root.file], **settings) as proxy,
    ):
        with proxy.client(verify=trusting(root.file)) as client:
            assert client.get(tool.url).status_code == 200
        assert urls_after_stop(proxy) == [f"{tool.url}/"]
    assert not any(
        b"PRIVATE KEY" in file.read_bytes() for file in proxy.data_dir.rglob("*") if file.is_file()
    )


def test_an_upstream_proxy_carries_all_but_the_direct_hosts(tmp_path, root, secure_tool):
    roots = [root.file]
    with (
        Upstream() as plain,
        Upstream() as direct,
        Upstream(tls=root.server_context()) as secure_direct,
        Upstream(tls=root.server_context()) as passed,
        proxy_with(tmp_path / "outer", credentials="corp:p@ss", upstream_roots=roots) as outer,
    ):
        settings = {
            "upstream_proxy": outer.proxy_url.replace("://", "://corp:p%40ss@"),
            "upstream_roots": [root.file, outer.ca_file],
            "direct_hosts": [f"*:{direct.port}", f"*:{secure_direct.port}"],
            "pass_through_hosts": [f"*:{passed.port}"],
        }
        tools = [plain, direct, plain, secure_tool, secure_direct, passed]
        with proxy_with(tmp_path / "inner", **settings) as inner:
            with inner.client(verify=trusting(inner.ca_file, outer.ca_file)) as client:
                assert [client.get(f"{tool.url}/a").status_code for tool in tools] == [200] * len(tools)
            assert urls_after_stop(inner) == [f"{tool.url}/a" for tool in tools[:-1]]
        settings |= {"mode": f"reverse:{secure_tool.url}"}
        with proxy_with(tmp_path / "reverse", **settings) as reverse, reverse.client(proxy=None) as client:
            assert [client.get(f"{reverse.proxy_url}/a").status_code for _ in range(2)] == [200, 200]
        carried = (plain, plain, secure_tool, passed, secure_tool, secure_tool)
        assert urls_after_stop(outer) == [f"{tool.url}/a" for tool in carried]
    for call in (call for tool in tools for call in tool.calls):
        assert (call.path, call.headers.get("proxy-authorization")) == ("/a", None)


def refuses(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) != 0


def test_sigterm_lets_requests_and_tunnels_finish(tmp_path, root, secure_tool):
    go_on = threading.Event()
    secure_tool.routes["/slow"] = lambda call: call.reply({"done": go_on.wait(30)})
    settings = {"upstream_roots": [root.file], "pass_through_hosts": ["127.0.0.1"], "drain_seconds": 120}
    with proxy_with(tmp_path, **settings) as proxy, proxy.client() as idle, ThreadPoolExecutor() as pool:

        def call(host):
            with proxy.client(verify=trusting(root.file, proxy.ca_file)) as client:
                return client.get(f"https://{host}:{secure_tool.port}/slow")

        idle.get(f"{secure_tool.url}/idle")
        opened, tunnelled = pool.submit(call, "localhost"), pool.submit(call, "127.0.0.1")
        wait_for(lambda: len(secure_tool.calls) == 3)
        proxy.process.send_signal(signal.SIGTERM)
        wait_for(lambda: refuses(proxy.proxy_port))
        with pytest.raises(subprocess.TimeoutExpired):
            proxy.process.wait(1.5)
        go_on.set()
        assert opened.result().json() == tunnelled.result().json() == {"done": True}
        assert opened.result().headers["connection"] == "close"
        assert proxy.process.wait(30) == 0  # the idle connection is not waited for
    assert proxy.recorded(f"{secure_tool.url}/slow")[0].meta["status"] == 200


def test_a_call_cut_off_by_the_drain_limit_is_not_blamed_on_the_tool(tmp_path):
    never = threading.Event()
    with (
        Upstream({"/": lambda call: never.wait(30)}) as tool,
        proxy_with(tmp_path, drain_seconds=0.2) as proxy,
    ):
        with proxy.client() as client, ThreadPoolExecutor() as pool:
            pending = pool.submit(client.get, tool.url)
            wait_for(lambda: tool.calls)
            proxy.process.terminate()
            assert isinstance(pending.exception(), httpx.TransportError)
        assert proxy.process.wait(30) == 0
    never.set()
    reader = SpoolReader(proxy.data_dir / "spool", {}, SpoolSettings())
    assert (reader.read(2**30), reader.take_losses()) == ([], {"cut_off": 1})


def test_the_addon_captures_in_stock_mitmdump(tmp_path, root, secure_tool):
    data = tmp_path / "data"
    options = {"confdir": tmp_path, "toolpulse_data_dir": data, "ssl_verify_upstream_trusted_ca": root.file}
    if not version.VERSION.startswith("11."):
        options["store_streamed_bodies"] = "true"  # mitmproxy then has each body too
    command = [Path(sys.executable).with_name("mitmdump"), "--listen-host", "127.0.0.1", "-p", "0"]
    command += ["-s", ROOT / "addons/toolpulse_capture.py", *(f"--set={k}={v}" for k, v in options.items())]
    script = """import httpx, sys
print([httpx.post(sys.argv[1], content=iter([b"ask"])).status_code, httpx.get(sys.argv[2]).status_code])"""
    with (
        subprocess.Popen(command, env=clean_environment(), stdout=subprocess.PIPE, text=True) as mitmdump,
        closed_port() as port,
    ):
        try:
            wait_for(lambda: running_proxy(data), 60)
            urls = [secure_tool.url, f"https://127.0.0.1:{port}"]
            result = toolpulse("exec", "--data-dir", data, "--", sys.executable, "-c", script, *urls)
            assert httpx.get(running_proxy(data).url + "/.toolpulse/live", trust_env=False).text == "ok\n"
        finally:
            mitmdump.terminate()
        log = mitmdump.stdout.read()
    assert "server connect" in log
    assert "Streaming response" not in log
    assert result.stdout == "[200, 502]\n", result.stderr
    good, refused = SpoolReader(data / "spool", {}, SpoolSettings()).read(2**30)
    assert good.request == b"ask"
    assert (good.response, refused.meta["error"]) == (b'{"ok": true}', "connection_refused")
