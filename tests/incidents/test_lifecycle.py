import pytest

from toolpulse.calls import DAY, WINDOW, Condition
from toolpulse.incidents.lifecycle import Lifecycle

SUBJECT = ("t", "default")


def stated(lifecycle, time, is_used=True, **fields):
    condition = Condition(time=time, tool="t", **{"kind": "tool_removed"} | fields)
    return [report.finding for report in lifecycle.state_condition(condition, 0, is_used)]


def endings(findings):
    return [(finding.onset, finding.ending) for finding in findings]


def test_a_condition_is_one_finding_until_it_no_longer_holds():
    lifecycle = Lifecycle()
    assert stated(lifecycle, 1, holds=False) == []
    assert endings(stated(lifecycle, 2)) == endings(stated(lifecycle, 3)) == [(2, None)]
    assert endings(stated(lifecycle, 4, holds=False)) == [(2, "healed")]
    assert lifecycle.subjects == {}


def test_an_accepted_condition_is_quiet_until_it_changes():
    lifecycle = Lifecycle()
    [finding] = stated(lifecycle, 1, after="a")
    assert len(lifecycle.accept({finding.id}, 2)) == 1
    assert stated(lifecycle, 3, after="a") == []
    assert endings(stated(lifecycle, 4, after="b")) == [(4, None)]


def test_a_finding_that_changed_after_it_was_shown_is_not_accepted():
    lifecycle = Lifecycle()
    [shown], [now] = stated(lifecycle, 1, after="failed a"), stated(lifecycle, 2, after="failed a, b")
    assert (shown.id, lifecycle.accept({shown.revision}, 3)) == (now.id, [])
    assert len(lifecycle.accept({now.revision}, 3)) == 1


@pytest.mark.parametrize("gone_since", [False, True])
def test_an_accept_can_be_undone_while_the_condition_holds(gone_since):
    lifecycle = Lifecycle()
    [finding] = stated(lifecycle, 1)
    lifecycle.accept({finding.id}, 2)
    stated(lifecycle, 3, holds=not gone_since)
    assert [report.finding for report in lifecycle.reopen({finding.id}, 4)] == [finding] * (not gone_since)


@pytest.mark.parametrize("downtime", [0, 4 * DAY])
def test_one_that_nothing_would_clear_is_adopted_after_a_day_of_being_watched(downtime):
    lifecycle = Lifecycle()
    stated(lifecycle, 0, lapses=True)
    lifecycle.resume(downtime, backwards=False)
    assert lifecycle.adopt(SUBJECT, downtime + DAY) == []
    [report] = lifecycle.adopt(SUBJECT, downtime + 2 * DAY)
    assert (report.time, report.finding.ending) == (downtime + DAY + WINDOW, "adopted")


def test_one_from_a_backlog_is_left_alone_only_from_when_it_was_raised():
    lifecycle = Lifecycle()
    lifecycle.state_condition(Condition(time=0, tool="t", kind="server_down", lapses=True), 5 * DAY)
    assert lifecycle.adopt(SUBJECT, 5.9 * DAY) == []


@pytest.mark.parametrize(
    ("kind", "graded"), [("tool_removed", ("warning", "unused")), ("server_down", ("page", ""))]
)
def test_what_a_server_declares_of_a_tool_that_nobody_calls_does_not_page(kind, graded):
    [finding] = stated(Lifecycle(), 1, is_used=False, kind=kind, severity="page")
    assert (finding.severity, finding.exemption) == graded
