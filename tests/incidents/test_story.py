import pytest

from tests.support.grouping import Grouped, T, finding
from toolpulse.calls import HOUR
from toolpulse.incidents.story import part_of

BY_THE_TOOL = {"origin": "tool", "origin_reason": "all get it"}


def told(*findings):
    grouped = Grouped()
    for each in findings:
        grouped.open(each)
    [incident] = grouped.incidents
    return incident


def test_the_story_gives_the_cause_and_then_its_effects():
    incident = told(
        finding("r", "warning", T - 300, kind="retry_rate", field=None, summary="retries are up"),
        finding("e", kind="empty_rate", summary="34% of answers are empty."),
        finding("rank", **BY_THE_TOOL),
    )
    assert (incident.title, incident.onset) == ("`rank` broke", T)
    assert incident.story == (
        "`rank` broke, starting at 22:13 UTC. Since then 34% of answers are empty and retries are up. "
        "The tool changed: all get it."
    )


@pytest.mark.parametrize("ending", ["healed", "accepted"])
def test_the_worst_that_is_still_wrong_leads(ending):
    rank, url = finding("rank"), finding("url", onset=T + 60)
    [incident] = Grouped().open(rank).open(url).end(rank, T + HOUR, ending).incidents
    assert (incident.title, incident.findings[0].field, incident.onset) == ("`url` broke", "url", T)
    assert "'url'" in incident.sql
    assert "rank" not in incident.story + incident.sql


@pytest.mark.parametrize(("severity", "leads"), [("warning", "same_answer"), ("page", "output_schema")])
def test_what_a_server_declares_leads_only_if_it_breaks_callers(severity, leads):
    declared = finding("a", severity, kind="output_schema")
    assert told(declared, finding("b", severity, T + 60, kind="same_answer")).findings[0].kind == leads


@pytest.mark.parametrize(
    ("argument", "origin"),
    [
        ({"onset": T - 30}, "caller"),
        ({"onset": T + 600}, "tool"),  # the agent's reaction
        ({"onset": T - 30, "kind": "input_schema"}, "tool"),
        ({"onset": T - 30, "kind": "new_field", "severity": "notice"}, "unclear"),
        ({"onset": T - 30, "evidence": {"test": "kl"}}, "unclear"),
    ],
)
def test_the_caller_is_blamed_only_for_arguments_that_clearly_changed_first(argument, origin):
    incident = told(
        finding("rank", **BY_THE_TOOL), finding("q", side="request", **{"severity": "warning"} | argument)
    )
    assert (incident.origin, incident.title) == (origin, "`rank` broke")
    assert incident.story.startswith("`q` broke" if origin == "caller" else "`rank` broke")


def test_each_tool_has_its_own_part_of_an_incident():
    search, fetch = finding("a", host="h"), finding("b", "warning", tool="fetch", host="h")
    [incident] = Grouped().open(search).open(fetch).end(fetch, T + HOUR).incidents
    parts = [part_of(incident, {tool}) for tool in incident.tools]
    assert [(part.tool, part.severity, part.resolved_at) for part in parts] == [
        ("search", "page", None),
        ("fetch", "warning", T + HOUR),
    ]


def test_what_other_tools_share_is_said_once():
    same = {"severity": "warning", "host": "api.example", "summary": "the outputSchema is new"}
    others = [finding(name, tool=name, **same) for name in ("read", "write")]
    assert told(finding("rank", host="api.example"), *others).story == (
        "`rank` broke, starting at 22:13 UTC. In `read` and `write`, the outputSchema is new."
    )
