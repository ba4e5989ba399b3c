"""Real clients that the variables alone don't serve, started as docs/clients.md says."""

import json
import re
import socket
import ssl
import subprocess
import sys

import pytest

from tests.support.demo import rows
from tests.support.programs import AGENT_PYTHON, ROOT, missing, require
from tests.support.service import TOOLPULSE, Run, clean_environment, toolpulse
from tests.support.upstream import PrivateCa, Upstream
from tests.support.waiting import wait_for
from toolpulse.capture.proxy_setup.refusals import recent_refusals

GUIDE = (ROOT / "docs/clients.md").read_text()
EXPORTER = """
import sys, requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
web, tool = sys.argv[1:]
for base in (web, web.replace("127.0.0.1", "localhost")):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{base}/v1/traces")))
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "traced"}
    provider.get_tracer("agent").start_span("execute_tool traced", attributes=attributes).end()
print(requests.get(f"{web}/api/v1/tools").status_code, requests.get(tool).status_code)
"""
STRIPE = """
import sys, stripe
stripe.api_key, stripe.api_base, stripe.max_network_retries = "sk_test_1", sys.argv[1], 0
print(stripe.Balance.retrieve()["ok"])
"""
JAVA = """
import java.net.URI;
import java.net.http.*;
class Agent {
    public static void main(String[] urls) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(urls[0])).build();
        var answer = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        System.out.println(answer.body());
    }
}
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return PrivateCa(tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="module")
def tool(root):
    with Upstream(tls=root.server_context()) as tool:
        yield tool


@pytest.fixture(scope="module")
def run(tmp_path_factory, root):
    config = f'data_dir = "data"\nenvironment = "staging"\n[proxy]\nupstream_roots = ["{root.file}"]'
    with Run(tmp_path_factory.mktemp("clients"), config=config) as run:
        yield run


@pytest.fixture
def agent_python():
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    return AGENT_PYTHON


def under_exec(run, *command, **variables):
    return toolpulse("exec", "--", *command, cwd=run.config.parent, env=variables)


def stored(run, condition, count=1):
    query = f"SELECT environment FROM calls WHERE {condition}"
    return wait_for(lambda: len(found := rows(run.data_dir, query)) >= count and found, 90)


def test_exec_passes_the_files_settings_on_to_decorated_calls(run, tmp_path):
    script = "import os, toolpulse; os.chdir('/'); toolpulse.tool(name='decorated')(lambda: 1)()"
    assert under_exec(run, sys.executable, "-c", script, HOME=str(tmp_path)).returncode == 0
    assert stored(run, "tool = 'decorated'") == [("staging",)]
    assert not (tmp_path / ".toolpulse").exists()


def test_the_otlp_exporter_reaches_us_and_loopback_tools_are_still_seen(run, agent_python):
    with Upstream() as local:
        done = under_exec(run, agent_python, "-c", EXPORTER, run.web_url, f"{local.url}/nearby")
    assert (done.stdout, done.stderr) == ("403 200\n", "")
    stored(run, "tool = 'traced'", count=2)
    stored(run, "tool LIKE '%/nearby'")
    assert rows(run.data_dir, "SELECT tool FROM calls WHERE tool LIKE '%v1/traces'") == []


def test_the_doctor_names_a_client_with_its_own_roots_and_the_documented_fix_works(run, tool, agent_python):
    def complaints(outcome):
        wait_for(lambda: [refusal.outcome for refusal in recent_refusals(run.data_dir)] == [outcome])
        diagnoses = json.loads(toolpulse("doctor", "--json", "--data-dir", run.data_dir).stdout)
        return [v["status"] for v in diagnoses if "refused the proxy's CA for localhost" in v["summary"]]

    assert "CERTIFICATE_VERIFY_FAILED" in under_exec(run, agent_python, "-c", STRIPE, tool.url).stderr
    assert complaints("refused") == ["problem"]
    (fix,) = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    assert under_exec(run, agent_python, "-c", fix + STRIPE, tool.url).stdout == "True\n"
    assert complaints("accepted_since") == ["warning"]
    stored(run, "tool LIKE '%/v1/balance'")


def test_the_documented_steps_send_java_through_the_proxy(run, tool, tmp_path):
    require("javac")
    require("java")
    (tmp_path / "Agent.java").write_text(JAVA)
    steps = re.search(r"## Java.*?```sh\n(.*?)```", GUIDE, re.DOTALL)[1]
    script = f'toolpulse() {{ {" ".join(TOOLPULSE)} "$@"; }}\n{steps}java Agent.java {tool.url}/java'
    environment = clean_environment(TOOLPULSE_CONFIG=str(run.config))
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout == '{"ok": true}\n', done.stderr
    stored(run, "tool LIKE '%/java'")


def test_a_client_that_only_hangs_up_is_suspected_until_a_handshake_succeeds(run, tool):
    def outcomes():
        return [refusal.outcome for refusal in recent_refusals(run.data_dir) if refusal.host == "127.0.0.1"]

    hello = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(
            ssl.MemoryBIO(), hello, server_hostname="127.0.0.1"
        ).do_handshake()
    with socket.create_connection(("127.0.0.1", run.proxy_port)) as client:
        for message in (f"CONNECT 127.0.0.1:{tool.port} HTTP/1.1\r\n\r\n".encode(), hello.read()):
            client.sendall(message)
            assert client.recv(65536)
    wait_for(lambda: outcomes() == ["hung_up"])
    with run.client() as trusting:
        trusting.get(f"https://127.0.0.1:{tool.port}")
    wait_for(lambda: outcomes() == [])
