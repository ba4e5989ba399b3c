"""Failures under HTTP 200, and redirects, made by the real libraries and seen through the real proxy."""

import json
import math
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from tests.support.exchanges import new_decoder
from tests.support.model_server import model_server
from tests.support.programs import AGENT_PYTHON, ROOT, missing
from tests.support.service import ProxyOnly, clean_environment
from tests.support.upstream import PrivateCa, Upstream


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return PrivateCa(tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="module")
def model():
    with model_server() as host:
        yield host


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, root, model):
    config = f'[proxy]\nupstream_roots = ["{root.file}"]\nmodel_hosts = {json.dumps([model])}'
    with ProxyOnly(tmp_path_factory.mktemp("proxy"), config=config) as proxy:
        yield proxy


def calls(proxy, url, exchanges):
    decoder = new_decoder()
    return decoder.decode(proxy.recorded(url, exchanges)) + decoder.expire(math.inf)


def test_the_frameworks_messages_for_a_failed_tool_are_errors(proxy, model):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    agent = [AGENT_PYTHON, ROOT / "tests/support/agents/failing_tools.py", f"http://{model}"]
    subprocess.run(agent, env=clean_environment(HTTP_PROXY=proxy.proxy_url), check=True)
    assert {call.tool: call.error for call in calls(proxy, f"http://{model}", 10)} == {
        "agents_timeout": "Tool 'agents_timeout' timed out after 0.05 seconds.",
        "agents_raises": "An error occurred while running the tool.",
        "pydantic_retry": "There is no such port.",
        "pydantic_invalid": "int_parsing",
        "pydantic_healthy": None,
    }


def test_a_grpc_status_is_an_error_whether_or_not_messages_came_first(proxy, root):
    def tides(request, context):
        if request != b"at once":
            yield b"high"
        if request != b"never":
            context.abort(grpc.StatusCode.NOT_FOUND, "no such port: Århus")

    leaf, server = root.ca.issue_cert("localhost"), grpc.server(ThreadPoolExecutor(1))
    pair = (leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes())
    methods = {"List": grpc.unary_stream_rpc_method_handler(tides)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Tides", methods)])
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    server.start()
    trust = grpc.ssl_channel_credentials(Path(proxy.ca_file).read_bytes())
    try:
        with grpc.secure_channel(
            f"localhost:{port}", trust, [("grpc.http_proxy", proxy.proxy_url)]
        ) as channel:
            ask = channel.unary_stream("/Tides/List")
            assert list(ask(b"never", timeout=60)) == [b"high"]
            for when in (b"at once", b"later"):
                with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
                    list(ask(when, timeout=60))
    finally:
        server.stop(None)
    errors = [call.error for call in calls(proxy, f"https://localhost:{port}", 3)]
    assert errors == [None, *["gRPC NOT_FOUND: no such port: Århus"] * 2]


def test_a_redirect_is_one_call_whether_or_not_the_client_follows_it(proxy):
    headers = {"Location": "new?q=a%20b&api_key=hunter2", "Sunset": "Wed, 01 Apr 2026 00:00:00 GMT"}
    with Upstream({"/old": lambda call: call.reply(b"", 301, headers)}) as tool, proxy.client() as client:
        for follows in (True, False):
            client.get(f"{tool.url}/old", follow_redirects=follows)
    followed, ignored = calls(proxy, tool.url, 3)
    assert followed.tool == ignored.tool == f"GET 127.0.0.1:{tool.port}/old"
    assert (followed.status, followed.response, ignored.status) == (200, {"ok": True}, 301)
    assert followed.deprecation.sunset == 1775001600
    assert "hunter2" not in str(proxy.records())
