import math
import random

import msgspec
import pytest

from benchmarks.simulation import START, Bench, changed, fail, set_field
from tests.support.histories import ONSET, after, before, broken, healthy, loud, run, settings, steady
from toolpulse.calls import DAY, HOUR, Call
from toolpulse.detect.detection import Detection
from toolpulse.monitor.links import Links


def troubled():
    calls = broken(set_field("position", str), share=0.3, per_day=600)
    return changed(calls, set_field("price", lambda price: price * 100), ONSET + 4 * HOUR)


def essentials(bench):
    bench.keep(bench.pipeline.finish(list(bench.pipeline.tools)))
    return [
        (
            i.id,
            i.opened_at,
            i.paged_at,
            i.resolved_at,
            [(f.id, f.onset, f.ended_at, f.summary) for f in i.findings],
        )
        for i in bench.incidents("page", "warning", "notice")
    ]


@pytest.mark.parametrize("largest", [9, 300])
def test_incidents_are_the_same_wherever_the_batches_are_cut(largest):
    rng, calls, bench = random.Random(largest), troubled(), Bench(settings())
    while calls:
        size = rng.randint(1, largest)
        bench.run(calls[:size])
        calls = calls[size:]
        if calls:
            bench.keep(bench.pipeline.advance(calls[0].time))  # a live monitor's tick
    whole = essentials(run(troubled()))
    assert len(whole) == 2
    assert essentials(bench) == whole


def test_an_accepted_change_is_normal_and_another_break_on_the_same_field_pages():
    calls = changed(healthy(), set_field("position", str), ONSET)
    calls = changed(calls, set_field("position", lambda _: None), ONSET + 4 * HOUR)
    bench = run(before(calls, ONSET + HOUR))
    [first] = bench.incidents()
    bench.keep(bench.pipeline.accept({first.findings[0].id}, ONSET + HOUR))
    accepted, second = bench.run(after(calls, ONSET + HOUR)).incidents()
    assert accepted.resolution == "accepted"
    assert (second.severity, second.findings[0].after) == ("page", "null")
    assert second.paged_at > ONSET + 4 * HOUR


def test_an_accepted_error_rate_still_pages_when_it_gets_worse():
    calls = changed(changed(healthy(), fail, ONSET, share=0.2), fail, ONSET + 5 * HOUR)
    bench = run(before(calls, ONSET + 2 * HOUR))
    bench.keep(bench.pipeline.accept({bench.incidents()[0].findings[0].id}, ONSET + 2 * HOUR))
    assert [
        page.paged_at > ONSET + 5 * HOUR for page in bench.run(after(calls, ONSET + 2 * HOUR)).incidents()
    ] == [False, True]


def test_each_environment_has_its_own_baseline():
    staging = steady(lambda n, _: {"id": str(n % 50)}, environment="staging", start=ONSET, days=0.2)
    calls = sorted([*steady(lambda n, _: {"id": n % 50}), *staging], key=lambda call: call.time)
    assert run(calls).incidents() == []


def test_late_calls_teach_but_do_not_alert():
    calls = broken(set_field("position", str), lasting=HOUR / 2)
    bench = run(after(calls, ONSET + 4 * HOUR, ONSET + 5 * HOUR)).run(before(calls, ONSET + 3 * HOUR))
    assert bench.incidents() == []
    assert bench.counts["late_calls", ""] == len(before(calls, ONSET + 3 * HOUR))
    bench.run(changed(after(calls, ONSET + 5 * HOUR), set_field("price", str), 0))
    assert loud(bench.incidents()[0]) == [("type", "items[*].price", "page")]


@pytest.mark.parametrize(("now", "analysed"), [(START, True), (START + DAY, False)])
def test_a_future_time_is_taken_as_now_and_only_analysed_in_live_traffic(now, analysed):
    pipeline = Bench(settings()).pipeline
    pipeline.resume(START)
    call = Call(id="1", source="log", time=START + 9 * DAY, tool="t")
    changes = pipeline.ingest([call], now)
    assert (call.time, changes.rows.calls, changes.counts["future_calls", ""]) == (now, 1, 1)
    assert bool(pipeline.tools) is analysed


@pytest.mark.parametrize("step", [DAY, -DAY])
def test_downtime_or_a_stepped_clock_is_no_silence_and_breaks_are_still_caught(step):
    bench = run(before(healthy(), ONSET))
    bench.keep(bench.pipeline.resume(ONSET + step, backwards=True))
    later = changed(after(healthy(), ONSET), set_field("position", str), ONSET + HOUR)
    if step > 0:  # during downtime, the tool's own clock goes on too
        later = changed(later, lambda call: call.response.update(served_at=int(call.time + step)), 0)
    bench.run(msgspec.structs.replace(call, time=call.time + step) for call in later)
    assert [loud(incident) for incident in bench.incidents()] == [[("type", "items[*].position", "page")]]


def test_tools_past_the_cap_are_stored_and_counted_until_an_idle_one_makes_room():
    bench = Bench(settings(detection={"max_tools": 2}))
    bench.run(Call(id=name, source="log", time=START, tool=name) for name in "abcd")
    assert (len(bench.pipeline.tools), bench.stored_calls, bench.counts["overflow", "tools"]) == (2, 4, 2)
    bench.run([Call(id="e", source="log", time=START + 9 * DAY, tool="e")])
    assert [tool for tool, _ in bench.pipeline.tools] == ["b", "e"]


def test_probe_calls_are_stored_but_stay_out_of_the_baseline():
    bench = Bench(settings()).run([Call(id="1", source="log", time=START, tool="t", probe=True)])
    assert (bench.stored_calls, bench.pipeline.tools) == (1, {})


def test_a_fault_in_analysis_loses_no_call_and_logs_no_body(monkeypatch, caplog):
    def explode(self, calls):
        raise KeyError(calls[0].response)

    monkeypatch.setattr(Detection, "profile", explode)
    pipeline = Bench(settings()).pipeline
    changes = pipeline.ingest(
        [Call(id="1", source="log", time=START, tool="t", response="swordfish")], math.inf
    )
    assert (changes.rows.calls, changes.counts["monitor_errors", "analysis"]) == (1, 1)
    assert "KeyError" in caplog.text
    assert "swordfish" not in caplog.text


def test_a_wrapper_that_swallows_results_is_told_beside_its_wire():
    wires = steady(lambda n, time: {"hits": [1 if time < ONSET else "1"] * 8}, tool="wire")
    wrappers = steady(lambda n, time: [n % 7] * 8 if time < ONSET else [], tool="search")
    for wire, wrapper in zip(wires, wrappers, strict=True):
        wrapper.source, wire.parent_id = "sdk", wrapper.id
    [incident] = run(sorted(wires + wrappers, key=lambda call: call.time)).incidents("page")
    assert {(f.tool, f.kind) for f in incident.findings} >= {("wire", "type"), ("search", "empty_rate")}
    assert "The vendor sent 8 results, the agent got 0 from `search`." in incident.story


@pytest.mark.parametrize("wrapper_first", [True, False])
def test_a_wrapper_is_linked_to_each_tool_beneath_it(wrapper_first):
    def one(tool, answer, **fields):
        return Call(id=tool, time=START, tool=tool, response=answer, **fields)

    wires = [one(name, [1, 2], source="proxy", parent_id="search") for name in ("token", "hits")]
    wrapper, links = one("search", [], source="sdk"), Links({})
    links.observe([wrapper, *wires] if wrapper_first else [*wires, wrapper])
    assert {key[2]: link.lost for key, link in links.known.items()} == {"token": 2, "hits": 2}
