"""One cause gives one incident, which says what is true of it."""

import pytest

from benchmarks.simulation import changed, set_field
from tests.support import exchanges
from tests.support.histories import ONSET, after, before, broken, healthy, loud, run, steady
from tests.support.mcp_messages import Pipe, answer, call, reply, request
from toolpulse.calls import DAY, HOUR, MINUTE, UNKNOWN


def listed(name, *required, description="Works with files."):
    schema = {
        "type": "object",
        "properties": {name: {"type": "string"} for name in required},
        "required": required,
    }
    return {"name": name, "description": description, "inputSchema": schema}


def session(decoder, start, version, tools, called=()):
    pipe, found = Pipe(decoder, connection=f"c{start}"), []
    turns = [(request("initialize"), reply({"serverInfo": {"name": "files", "version": version}}))]
    turns += [
        (request("tools/list"), reply({"tools": tools})),
        *((call(name=n), answer("ok")) for n in called),
    ]
    for asked, answered in turns:
        found += pipe.client(asked, time=start) + pipe.server(answered, time=start + 1)
    return found


@pytest.mark.parametrize(("called", "severity"), [(["readFile"], "page"), ([], "warning")])
def test_a_server_upgrade_is_one_incident_that_names_the_version_and_the_rename(called, severity):
    decoder, start = exchanges.new_decoder(), exchanges.START
    old = [listed("readFile", "path"), *(listed(f"rare{n}", "a", description=f"{n}") for n in range(9))]
    new = [listed("read_file", "path"), *(listed(f"rare{n}", "a", "b", description=f"{n}") for n in range(9))]
    bench = run(session(decoder, start, "1.0", old, called) + session(decoder, start + HOUR, "2.0", new))
    [incident] = bench.incidents("page", "warning", "notice")
    assert (incident.severity, incident.origin) == (severity, "tool")
    assert [f.tool for f in incident.findings if f.severity == "page"] == ["tides/readFile"] * len(called)
    assert "the tool was renamed to `tides/read_file`" in [finding.summary for finding in incident.findings]
    assert "The server went from version 1.0 to 2.0" in incident.story
    assert ".," not in incident.story


@pytest.mark.parametrize("old_goes_on", [False, True])
def test_a_route_that_gives_way_to_its_next_version_is_compared_with_it(old_goes_on):
    old = steady(lambda n, _: {"hits": [n % 7], "total": n % 5}, tool="GET api.example/v1/search")
    new = steady(
        lambda n, _: {"hits": {"web": [n % 7]}, "totalHits": n % 5},
        tool="GET api.example/v2/search",
        start=ONSET,
        days=0.5,
    )
    calls = sorted([*(old if old_goes_on else before(old, ONSET)), *new], key=lambda each: each.time)
    titles = [incident.title for incident in run(before(calls, ONSET + DAY / 2)).incidents()]
    assert titles == [
        "it has taken the place of `GET api.example/v1/search`, and its answers differ: "
        "`hits` moved to `hits.web`; `total` was renamed to `totalHits`"
    ] * (not old_goes_on)


def test_a_fix_leaves_the_figure_alone_and_the_story_counts_the_clean_calls():
    calls = before(broken(set_field("position", str), lasting=10 * MINUTE), ONSET + 35 * MINUTE)
    bench = run(calls)
    [incident] = bench.keep(bench.pipeline.refresh(bench.pipeline.tools)).incidents()
    [finding] = incident.findings
    clean = [c for c in after(calls, ONSET + 10 * MINUTE) if not c.failed and c.response["items"]]
    assert (finding.share, incident.resolved_at) == (1, None)
    assert 0.9 * len(clean) <= finding.clean_calls <= len(clean)  # an agent's repeats count once
    assert f"UTC, {finding.clean_calls} clean since." in incident.story


def test_a_lasting_break_of_one_agent_does_not_heal_while_that_agent_pauses():
    def is_working(call):
        return call.agent != "buyer" or call.time < ONSET or (call.time - ONSET) % (4 * HOUR) < HOUR

    calls = changed(
        filter(is_working, healthy()), lambda c: c.agent == "buyer" and set_field("position", str)(c), ONSET
    )
    [incident] = run(calls).incidents("page")
    assert (loud(incident)[0], incident.resolved_at) == (("type", "items[*].position", "page"), None)


def test_calls_that_show_nothing_of_their_caller_blame_nobody():
    calls = steady(lambda n, time: {"n": n % 7 if time < ONSET else str(n % 7)})
    for each in calls:
        each.request = UNKNOWN
    [incident] = run(calls).incidents("page")
    assert incident.origin == "unclear"
