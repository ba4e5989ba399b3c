"""Decorated functions and OpenTelemetry spans, from a type change to a page."""

import subprocess
import sys

import pytest

from tests.support import paging
from tests.support.paging import BROKEN_CALLS, baseline, finding_of
from tests.support.programs import AGENT_PYTHON, missing
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for

RESULTS = 8


def hits(rank):
    return [{"title": "Tides", "rank": rank(n)} for n in range(RESULTS)]


def query(n):
    return {"query": f"question {n}"}


@pytest.fixture(scope="module")
def vendor():
    with Upstream({"/search": lambda call: call.reply({"results": hits(str)})}) as upstream:
        yield upstream


@pytest.fixture(scope="module")
def live(tmp_path_factory, vendor):
    data_dir = tmp_path_factory.mktemp("in_process") / "data"
    paging.replay(
        data_dir,
        *(baseline(name, lambda n: hits(int), query) for name in ("decorated", "wrapper", "traced", "twice")),
        baseline(
            None,
            lambda n: {"results": hits(int)},
            query,
            method="GET",
            url=f"{vendor.url}/search",
            status=200,
        ),
    )
    with paging.running(data_dir) as running:
        yield running


def run_agent(live, code, python=sys.executable, **variables):
    """Runs `code`, and then its `turn` for each broken call."""
    turns = (
        f"for n in range({BROKEN_CALLS}):\n"
        "    with toolpulse.context(agent='researcher', session=f'live-{n}'):\n"
        "        turn(f'question {n}')"
    )
    environment = paging.clean_environment(TOOLPULSE_DATA_DIR=str(live.data_dir), **variables)
    subprocess.run([python, "-c", f"import toolpulse\n{code}\n{turns}"], env=environment, check=True)


def test_a_decorated_functions_type_change_pages(live):
    run_agent(live, f"turn = toolpulse.tool(lambda query: {hits(str)}, name='decorated')")
    finding = finding_of(live.wait_for_page("decorated"), "type")
    assert (finding["field"], finding["severity"]) == ("[*].rank", "page")


def test_a_broken_expectation_pages_without_a_baseline(live):
    code = "import pydantic\nclass Hit(pydantic.BaseModel):\n    rank: int\n"
    run_agent(
        live, f"{code}turn = toolpulse.tool(lambda query: {hits(str)}, name='expected', expect=list[Hit])"
    )
    assert finding_of(live.wait_for_page("expected"), "contract")["field"] == "[*].rank"


SWALLOWING_WRAPPER = """
import os, requests

@toolpulse.tool(name="wrapper")
def turn(query):
    results = requests.get(os.environ["VENDOR"], {"query": query}).json()["results"]
    try:
        return [result for result in results if result["rank"] < 10]
    except TypeError:
        return []
"""


def test_a_wrapper_that_swallows_the_vendors_change_is_one_incident(live, vendor):
    run_agent(live, SWALLOWING_WRAPPER, VENDOR=f"{vendor.url}/search", http_proxy=live.proxy_url)
    told = f"the vendor sent {RESULTS} results, the agent got 0"
    wait_for(lambda: told in str(live.pagerduty.events).lower(), what="the comparison")
    [incident] = [i for i in live.incidents() if "wrapper" in str(i) or "/search" in i["tool"]]
    assert incident["paged_at"] and finding_of(incident, "type")["field"] == "results[*].rank"
    assert not [name for seen in vendor.calls for name in seen.headers if "toolpulse" in name]


TRACED = f"""
import json, os
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer, name = provider.get_tracer("agent"), os.environ["TOOL"]
search = toolpulse.tool(lambda query: {hits(str)}, name=name)

def turn(query):
    with tracer.start_as_current_span("chat", attributes={{"gen_ai.input.messages": "a private prompt"}}):
        with tracer.start_as_current_span(f"execute_tool {{name}}") as span:
            span.set_attributes({{
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": name,
                "gen_ai.conversation.id": query,
                "gen_ai.tool.call.arguments": json.dumps({{"query": query}}),
                "gen_ai.tool.call.result": json.dumps(search(query)),
            }})
"""


def run_traced(live, tool, **variables):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    endpoint = f"{live.web_url}/v1/traces"
    otel = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    run_agent(live, TRACED, AGENT_PYTHON, TOOL=tool, **otel, **variables)


def test_spans_page_and_count_once_beside_the_decorator(live):
    run_traced(live, "twice")
    run_traced(live, "traced", TOOLPULSE_RECORD="0")
    assert finding_of(live.wait_for_page("traced"), "type")["field"] == "[*].rank"

    counts = (
        "SELECT tool, source, count(*) AS calls FROM calls WHERE trace_id IS NOT NULL GROUP BY ALL ORDER BY 1"
    )
    expected = [
        {"tool": "traced", "source": "otlp", "calls": BROKEN_CALLS},
        {"tool": "twice", "source": "sdk", "calls": BROKEN_CALLS},
    ]
    stored = wait_for(lambda: (rows := live.sql(counts)) and rows[0] == expected[0] and rows, what="a commit")
    assert stored == expected
