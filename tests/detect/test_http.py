"""What a tool's statuses and headers say."""

import pytest

from tests.support.histories import ONSET, after, before, healthy, run
from tests.support.sessions import at, only_finding, record, sessions
from toolpulse.calls import ANY_SITE, DAY, HOUR, UNKNOWN, Deprecation

TARGET = "https://new.example/search"


def answered(calls, status, since=0, until=float("inf"), **fields):
    changed = [call.__copy__() if since <= call.time < until else call for call in calls]
    for call in after(changed, since, until):
        call.status, call.response = status, call.response if status == 200 else UNKNOWN
        for name, value in fields.items():
            setattr(call, name, value)
    return changed


def test_a_redirect_that_is_not_followed_pages_with_its_target_and_heals():
    finding = only_finding(run(answered(healthy(), 301, ONSET, ONSET + HOUR, redirect=TARGET)))
    assert (finding.kind, finding.severity, finding.ending) == ("status", "page", "healed")
    assert f"from 2xx to 301 (a redirect to {TARGET} that is not followed)" in finding.summary
    assert finding.detected_at - ONSET < HOUR / 2


@pytest.mark.parametrize(("usual", "later"), [(200, 308), (200, 204), (302, 200), (404, 500)])
def test_another_class_of_status_pages_on_a_seldom_called_tool(usual, later):
    finding = only_finding(run(answered(answered(sessions(record, 40), usual), later, at(30))))
    assert (finding.kind, finding.severity) == ("status", "page") and f"to {later}" in finding.summary


@pytest.mark.parametrize(
    ("usual", "later", "followed"),
    [(200, 304, False), (200, 302, True), (204, 200, False), (500, 200, False)],
)
def test_a_status_that_harms_nobody_raises_nothing(usual, later, followed):
    calls = answered(answered(sessions(record, 40), usual), later, at(30), followed=followed)
    assert run(calls).incidents() == []


def test_failures_are_told_once_as_the_error_rate():
    assert only_finding(run(answered(answered(sessions(record, 40), 200), 503, at(30)))).kind == "error_rate"


def test_shape_only_keeps_no_target():
    calls = answered(answered(sessions(record, 40), 200), 301, at(30), redirect=TARGET)
    assert "new.example" not in only_finding(run(calls, tools={"tool": {"shape_only": True}})).summary


@pytest.mark.parametrize(
    ("notice", "said"),
    [
        (Deprecation(), "is deprecated"),
        (Deprecation(at(24)), "will be deprecated as of 2025-03-04"),
        (Deprecation(at(0), at(0) + 29 * DAY), "as of 2025-03-03 and will stop answering on 2025-04-01"),
    ],
)
def test_a_deprecation_warns_at_once_with_its_dates_and_heals_when_withdrawn(notice, said):
    finding = only_finding(run(answered(sessions(record, 20), 200, at(2), at(5), deprecation=notice)))
    assert (finding.severity, finding.detected_at, finding.ending) == ("warning", at(2), "healed")
    assert said in finding.summary


def test_an_adopted_sunset_is_told_again_only_when_it_is_moved_up_or_near():
    def days_of_warnings(calls):
        return [(incident.opened_at - at(0)) // DAY for incident in run(calls).incidents()]

    calls = answered(
        sessions(record, 80, every=DAY / 2), 200, deprecation=Deprecation(None, at(0) + 35 * DAY)
    )
    assert days_of_warnings(calls) == [0, 28]
    sooner = answered(calls, 200, at(0) + 15 * DAY, deprecation=Deprecation(None, at(0) + 33 * DAY))
    assert days_of_warnings(before(sooner, at(0) + 20 * DAY)) == [0, 15]


def test_a_crawled_site_speaks_for_no_tool():
    assert run(answered(sessions(record, 5), 200, tool=ANY_SITE, deprecation=Deprecation())).incidents() == []
