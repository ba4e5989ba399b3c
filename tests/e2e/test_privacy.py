"""Planted secrets go through the real proxy and monitor, and then turn up nowhere."""

import base64
import json

import httpx

from tests.support.demo import learn_search, rows
from tests.support.searching import contents, leaks
from tests.support.service import ProxyOnly, Run
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for
from toolpulse.demo import search
from toolpulse.demo.pagerduty import ROUTING_KEY, PagerDutyStandIn

CALLS = 40
# Plain words, so that only where they stand gives them away.
IN_TRANSIT = {
    "bearer": "amberfalcon",
    "basic": "bravewalrus",
    "api key": "cobaltheron",
    "cookie": "duskymarten",
    "set-cookie": "eagerbadger",
    "parameter": "fadedcondor",
}
IN_BODIES = {
    "request field": "giddyotter",
    "response field": "hazylemur",
    "nested field": "icygannet",
    "link": "jollymagpie",
    "error": "keenosprey",
    "known form": "sk-live-" + "4fT9xQ2mZ7" * 3,
}
BASIC = base64.b64encode(f"agent:{IN_TRANSIT['basic']}".encode()).decode()


def leaky_search(call):
    """The ranks are strings, so there is a page, with examples and findings to leak into."""
    if call.path.startswith("/login"):
        return call.reply({"error": f"bad password={IN_BODIES['error']}"}, status=401)
    answer = search.search(call.path.rpartition("=")[2], broken=True) | {
        "access_token": IN_BODIES["response field"],
        "account": {"credentials": {"value": IN_BODIES["nested field"]}},
        "next": f"https://search.example/more?api_key={IN_BODIES['link']}",
        "note": f"billed to {IN_BODIES['known form']}",
    }
    return call.reply(answer, headers={"Set-Cookie": f"id={IN_TRANSIT['set-cookie']}"})


def send_secrets(run, tool):
    with run.client() as agent:
        for number in range(CALLS):
            headers = {
                "Authorization": f"Bearer {IN_TRANSIT['bearer']}" if number % 2 else f"Basic {BASIC}",
                "X-Api-Key": IN_TRANSIT["api key"],
                "Cookie": f"id={IN_TRANSIT['cookie']}",
                "X-ToolPulse-Session": f"live-{number}",
            }
            params = {"api_key": IN_TRANSIT["parameter"], "q": f"peat{number}"}
            answer = agent.get(f"{tool.url}{search.PATH}", params=params, headers=headers).json()
            assert answer["access_token"] == IN_BODIES["response field"]
        body = {"user": "researcher", "password": IN_BODIES["request field"]}
        agent.post(f"{tool.url}/login", json=body).read()
    assert tool.calls[0].headers["x-api-key"] == IN_TRANSIT["api key"]


def stored_live_calls(run):
    return rows(run.data_dir, "SELECT count(*) FROM calls WHERE source != 'log'")[0][0]


def test_secrets_reach_no_store_log_metric_or_alert(tmp_path):
    naming = f'[[decode.tools]]\nname = "{search.TOOL}"\npath = "{search.PATH}"'
    with (
        Upstream({search.PATH: leaky_search, "/login": leaky_search}) as tool,
        PagerDutyStandIn() as pagerduty,
    ):
        learn_search(tmp_path, f"{tool.url}{search.PATH}")
        with Run(tmp_path, config=naming, env=pagerduty.variables) as run:
            send_secrets(run, tool)
            pagerduty.wait_for(1, 60)
            wait_for(lambda: stored_live_calls(run) == CALLS + 1, 60)
            metrics = httpx.get(f"{run.web_url}/metrics", trust_env=False, timeout=30).text
    places = contents(run.data_dir) | {"log": run.output, "metrics": metrics}
    assert leaks([ROUTING_KEY], places) == []
    places["alerts"] = json.dumps(pagerduty.events)
    assert leaks([*IN_TRANSIT.values(), BASIC, *IN_BODIES.values()], places) == []
    assert leaks(["billed to [redacted]"], places), "the search should see into the stored examples"


def test_secrets_in_headers_and_urls_never_reach_the_spool(tmp_path):
    with Upstream({search.PATH: leaky_search, "/login": leaky_search}) as tool, ProxyOnly(tmp_path) as proxy:
        send_secrets(proxy, tool)
    spool = contents(proxy.data_dir / "spool")
    assert leaks([*IN_TRANSIT.values(), BASIC], spool) == []
    assert leaks([IN_BODIES["response field"]], spool), "raw bodies do wait there"


def test_a_shape_only_tool_keeps_its_fields_and_none_of_its_values(tmp_path):
    def record(call):
        name = call.path.removeprefix("/").partition("?")[0]
        call.reply({"patient": f"{name}-name", "visits": [{"diagnosis": f"{name}-diagnosis", "ward": 4}]})

    with (
        Upstream() as tool,
        Run(tmp_path, config="[tools.closed]\nshape_only = true") as run,
        run.client() as agent,
    ):
        tool.default = record
        for name in ("closed", "open") * CALLS:
            url, body = f"{tool.url}/{name}?born={name}-birthday", {"reason": f"{name}-reason"}
            agent.post(url, json=body, headers={"X-ToolPulse-Tool": name}).raise_for_status()
        wait_for(lambda: stored_live_calls(run) == 2 * CALLS, 60)
    places = contents(run.data_dir) | {"log": run.output}
    for value in ("name", "diagnosis", "birthday", "reason"):
        assert leaks([f"closed-{value}"], places) == []
        assert leaks([f"open-{value}"], places), "an ordinary tool's values show that the search works"
    fields = rows(run.data_dir, "SELECT DISTINCT field FROM fields WHERE tool = 'closed'")
    assert {("patient",), ("visits[*].diagnosis",), ("reason",)} <= set(fields)
