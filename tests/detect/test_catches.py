"""Each kind of drift is raised once, on its field, at its severity, and heals."""

import json
from copy import copy
from itertools import count

import pytest

from benchmarks.simulation import changed, each_item, fail, set_field
from tests.support.histories import ONSET, broken, healthy, loud, run, steady
from toolpulse.calls import DAY, HOUR, MINUTE


def answer(new):
    return lambda call: setattr(call, "response", new(call.response))


def rename(old, new):
    return each_item(lambda item: item.update({new: item.pop(old)}))


def keep_only(*names):
    return each_item(lambda item: [item.pop(key) for key in list(item) if key not in names])


PAGES = {
    "number to string": (set_field("position", str), "type", "items[*].position", "from number to string"),
    "new null": (set_field("price", lambda _: None), "type", "items[*].price", "to null"),
    "object to array": (
        set_field("seller", lambda s: [s]),
        "type",
        "items[*].seller",
        "from object to array",
    ),
    "field encoded twice": (set_field("seller", json.dumps), "type", "items[*].seller", "JSON in a string"),
    "missing": (each_item(lambda item: item.pop("listed")), "missing", "items[*].listed", "is missing"),
    "renamed": (rename("price", "cost"), "renamed", "items[*].price", "renamed to `items[*].cost`"),
    "moved": (
        each_item(lambda item: item["seller"].update(price=item.pop("price"))),
        "moved",
        "items[*].price",
        "moved to `items[*].seller.price`",
    ),
    "envelope": (answer(lambda body: {"data": body}), "envelope", None, "moved into `data`"),
    "many gone": (keep_only("position"), "missing", "items[*]", "5 fields of `items[*]` are missing"),
    "body encoded twice": (answer(json.dumps), "type", None, "JSON in a string"),
    "html": (answer(lambda _: "<!DOCTYPE html><p>Sign in"), "type", None, "(HTML)"),
    "error body": (answer(lambda _: {"error": {"code": 7}}), "error_body", None, "error body"),
    "date format": (set_field("listed", lambda t: t[:10]), "format", "items[*].listed", "datetime to date"),
    "zone dropped": (set_field("listed", lambda t: t[:19]), "format", "items[*].listed", "without zone"),
    "under data keys": (
        lambda call: call.response["meta"].update(stock=dict.fromkeys(call.response["meta"]["stock"], "9")),
        "type",
        "meta.stock.*",
        "from number to string",
    ),
    "empties": (answer(lambda body: body | {"items": []}), "empty_rate", "items", "nothing in `items`"),
    "null answers": (answer(lambda _: None), "empty_rate", None, "answers are empty"),
    "errors": (fail, "error_rate", None, "of calls fail"),
}
WARNINGS = {
    "unit": (set_field("price", lambda p: p * 1000), "distribution", "items[*].price", "about 1000× larger"),
    "clock unit": (
        lambda call: call.response.update(served_at=call.response["served_at"] * 1000),
        "distribution",
        "served_at",
        "about 1000× larger",
    ),
    "rounded": (set_field("price", round), "distribution", "items[*].price", "is a whole number in"),
    "shift": (set_field("price", lambda p: p / 4), "distribution", "items[*].price", "smaller"),
    "sign": (set_field("price", lambda p: -p), "distribution", "items[*].price", "is negative in"),
    "fewer": (answer(lambda b: b | {"items": b["items"][:2]}), "distribution", "items", "fewer items"),
    "truncated": (set_field("name", lambda n: n and n[:10]), "distribution", "items[*].name", "truncated"),
    "re-cased": (set_field("state", str.upper), "enum", "items[*].state", "changed spelling"),
    "new value": (set_field("state", lambda _: "broken"), "enum", "items[*].state", 'new value "broken"'),
    "stuck": (set_field("price", lambda _: 20), "stuck", "items[*].price", "stuck at one value"),
    "stuck clock": (lambda call: call.response.update(served_at=int(ONSET)), "stuck", "served_at", "stuck"),
    "flag": (
        each_item(lambda item: item["seller"].update(trusted=False)),
        "distribution",
        "items[*].seller.trusted",
        "is true in 0% of calls",
    ),
    "same answer": (answer(lambda _: healthy()[0].response), "same_answer", None, "the same answer"),
    "latency": (lambda call: setattr(call, "duration_ms", call.duration_ms * 4), "latency", None, "as long"),
    "argument": (lambda call: call.request.update(q=[call.request["q"]]), "type", "q", "the argument `q`"),
}


