"""Changes that hit one market, site, agent or operation."""

import pytest

from tests.support.histories import run
from tests.support.relations import BREAKS_AT, history
from tests.support.sessions import only_finding, status, words
from toolpulse.baseline.slices import MOST_VALUES
from toolpulse.calls import HOUR, MINUTE

OFTEN = {"every": 2 * MINUTE}


def weights(rng, time, broken):
    depot = rng.choice(["Oslo", "Lima", "Pune", "Cork"])
    grams = rng.lognormvariate(12 if depot == "Pune" else 6, 0.5)
    return {"depot": depot, "q": words(rng, 3)}, {
        "weight": int(grams / (1000 if broken and depot == "Pune" else 1))
    }


def test_a_change_of_unit_is_named_measured_and_healed_within_its_slice():
    finding = only_finding(run(history(weights, until=18 * HOUR, heals=8 * HOUR, every=4 * MINUTE)))
    assert "1000× smaller" in finding.summary
    assert finding.summary.endswith("only where `depot` is Pune")
    assert finding.ending == "healed"


def test_a_break_of_a_whole_slice_pages_though_it_is_under_three_calls_in_a_hundred():
    def tool(rng, time, broken):
        tenant = "small" if time // OFTEN["every"] % 45 == 0 else rng.choice(["big", "large", "huge"])
        number = rng.randrange(999)
        return {"tenant": tenant, "q": words(rng, 3)}, {
            "n": str(number) if broken and tenant == "small" else number
        }

    finding = only_finding(run(history(tool, until=12 * HOUR, **OFTEN)))
    assert (finding.kind, finding.severity, finding.share) == ("type", "page", 1)
    assert "where `tenant` is small" in finding.summary


def test_each_action_of_a_dispatcher_is_watched():
    def tool(rng, time, broken):
        action = rng.choice(["get", "count", "ping"])
        answers = {
            "get": {"name": words(rng, 2), "id": 4},
            "count": {"total": rng.randrange(99)},
            "ping": {"up": True},
        }
        answers["get"] = {"name": words(rng, 2)} if broken else answers["get"]
        return {"action": action, "q": words(rng, 3)}, answers[action]

    finding = only_finding(run(history(tool, every=6 * MINUTE)))
    assert (finding.kind, finding.field, finding.severity) == ("missing", "id", "page")
    assert "where `action` is get" in finding.summary


@pytest.mark.parametrize(
    ("by", "named"), [("host", "the host of `url` is b.example"), ("agent", "the agent is b")]
)
def test_a_host_or_an_agent_is_named(by, named):
    def tool(rng, time, broken):
        which, number = rng.choice("abcd"), rng.randrange(999)
        request = {
            "url": f"https://{which if by == 'host' else 'one'}.example/{rng.randrange(10**6)}/{which}"
        }
        return request, {"n": str(number) if broken and which == "b" else number}

    calls = history(tool, every=6 * MINUTE)
    for call in calls:
        call.agent = call.request["url"][-1] if by == "agent" else None
    assert f"only where {named}" in only_finding(run(calls)).summary


def test_a_break_of_every_slice_names_none():
    def tool(rng, time, broken):
        request, answer = weights(rng, time, False)
        return request, {"weight": str(answer["weight"]) if broken else answer["weight"]}

    assert "where" not in only_finding(run(history(tool, every=6 * MINUTE))).summary


def test_a_shape_only_tool_names_no_value():
    calls = history(weights, until=8 * HOUR, every=4 * MINUTE)
    summary = only_finding(run(calls, tools={"tool": {"shape_only": True}})).summary
    assert "only where `depot` is #" in summary and "Pune" not in summary


def test_values_past_the_limit_are_counted():
    def tool(rng, time, broken):
        return {"shop": f"shop {rng.randrange(MOST_VALUES + 10)}"}, {"n": rng.randrange(999)}

    bench = run(call for call in history(tool, every=4 * MINUTE) if call.time < BREAKS_AT)
    [sliced] = status(bench).slices
    assert (sliced.by, bench.incidents()) == ("`shop`", [])
    assert sliced.values <= MOST_VALUES and sliced.calls_dropped > 0
