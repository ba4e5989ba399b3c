import json

import pytest

from benchmarks.simulation import START, Bench
from tests.support.histories import settings
from toolpulse.calls import DAY, HOUR, Call
from toolpulse.monitor.replay import replay
from toolpulse.store.sqlite import incidents, tools
from toolpulse.store.state import connect


def calls(names, start=START, every=40, **fields):
    times = [start + number * every for number in range(len(names))]
    return [
        Call(id=f"{name}{time}", source="log", time=time, tool=name, **fields)
        for name, time in zip(names, times, strict=True)
    ]


def watched(bench):
    return "".join(sorted(tool for tool, _ in bench.pipeline.tools))


def one_by_one(names, cap=2, **tables):
    bench = Bench(settings(detection={"max_tools": cap}, tools=tables))
    for call in calls(names):
        bench.run([call])
    return bench


@pytest.fixture
def contract(tmp_path):
    (file := tmp_path / "schema.json").write_text('{"type": "object", "required": ["id"]}')
    return {"contract": file}


@pytest.mark.parametrize(
    ("names", "expected"),
    [("abcc", "ab"), ("abccc", "bc"), ("aabccc", "ac"), ("ab" * 15 + "c" * 99, "ab"), ("abc" * 30, "ab")],
)
def test_only_a_little_used_tool_gives_way_and_only_to_a_far_busier_one(names, expected):
    assert watched(one_by_one(names)) == expected


def test_an_ignored_tool_gives_way_at_once_and_is_no_overflow():
    bench = one_by_one("a" * 20 + "bc" + "a" * 20, a={"ignore": True})
    assert (watched(bench), bench.counts["overflow", "tools"], bench.stored_calls) == ("bc", 0, 42)


def test_a_configured_tool_takes_the_place_of_the_least_called_and_keeps_it(contract):
    assert watched(one_by_one("a" * 16 + "b" * 20 + "c" + "d" * 50, c=contract)) == "bc"


def test_a_table_for_every_tool_configures_none():
    assert watched(one_by_one("abc", **{"*": {"severity": "warning"}, "c*": {"reads": ["id"]}})) == "bc"


def test_a_tool_with_an_open_finding_keeps_its_place(contract):
    bench = Bench(settings(detection={"max_tools": 1}, tools={"a": contract, "b": contract}))
    bench.run(calls("aaa", response={})).run(calls("b" * 20, START + HOUR))
    assert (watched(bench), [incident.resolved_at for incident in bench.incidents()]) == ("a", [None])


def test_new_tools_past_the_first_few_of_a_day_are_counted_in_one_notice():
    bench, crowd = Bench(settings()).run(calls("a")), [f"t{number}" for number in range(40)]
    bench.run(calls(crowd[:20], START + 2 * DAY)).run(calls(crowd[20:], START + 2 * DAY + 5 * HOUR))
    bench.run(calls("z", START + 4 * DAY))
    assert [(incident.tool, incident.title) for incident in bench.incidents("notice")] == [
        *((name, "the tool is new") for name in crowd[:4]),
        ("t4", "the tool is new, and 35 more new tools came after it"),
        ("z", "the tool is new"),
    ]


@pytest.mark.parametrize(("answer", "kept"), [("<html><p>Hello</p></html>", 15), ({"page": 1}, 100)])
def test_after_a_thousand_one_off_fetches_later_tools_and_contracts_are_watched(
    tmp_path, contract, answer, kept
):
    """Pages fold into one tool. Answers in JSON don't, so those fill the cap."""
    lines = [{"time": START, "tool": "first", "response": 1}]
    lines += [
        {"time": START + 2 * DAY + n, "url": f"https://site{n}.example/", "status": 200, "response": answer}
        for n in range(1000)
    ]
    later = START + 2 * DAY + HOUR
    lines += [{"time": later + 60 * n, "tool": "busy", "response": [n]} for n in range(10)]
    lines += [{"time": later + HOUR + 60 * n, "tool": "orders", "response": {"key": n}} for n in range(3)]
    (log := tmp_path / "calls.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    given = settings(data_dir=tmp_path / "data", detection={"max_tools": 100}, tools={"orders": contract})

    assert replay(given, [log]).calls == len(lines)
    db = connect(given.data_dir)
    names, found = {status.tool for status in tools.load_all(db)}, incidents.load_all(db)
    assert names >= {"busy", "orders"}
    assert len(names) <= kept + 1
    assert [(i.tool, i.findings[0].kind) for i in found if i.severity == "page"] == [("orders", "contract")]
    assert sum(finding.kind == "new_tool" for incident in found for finding in incident.findings) == 5