@pytest.mark.parametrize("name", [*PAGES, *WARNINGS])
def test_a_change_is_one_incident_that_names_it_and_heals(name):
    change, kind, field, words = (PAGES | WARNINGS)[name]
    severity = "page" if name in PAGES else "warning"
    [incident] = run(broken(change)).incidents()
    assert loud(incident)[0] == (kind, field, severity)
    assert [finding for finding in loud(incident)[1:] if finding[2] == "page"] == []
    assert words in incident.title
    assert ONSET < incident.opened_at < ONSET + (15 if severity == "page" else 60) * MINUTE
    assert incident.resolution == "healed"
    assert ONSET + 3 * HOUR < incident.resolved_at < ONSET + 6 * HOUR


def test_a_break_on_a_tenth_of_calls_gives_its_share_and_evidence():
    [incident] = run(broken(set_field("position", str), share=0.1, lasting=5 * HOUR)).incidents()
    [finding] = incident.findings
    assert finding.share == pytest.approx(0.1, abs=0.04)
    assert (finding.before, finding.after, finding.baseline_share) == ("number", "string", 0)
    assert finding.evidence["score"] >= finding.evidence["threshold"]
    assert finding.evidence["baseline"] == {"number": 1, "string": 0}
    assert finding.agents == ["auditor", "buyer", "planner"]


def test_retries_warn():
    calls, ids = list(healthy()), count()
    for call in healthy():
        if ONSET <= call.time < ONSET + 3 * HOUR and next(ids) % 2:
            again = call.__copy__()
            again.id, again.time = f"{call.id}-again", call.time + 0.5
            calls.append(again)
    [incident] = run(sorted(calls, key=lambda call: call.time)).incidents()
    assert loud(incident) == [("retry_rate", None, "warning")]
    assert "retries are up" in incident.title


def test_silence_warns_and_ends_with_the_next_calls():
    [incident] = run(call for call in healthy() if not ONSET <= call.time < ONSET + 3 * HOUR).incidents()
    assert loud(incident) == [("silence", None, "warning")]
    assert incident.opened_at < ONSET + 2 * HOUR
    assert incident.resolved_at <= ONSET + 3.5 * HOUR


def test_a_new_field_is_a_notice_and_so_is_its_going():
    bench = run(broken(each_item(lambda item: item.update(colour="red")), lasting=30 * HOUR, days=4))
    assert bench.incidents() == []
    assert bench.incidents("notice")[0].title == "`items[*].colour` is new"


def test_the_last_answer_of_a_polled_job_is_watched_too():
    polls = []
    for call in steady(lambda n, time: {"state": "done", "total": n if time < ONSET else str(n)}, every=300):
        pending = call.__copy__()
        pending.response, pending.time = {"state": "pending"}, call.time - 5
        polls += [pending, call]
    [incident] = run(polls).incidents("page")
    assert loud(incident)[0] == ("type", "total", "page")


def test_an_answer_that_leaves_its_carrier_pages():
    calls = steady(lambda n, _: {"n": n % 7}, carriers=("structuredContent", "text"))
    [incident] = run(changed(calls, lambda call: setattr(call, "carriers", ("text",)), ONSET)).incidents()
    assert loud(incident) == [("carrier", None, "page")]
    assert incident.title == "the answer is no longer in `structuredContent`"


def test_a_tool_with_ten_calls_a_day_is_learned_and_then_protected():
    calls = steady(lambda n, _: {"id": n * 7919 % 1000}, days=40, every=DAY / 10)
    onset = calls[0].time + 30 * DAY
    [incident] = run(changed(calls, lambda call: call.response.update(id="x"), onset)).incidents("page")
    assert incident.paged_at < onset + DAY


def test_a_rise_in_retries_heals_soon_after_they_stop():
    calls = steady(lambda n, _: {"n": n}, days=2.75, every=60)
    again = [
        copy(call)
        for n, call in enumerate(calls)
        if n % (4 if ONSET <= call.time < ONSET + 5 * HOUR else 25) == 0
    ]
    for call in again:
        call.time, call.id = call.time + 2, f"{call.id} again"
    [incident] = run(sorted(calls + again, key=lambda call: call.time)).incidents()
    [finding] = incident.findings
    assert (finding.kind, finding.ending) == ("retry_rate", "healed")
    assert finding.last_bad_at == pytest.approx(ONSET + 5 * HOUR, abs=HOUR)
