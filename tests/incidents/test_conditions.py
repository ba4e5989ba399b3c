from toolpulse.calls import DAY, Condition
from toolpulse.incidents.conditions import Conditions


def stated(conditions, time, **fields):
    reports = conditions.state(Condition(time=time, tool="t", kind="removed", **fields))
    return [(report.finding.onset, report.finding.ending) for report in reports]


def test_a_condition_is_one_finding_until_it_no_longer_holds():
    conditions = Conditions()
    assert stated(conditions, 1, holds=False) == []
    assert stated(conditions, 2) == stated(conditions, 3) == [(2, None)]
    assert stated(conditions, 4, holds=False) == [(2, "healed")]


def test_an_accepted_condition_is_quiet_until_it_changes():
    conditions = Conditions()
    [report] = conditions.state(Condition(time=1, tool="t", kind="removed", after="a"))
    assert len(list(conditions.end({report.finding.id}, "accepted", 2))) == 1
    assert stated(conditions, 3, after="a") == []
    assert stated(conditions, 4, after="b") == [(4, None)]


def test_one_that_nothing_would_clear_is_adopted():
    conditions = Conditions()
    stated(conditions, 0, lapses=True)
    assert list(conditions.advance(DAY - 1)) == []
    assert [(report.time, report.finding.ending) for report in conditions.advance(2 * DAY)] == [
        (DAY, "adopted")
    ]
