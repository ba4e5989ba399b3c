import msgspec
import pytest

from tests.support.scenes import settings
from toolpulse.calls import HOUR, MINUTE
from toolpulse.findings import Finding, Report
from toolpulse.incidents.book import LINGER, Book
from toolpulse.incidents.policy import Mute, Policy

T = 1_700_000_000.0  # 22:13 UTC


def finding(name, severity="page", onset=T, **fields):
    fields = {"tool": "search", "kind": "type", "field": name, "summary": f"`{name}` broke"} | fields
    return Finding(id=name, severity=severity, onset=onset, detected_at=onset + 10, **fields)


class Desk:
    def __init__(self, **values):
        self.book, self.incidents, self.news = Book(Policy(settings(**values))), [], []

    def open(self, found, call=1, related=()):
        self.book.apply(Report(found.detected_at, found, call, call, related))
        return self.read()

    def end(self, found, time):
        self.book.apply(Report(time, msgspec.structs.replace(found, ended_at=time, ending="healed")))
        return self.read()

    def wait(self, time):
        self.book.advance(time)
        return self.read()

    def read(self):
        changed, news = self.book.take_changes()
        self.incidents += [incident for incident in changed if incident not in self.incidents]
        self.news += [(n.action, n.incident.severity) for n in news]
        return self


def test_findings_that_begin_together_page_once_and_resolve_together():
    rank, url = finding("rank"), finding("url", onset=T + 20 * MINUTE)
    desk = Desk().open(rank).open(url, call=900).end(rank, T + 2 * HOUR)
    [incident] = desk.incidents
    assert incident.resolved_at is None
    desk.end(url, T + 3 * HOUR)
    assert (incident.paged_at, incident.resolved_at) == (T + 10, T + 3 * HOUR)
    assert [action for action, _ in desk.news] == ["trigger", "update", "resolve"]


@pytest.mark.parametrize(
    ("later", "call", "pages"), [(2 * HOUR, 900, 2), (2 * HOUR, 20, 1), (50 * MINUTE, 900, 1)]
)
def test_a_break_an_hour_and_fifty_calls_later_pages_again(later, call, pages):
    desk = Desk().open(finding("rank")).open(finding("url", onset=T + later), call=call)
    assert desk.news.count(("trigger", "page")) == len(desk.incidents) == pages


def test_a_warning_rises_to_a_page_under_the_same_id():
    desk = Desk().open(finding("score", "warning")).open(finding("rank", onset=T + 60))
    assert desk.news == [("trigger", "warning"), ("trigger", "page")]
    assert [(i.opened_at, i.paged_at) for i in desk.incidents] == [(T + 10, T + 70)]


@pytest.mark.parametrize("heals", [True, False])
def test_a_warning_never_holds_a_page_open(heals):
    rank, score = finding("rank"), finding("score", "warning", T + 60)
    desk = Desk().open(rank).open(score).end(rank, T + HOUR)
    assert desk.incidents[0].resolved_at == T + HOUR
    if heals:
        desk.end(score, T + HOUR + 15 * MINUTE)
    rest = desk.wait(T + 5 * HOUR).incidents[1:]
    assert [(i.severity, i.opened_at) for i in rest] == ([] if heals else [("warning", T + HOUR + LINGER)])


def test_a_muted_break_is_recorded_and_pages_when_the_mute_expires():
    desk = Desk()
    desk.book.state.mutes = [Mute("search", "results", None, T + HOUR)]
    [incident] = desk.open(finding("results[*].rank")).incidents
    assert (incident.findings[0].muted, incident.paged_at, desk.news) == (True, None, [])
    desk.wait(T + 2 * HOUR)
    assert (incident.paged_at, desk.news) == (T + HOUR, [("trigger", "page")])


def test_a_mute_of_one_field_or_environment_leaves_the_others():
    desk = Desk()
    desk.book.state.mutes = [
        Mute("search", "debug", None, T + HOUR),
        Mute("search", None, "staging", T + HOUR),
    ]
    assert desk.open(finding("rank")).news == [("trigger", "page")]


