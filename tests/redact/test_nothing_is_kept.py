"""Seeded secrets in every position and source reach no file, alert or report, even when they change.

`tests/e2e/test_privacy_of_sources.py` does the same through real processes, for the protocols as well.
"""

import gzip
import json
import time

import pytest
from mitmproxy import http, io
from mitmproxy.addons.savehar import SaveHar
from mitmproxy.test import tflow
from pydantic import SecretStr

import toolpulse
from tests.support.demo import rows
from tests.support.planting import IN_TRANSIT, Planted
from tests.support.searching import everything, leaks
from tests.support.spooled import Spooled
from toolpulse.capture.sdk import recording
from toolpulse.config import Settings
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.monitor.replay import replay

LEARNED, BROKEN, GAP = 170, 12, 600


def turns(before, after):
    """A tool's calls. After LEARNED, every secret is another and `rank` is text."""
    start = time.time() - (LEARNED + BROKEN) * GAP
    for n in range(LEARNED + BROKEN):
        planted = before if n < LEARNED else after
        request = planted.structures("request") | {"q": f"q{n}"}
        sent = [*IN_TRANSIT, *(position for position in planted if position[0] == "request")]
        answer = (
            planted.structures("response") | planted.echoes(sent) | {"rank": n if n < LEARNED else str(n)}
        )
        error = f"refused {planted[sent[n % len(sent)]]}" if n % 19 == 0 else None
        yield start + n * GAP, f"s{n}", planted, request, answer, error


def as_log(calls, **more):
    lines = (
        {"time": at, "session": session, "url": f"https://log.example/find?{planted.query()}"}
        | {"headers": planted.headers(), "request": request, "response": answer, "error": error, **more}
        for at, session, planted, request, answer, error in calls
    )
    return "\n".join(map(json.dumps, lines)).encode()


def flows(calls):
    for at, session, planted, request, answer, error in calls:
        headers = planted.headers() | {"X-ToolPulse-Session": session}
        url = f"https://tool.example/find?{planted.query()}"
        sent = http.Request.make("POST", url, json.dumps(request), headers)
        received = http.Response.make(
            401 if error else 200, json.dumps({"error": error} if error else answer)
        )
        received.encode("gzip")
        sent.timestamp_start = sent.timestamp_end = received.timestamp_start = received.timestamp_end = at
        yield tflow.tflow(req=sent, resp=received)


def write(source, calls, file):
    if source == "mitmproxy":
        with file.open("wb") as stream:
            for flow in flows(calls):
                io.FlowWriter(stream).add(flow)
    elif source == "har":
        file.write_bytes(gzip.compress(json.dumps(SaveHar().make_har([*flows(calls)])).encode()))
    else:
        file.write_bytes(as_log(calls, tool="find") if source == "named log" else as_log(calls))
    return file


@pytest.mark.parametrize(("seed", "source"), [*enumerate(["named log", "log of URLs", "har", "mitmproxy"])])
def test_recordings_page_without_a_secret(tmp_path, seed, source):
    before, after = Planted(f"before {seed}"), Planted(f"after {seed}")
    file = write(source, turns(before, after), tmp_path / "recording")
    with PagerDutyStandIn() as pagerduty:
        settings = Settings(data_dir=tmp_path / "data", alerts={"pagerduty": pagerduty.settings})
        replay(settings, [file], sends=True)
    places = everything(settings)
    assert leaks(before.spellings() | after.spellings(), places) == []
    # The search sees into a queued page and a report, and what stood beside the secrets is still watched.
    assert {"outbox", "report"} <= {place.split()[0] for _, place in leaks(["`rank`"], places)}
    values = "SELECT DISTINCT outcome FROM outcomes WHERE aspect = 'value' AND field = 'pairs[*].value'"
    assert set(rows(settings.data_dir, values)) == {("open",), (None,)}
    assert (
        rows(settings.data_dir, "SELECT field FROM findings WHERE kind = 'enum' AND field LIKE 'pairs%'")
        == []
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_decorated_function_echoes_no_argument(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(recording, "_destination", None)
    toolpulse.configure(data_dir=tmp_path, record=True)
    planted = Planted(seed)
    request = planted.structures("request")

    @toolpulse.tool(ignore=["headers"])
    def find(body, token, client_secret, login, headers, fails, api_key=planted["default"]):
        if fails:
            raise PermissionError(planted[fails])
        return planted.echoes(list(planted))

    given = (planted["token"], planted["bytes"].encode(), SecretStr(planted["wrapped"]), planted.headers())
    find(request, *given, fails=None)
    for position in planted:
        with pytest.raises(PermissionError):
            find(request, *given, fails=position)
    calls = Spooled(tmp_path).calls()
    assert {call.error for call in calls} == {None, "PermissionError: [redacted]"}
    assert leaks(planted.spellings(), {"answer": json.dumps(calls[0].response)}) == []


def test_a_shape_only_tool_keeps_nobodys_name(tmp_path):
    people = ["Quenby Ashgrove", "Thaddeus", "mirela.voicu", "Özgür Kaplan", "oswin"]

    def call(tool, n):
        who, other = people[n % len(people)], people[(n + 1) % len(people)]
        answer = {"rank": n if n < LEARNED else str(n), "patients": {who: {"ward": 4}, other: {"ward": 2}}}
        answer |= {"by_owner": {who: n}, "last": who}
        outcome = {"error": f"KeyError: no record of {who}"} if n % 7 == 0 else {"response": answer}
        if tool.endswith("text"):
            outcome = {"response": f"{who}: ward 4\n{other}: ward 2" if n < LEARNED else f"Error: {who} left"}
        return {"time": start + n * GAP, "session": f"s{n}", "tool": tool, "request": {"n": n}, **outcome}

    def found(shape_only):
        settings = Settings(data_dir=tmp_path / str(shape_only), tools={"*": {"shape_only": shape_only}})
        replay(settings, [log])
        assert len(rows(settings.data_dir, "SELECT DISTINCT tool FROM findings WHERE severity = 'page'")) == 2
        return {name for name, _ in leaks(people, everything(settings))}

    start, log = time.time() - (LEARNED + BROKEN) * GAP, tmp_path / "log"
    calls = (call(tool, n) for n in range(LEARNED + BROKEN) for tool in ("clinic", "clinic text"))
    log.write_text("\n".join(map(json.dumps, calls)))
    assert (found(shape_only=True), found(shape_only=False)) == (set(), set(people))
