"""Each source is given the same secrets, in every place that it has, and pages without keeping any."""

import json
import subprocess
import sys
import time

import httpx
import pytest
from mitmproxy import http, io
from mitmproxy.addons.savehar import SaveHar
from mitmproxy.test import tflow

from tests.support import mcp_messages as mcp
from tests.support.paging import BROKEN_CALLS, baseline, clean_environment, command, replay
from tests.support.planting import Planted
from tests.support.searching import contents, leaks
from tests.support.service import TOOLPULSE, Run, toolpulse
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for
from toolpulse.demo.pagerduty import PagerDutyStandIn

# Plain words, so that only where they stand gives them away.
IN_TRANSIT = {"header": "amberfalcon", "parameter": "bravewalrus", "flag": "cobaltheron", "id": "duskymarten"}
IN_BODIES = {
    "argument": "eagerbadger",
    "nested argument": "fadedcondor",
    "field": "giddyotter",
    "pair": "hazylemur",
    "header list": "icygannet",
    "JSON in text": "jollymagpie",
    "error": "keenosprey",
    "description": "lankyplover",
    "inline": "mellowtapir",
    "command line": "nimblequail",
    "known form": "sk-live-" + "4fT9xQ2mZ7" * 3,
}
HEADERS = {"Authorization": f"Bearer {IN_TRANSIT['header']}", "Mcp-Param-Key": IN_TRANSIT["header"]}
QUERY = f"?api_key={IN_TRANSIT['parameter']}"
PLANTED = Planted("sources")
ARGUMENTS = PLANTED.structures("request")
SENT = list(PLANTED)
ANSWER = {
    "rank": "1",
    "note": f"billed to {IN_BODIES['known form']}",
    "access_token": IN_BODIES["field"],
    "settings": [{"name": "DB_PASSWORD", "value": IN_BODIES["pair"]}],
    "headers": [["X-Api-Key", IN_BODIES["header list"]]],
    "argv": ["deploy", "--password", IN_BODIES["command line"]],
    "raw": json.dumps({"secret": IN_BODIES["JSON in text"]}),
    "usage": {IN_BODIES["known form"]: 3},
    "planted": PLANTED.structures("response"),
    "echoes": PLANTED.echoes(SENT)["plain"],
}
ERROR = f"password={IN_BODIES['error']} or {IN_BODIES['argument']} or {IN_BODIES['nested argument']} is wrong"
TOOLS = ("graphql", "rpc", "http/search", "stdio/search", "model", "decorated", "traced")
RECORDED = ("log", "har", "mitm")


def turns():
    """Each call's number, arguments, and whether it fails."""
    secrets = {"password": IN_BODIES["argument"], "login": {"api_key": IN_BODIES["nested argument"]}}
    return [(n, {"q": f"port {n}", "planted": ARGUMENTS} | secrets, n == 0) for n in range(BROKEN_CALLS + 1)]


def mcp_dialogue():
    for n, description in enumerate(("Finds.", f"Finds, with api_key={IN_BODIES['description']}")):
        listed = {"tools": [{"name": "search", "description": description, "inputSchema": {}}]}
        yield mcp.request("tools/list", f"list {n}"), mcp.reply(listed, f"list {n}")
    for n, arguments, fails in turns():
        result = {"content": [mcp.text(ERROR if fails else ANSWER)], "isError": fails}
        yield mcp.call(n, **arguments), mcp.reply(result, n)


def quoting(reply, *secrets):
    """The answer or the error also quotes secrets that travelled outside the body."""
    text, quoted = json.dumps(reply), " ".join(IN_TRANSIT[name] for name in secrets)
    return json.loads(
        text.replace("billed to", f"{quoted} billed to").replace("is wrong", f"{quoted} is wrong")
    )


