"""Answers of the usual shape that are wrong."""

import random
import re
from copy import deepcopy
from functools import cache

import pytest

from benchmarks.simulation import Bench
from tests.support import relations as tools
from tests.support.histories import after, before, run, settings
from tests.support.relations import BREAKS_AT, history
from tests.support.sessions import only_finding, status, words
from toolpulse.calls import HOUR
from toolpulse.monitor import checkpoint
from toolpulse.profile.relations.learner import MOST_RELATIONS

SAID = {
    tools.echo: "`for` no longer equals the argument `day`",
    tools.echo_in_text: "`Place` no longer equals the argument `city`",
    tools.filtered: "`items[*].colour` no longer equals the argument `only`",
    tools.paged: "the answer no longer follows the argument `skip` (different values get the same answer):",
    tools.limited: "`hits` no longer has as many items as the argument `per_page` asks for",
    tools.counted: "`found`",
    tools.ordered: "`hits` is no longer in descending order of `score` (the order is reversed)",
    tools.unique: "`[*].id` is no longer unique within its list",
    tools.bounded: "`floor` is no longer at most `ceiling`",
    tools.equal: "`billed` no longer equals `paid`",
    tools.shifted_clock: "(it is 2 h old, as if its time zone changed)",
    tools.rounded: "`total` no longer has 3 decimals (it is rounded to 1 decimal)",
    tools.long_ids: "`post` no longer keeps its last digits",
    tools.polled: "repeats of a request no longer end within 10 calls",
}


@cache
def learned(tool):
    return run(before(history(tool), BREAKS_AT))


def broken(tool, **options):
    return deepcopy(learned(tool)).run(after(history(tool, **options), BREAKS_AT))


def states(bench):
    return {relation.name: relation.state for relation in status(bench).relations}


@pytest.mark.parametrize("tool", SAID, ids=lambda tool: tool.__name__)
def test_a_broken_relation_is_one_warning_that_says_what_held(tool):
    assert learned(tool).incidents() == []
    [incident] = broken(tool).incidents()
    told = [f for f in incident.findings if f.kind == "relation" and SAID[tool] in f.summary]
    assert told, [finding.summary for finding in incident.findings]
    assert (incident.severity, told[0].severity) == ("warning", "warning")
    assert BREAKS_AT <= told[0].onset < told[0].detected_at <= BREAKS_AT + 6 * HOUR


def test_the_evidence_counts_the_calls_and_the_finding_heals():
    finding = only_finding(broken(tools.echo, until=14 * HOUR, heals=4 * HOUR))
    held, checks, latest = map(
        int, re.search(r"in (\d+) of (\d+) calls, and in 0 of the last (\d+)", finding.summary).groups()
    )
    assert 200 < held == checks < 300
    assert (latest, finding.ending) == (20, "healed")


def test_a_rule_pages_or_ignores_one_relation_by_its_listed_name():
    name = "equals(billed, paid)"
    assert states(learned(tools.equal))[name] == "watched"
    paged, ignored = (
        run(history(tools.equal), tools={"tool": {"relations": {name: level}}})
        for level in ("page", "ignore")
    )
    assert only_finding(paged).severity == "page"
    assert (ignored.incidents(), states(ignored)[name]) == ([], "ignored")


def test_an_accepted_break_is_not_raised_again_and_is_no_longer_listed():
    calls = history(tools.equal, until=30 * HOUR)
    bench = run(before(calls, BREAKS_AT + 6 * HOUR))
    [incident] = bench.incidents()
    bench.keep(bench.pipeline.accept([f.revision for f in incident.findings], BREAKS_AT + 6 * HOUR))
    bench.run(after(calls, BREAKS_AT + 6 * HOUR))
    assert [each.resolution for each in bench.incidents()] == ["accepted"]
    assert "equals(billed, paid)" not in states(bench)


def test_what_held_for_want_of_a_chance_to_fail_is_not_learned():
    def tool(rng, time, changed):
        """Nobody asked for another currency, and no order had a discount or a second line."""
        total, lines = (
            rng.randrange(100, 900),
            rng.sample(range(99), 2 if changed and rng.random() < 0.3 else 1),
        )
        return {"q": words(rng, 3), "pay_in": "EUR"}, {
            "booked_in": "EUR",
            "least": 1,
            "total": total,
            "lines": lines,
        }

    bench = run(history(tool))
    assert states(bench).keys() <= {"follows($, q)", "repeats($)"}
    assert [f for i in bench.incidents() for f in i.findings if f.kind == "relation"] == []


def test_a_new_option_that_changes_the_order_is_no_break():
    def tool(rng, time, changed):
        request, answer = tools.ordered(rng, time, changed)
        return request | ({"worst_first": True} if changed else {}), answer

    assert [
        f.summary for i in run(history(tool)).incidents() for f in i.findings if f.kind == "relation"
    ] == []


def test_learning_keeps_no_value():
    def tool(rng, time, changed):
        name = f"zq{rng.randrange(10**9)}x {words(rng, 2)}"
        return {"who": name}, {"name": name}

    bench = run(before(history(tool), BREAKS_AT))
    [watched] = bench.pipeline.tools.values()
    assert "echoes(name, who)" in watched.detection.state.relations.learned
    saved = checkpoint.encode(watched.detection.state) + checkpoint.encode(
        watched.detection.detectors["slices"]
    )
    assert not re.search(rb"zq\d{5}", saved)


def test_candidates_past_the_limits_are_counted():
    def tool(rng, time, changed):
        return {"q": words(rng, 3)}, {f"n{n}": rng.randrange(10**6) for n in range(30)} | {
            f"m{n}": n + 1 for n in range(60)
        }

    found = status(Bench(settings()).run(history(tool)[:60]))
    assert len(found.relations) <= MOST_RELATIONS
    assert found.past_limits == [f"{found.relations_dropped:,} candidates for relations"]


ODD_VALUES = [
    *(
        0,
        -1,
        7,
        2.5,
        1e308,
        -1e308,
        10**400,
        1741132800,
        1741132800000,
        float("nan"),
        float("inf"),
        True,
        None,
    ),
    *(
        "",
        " ",
        "7",
        "1e999",
        "٣",
        "²",
        "a,b",
        "2024-02-30",
        "2025-03-04",
        "9999-12-31T23:59:59-12:00",
        "0001-01-01",
    ),
]


def anything(rng, depth=0):
    kind = rng.random() + depth / 4
    if kind < 0.3:
        return {
            key: anything(rng, depth + 1) for key in rng.sample(["id", "limit", "at", "n"], rng.randint(0, 4))
        }
    return (
        [anything(rng, depth + 1) for _ in range(rng.randint(0, 5))]
        if kind < 0.55
        else rng.choice(ODD_VALUES)
    )


def mutated(rng, value):
    if rng.random() < 0.04:
        return anything(rng)
    if type(value) is dict:
        return {key: mutated(rng, item) for key, item in value.items()}
    return [mutated(rng, item) for item in value] if type(value) is list else value


@pytest.mark.parametrize("tool", [*SAID, None], ids=lambda tool: tool and tool.__name__)
def test_no_request_or_answer_makes_the_monitor_fail(tool):
    rng, calls = (
        random.Random(1),
        after(history(tool or tools.echo, heals=0, until=30 * HOUR), BREAKS_AT if tool else 0),
    )
    for call in calls:
        call.request, call.response = (
            mutated(rng, v) if tool else anything(rng) for v in (call.request, call.response)
        )
    bench = deepcopy(learned(tool)).run(calls) if tool else run(calls)
    assert status(bench).last_seen == calls[-1].time