def test_muting_takes_back_a_page_that_is_out():
    desk = Desk().open(finding("rank"))
    desk.book.state.mutes = [Mute("search", None, None, T + HOUR)]
    desk.book.review(T + 60)
    assert desk.read().news == [("trigger", "page"), ("resolve", "page")]
    assert desk.incidents[0].resolved_at is None


def test_shadow_mode_records_without_announcing():
    desk = Desk(detection={"shadow": True}, tools={"live": {"shadow": False}})
    [incident] = desk.open(finding("rank")).incidents
    assert (incident.shadow, incident.paged_at, desk.news) == (True, T + 10, [])
    assert desk.open(finding("url", tool="live")).news == [("trigger", "page")]


def test_environments_are_kept_apart_and_a_wrapper_joins_its_wire():
    desk = Desk().open(finding("rank")).open(finding("a", environment="staging"))
    desk.open(finding("b", tool="wrapper", kind="empty_rate"), related=("search",))
    assert [len(incident.findings) for incident in desk.incidents] == [2, 1]
    assert "in `wrapper`, `b` broke" in desk.incidents[0].story


def test_the_story_gives_the_cause_and_then_its_effects():
    desk = Desk().open(
        finding("r", "warning", T - 300, kind="retry_rate", field=None, summary="retries are up")
    )
    desk.open(finding("e", kind="empty_rate", summary="34% of answers are empty"))
    desk.open(finding("rank", origin="tool", origin_reason="all get it"))
    [incident] = desk.incidents
    assert (incident.title, incident.onset) == ("`rank` broke", T)
    assert incident.story == (
        "`rank` broke, starting at 22:13 UTC. Since then 34% of answers are empty and retries are up. "
        "The tool changed: all get it."
    )


@pytest.mark.parametrize(("lag", "origin"), [(-30, "caller"), (600, "tool")])
def test_arguments_that_changed_first_are_the_cause(lag, origin):
    argument = finding("q", "warning", T + lag, side="request")
    [incident] = Desk().open(finding("rank", origin="tool", origin_reason="x")).open(argument).incidents
    assert incident.origin == origin
    assert incident.findings[0].field == ("q" if origin == "caller" else "rank")


@pytest.mark.parametrize(
    ("rule", "fields", "severity"),
    [
        ({"ignore": True}, {}, None),
        ({"severity": "warning"}, {}, "warning"),
        ({"fields": {"results": "ignore"}}, {}, None),
        ({"fields": {"results": "ignore", "results[*].rank": "notice"}}, {}, "notice"),
        ({"fields": {"results[*].rank": "page"}}, {"severity": "warning"}, "page"),
        ({"kinds": {"latency": "page"}}, {"severity": "warning", "kind": "latency", "field": None}, "page"),
        ({"reads": ["results[*].url"]}, {}, "warning"),
        ({"reads": ["results[*]"]}, {}, "page"),
        ({"reads": ["results[*].url"]}, {"field": "results"}, "page"),
        ({"reads": ["total"]}, {"field": None, "kind": "error_rate"}, "page"),
        ({"reads": ["a.x"]}, {"field": "a", "covers": ["a.y"], "evidence": {"gathers": []}}, "warning"),
    ],
)
def test_the_users_rules_set_the_severity(rule, fields, severity):
    assert Policy(settings(tools={"search": rule})).severity(finding("results[*].rank", **fields)) == severity


def test_a_tools_own_rule_wins_over_a_pattern():
    policy = Policy(
        settings(tools={"search": {"severity": "notice"}, "s*": {"severity": "warning", "shadow": True}})
    )
    assert (policy.rule("search").severity, policy.rule("search").shadow) == ("notice", True)
    assert (policy.rule("sort").severity, policy.rule("other").severity) == ("warning", "page")