def exchanges():
    """The tool, path, request and answer of everything that goes through the proxy."""
    document = f'query Find {{ find(token: "{IN_BODIES["inline"]}") {{ rank }} }}'
    for n, arguments, fails in turns():
        answer = {"errors": [{"message": ERROR}]} if fails else {"data": ANSWER}
        yield "graphql", "/graphql", {"query": document, "variables": arguments}, answer
        answer = {"id": n} | ({"error": {"code": 1, "message": ERROR}} if fails else {"result": ANSWER})
        yield "rpc", "/rpc", mcp.request("find", n, **arguments), answer
        use = {"type": "tool_use", "id": f"toolu_{n:020}", "name": "model", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": use["id"], "is_error": fails}
        result["content"] = ERROR if fails else json.dumps(ANSWER)
        messages = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        yield "model", "/v1/messages", {"messages": messages}, {}
    for request, answer in mcp_dialogue():
        yield "http", "/mcp", request, answer


def through_the_proxy(run, vendor, model):
    with (
        run.client(headers=HEADERS | {"Mcp-Session-Id": IN_TRANSIT["id"]}) as in_session,
        run.client(headers=HEADERS) as agent,
    ):
        for tool, path, request, answer in exchanges():
            server = model if tool == "model" else vendor
            answer = quoting(answer, "header", "parameter")
            server.default = lambda call, answer=answer: call.reply(answer)
            client = in_session if tool == "http" else agent
            client.post(f"{server.url}{path}{QUERY}", json=request, headers={"X-ToolPulse-Tool": tool})


def over_stdio(run):
    requests, replies = zip(*mcp_dialogue(), strict=True)
    replies = quoting(replies, "flag")
    server = run.data_dir.parent / "server.py"
    server.write_text(
        f"import sys\nfor _, reply in zip(sys.stdin, {[*map(json.dumps, replies)]}): print(reply)"
    )
    wrapper = [*TOOLPULSE, "mcp", "--data-dir", run.data_dir, "--name", "stdio", "--"]
    subprocess.run(
        [*wrapper, sys.executable, server, "--token", IN_TRANSIT["flag"]],
        input="".join(f"{json.dumps(request)}\n" for request in requests).encode(),
        env=clean_environment(),
        stdout=subprocess.PIPE,
        check=True,
    )


DECORATED = f"""
import contextlib, toolpulse

@toolpulse.tool(ignore=["fails"], expect={{"properties": {{"access_token": {{"type": "integer"}}}}}})
def decorated(fails, **arguments):
    if fails:
        raise PermissionError({ERROR!r})
    return {ANSWER}

for _, arguments, fails in {turns()}:
    with contextlib.suppress(PermissionError):
        decorated(fails, **arguments)
"""


def as_spans(run):
    def span(n, arguments, fails):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "traced",
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": quoting(ERROR if fails else json.dumps(ANSWER), "parameter"),
            "mcp.session.id": IN_TRANSIT["id"],
            "url.full": f"https://tides.example/{QUERY}",
        }
        return {
            "traceId": f"{n + 1:032x}",
            "spanId": f"{n + 1:016x}",
            "startTimeUnixNano": time.time_ns(),
            "attributes": [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()],
            "status": {"code": 2, "message": ERROR} if fails else {},
        }

    batch = {"resourceSpans": [{"scopeSpans": [{"spans": [span(*turn) for turn in turns()]}]}]}
    httpx.post(f"{run.web_url}/v1/traces", json=batch, trust_env=False, timeout=30).raise_for_status()


def flows(tool):
    for _, arguments, fails in turns():
        headers = HEADERS | {"X-ToolPulse-Tool": tool}
        request = http.Request.make("POST", f"https://{tool}.example/{QUERY}", json.dumps(arguments), headers)
        response = http.Response.make(
            401 if fails else 200, json.dumps({"error": ERROR} if fails else ANSWER)
        )
        yield tflow.tflow(req=request, resp=response)


def write_recordings(folder):
    url = f"https://agent:{IN_TRANSIT['header']}@log.example/{QUERY}"
    lines = [
        {"time": time.time(), "tool": "log", "url": url, "request": arguments, "headers": HEADERS}
        | ({"error": ERROR} if fails else {"response": ANSWER})
        for _, arguments, fails in turns()
    ]
    broken = json.dumps(lines[0])[:-1]
    (folder / "log").write_text("\n".join([*map(json.dumps, lines), broken]))
    (folder / "har").write_text(json.dumps(SaveHar().make_har([*flows("har")])))
    with (folder / "mitm").open("wb") as file:
        for flow in flows("mitm"):
            io.FlowWriter(file).add(flow)
    return [folder / name for name in RECORDED]


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    replay(folder / "data", *(baseline(tool, lambda n: {"rank": 1}) for tool in (*TOOLS, *RECORDED)))
    with Upstream() as vendor, Upstream() as model, PagerDutyStandIn() as pagerduty:
        files = write_recordings(folder)
        replayed = toolpulse(
            "replay", *files, "--send", "--data-dir", folder / "data", env=pagerduty.variables
        )
        config = f'proxy.model_hosts = ["127.0.0.1:{model.port}"]\nalerts.group_minutes = 0'
        with Run(folder, config=config, env=pagerduty.variables) as run:
            through_the_proxy(run, vendor, model)
            over_stdio(run)
            as_spans(run)
            agent = clean_environment(TOOLPULSE_DATA_DIR=str(run.data_dir))
            subprocess.run([sys.executable, "-c", DECORATED], env=agent, check=True)
            wait_for(
                lambda: all(f'"{tool}"' in json.dumps(pagerduty.events) for tool in (*TOOLS, *RECORDED)), 60
            )
            metrics = httpx.get(f"{run.web_url}/metrics", trust_env=False, timeout=30).text
    # Raw bodies may lie in the spool, with whatever they quote.
    return {name: text for name, text in contents(run.data_dir).items() if "/spool/" not in name} | {
        "replay": replayed.stdout + replayed.stderr,
        "log": run.output,
        "metrics": metrics,
        "alerts": json.dumps(pagerduty.events),
        "errors": command(
            run.data_dir, "sql", "SELECT tool, error FROM calls WHERE error LIKE '%is wrong'", "--json"
        ),
    }


@pytest.mark.parametrize("place", IN_TRANSIT | IN_BODIES)
def test_no_secret_reaches_the_store_a_log_a_metric_or_an_alert(places, place):
    assert leaks([(IN_TRANSIT | IN_BODIES)[place]], places) == []


def test_nor_does_any_seeded_secret_or_its_echo(places):
    assert leaks(PLANTED.spellings(), places) == []


def test_the_search_sees_what_stood_beside_the_secrets(places):
    assert leaks(["billed to [redacted]"], places)
    assert {row["tool"] for row in json.loads(places["errors"])} == {*TOOLS, "log"}
