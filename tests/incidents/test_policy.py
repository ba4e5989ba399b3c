import pytest

from tests.support.grouping import finding
from tests.support.histories import settings
from toolpulse.incidents.policy import Policy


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
