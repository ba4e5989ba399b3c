"""From runs to incidents, through the real spool and monitor."""

import itertools
import sys
import time
from contextlib import closing

import msgspec
import pytest

from tests.support.probing import a_run, agent_file, file_runs, filed, probe_of, settings_in
from tests.support.stored import query
from toolpulse.capture.local import spool_writer
from toolpulse.decode.probe_runs import as_record
from toolpulse.errors import ToolPulseError
from toolpulse.monitor import operations
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor
from toolpulse.probes import recording, review
from toolpulse.store.sqlite import counters, probes
from toolpulse.store.state import connect


@pytest.fixture
def record(tmp_path):
    clock = itertools.count(time.time() - 1000)

    def record(outcomes, check="contains", severity=None, **attributes):
        probe = probe_of(tmp_path, agent_file(**{"severity": severity} if severity else {}))
        runs = [(probe, a_run(probe, each, next(clock), check, **attributes)) for each in outcomes.split()]
        return file_runs(settings_in(tmp_path), *runs)

    return record


@pytest.fixture
def db(tmp_path):
    with closing(connect(tmp_path / "data")) as db:
        yield db


def is_open(found):
    return [each.resolved_at is None for each in found]


@pytest.mark.parametrize(
    ("outcomes", "options", "raised"),
    [
        ("failed failed", {}, [("probe_failed", "page")]),
        ("failed", {"check": "judge"}, [("probe_failed", "warning")]),
        ("failed", {"check": "faster_than", "severity": "page"}, [("probe_failed", "page")]),
        ("timeout error", {}, [("probe_unreachable", "warning")]),
        ("rate_limited unknown passed unknown", {}, []),
        ("rate_limited unknown rate_limited", {}, [("probe_undecided", "warning")]),
    ],
)
def test_what_each_outcome_raises_and_a_pass_ends(record, outcomes, options, raised):
    found = record(outcomes, **options)
    assert [(finding.kind, each.severity) for each in found for finding in each.findings] == raised
    assert all(is_open(found))
    assert [each.resolution for each in record("passed")] == ["healed"] * len(raised)


def test_an_incident_names_the_agent_and_the_probe_and_its_query_runs(record, tmp_path):
    [incident] = record("passed failed")
    assert (incident.tool, incident.agents) == ("probe:support/arr", ["support"])
    assert incident.title == "the agent `support` failed the probe `arr`: expected this, but that"
    assert [row[1] for row in query(tmp_path / "data", incident.sql)] == ["failed", "passed"]


def test_only_a_pass_ends_a_failure(record):
    [incident] = record("failed timeout rate_limited unknown")
    assert (incident.severity, incident.resolved_at) == ("page", None)


def test_a_false_alarm_stays_quiet_until_it_fails_another_way_and_counts_in_the_rate(record, db):
    [incident] = record("failed")
    for _ in range(2):
        review.mark_false(db, incident, actor="ops", reason="it rose")
    operations.accept(db, incident.id, actor="ops")
    assert is_open(record("failed failed")) == [False]
    assert is_open(record("failed", check="uses")) == [False, True]
    [history] = review.histories(db)
    assert (history.alarms, history.false_alarms, history.false_rate) == (2, 1, 0.5)


def test_a_probe_that_passed_after_a_false_alarm_alerts_again(record, db):
    [incident] = record("failed")
    operations.accept(db, incident.id, actor="ops")
    assert is_open(record("passed failed")) == [False, True]


def test_only_a_wrong_answer_can_be_a_false_alarm(record, db):
    with pytest.raises(ToolPulseError, match="not about a failed probe"):
        review.mark_false(db, record("timeout")[0], actor="ops", reason="")


def test_flakiness_counts_flips_and_not_timeouts(record, db):
    record("passed timeout passed passed")
    assert review.histories(db)[0].flakiness == 0
    record("passed", attempts=["failed", "passed"])
    assert review.histories(db)[0].flakiness == 2 / 4


def test_sql_keeps_the_runs_that_the_dashboard_lets_go(record, db, tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "RUNS_KEPT", 2)
    record("passed passed passed")
    record("passed")
    assert db.execute("SELECT count(*) FROM probe_runs").fetchone()[0] == 2
    assert query(tmp_path / "data", "SELECT count(*) FROM probe_runs") == [(4,)]


def test_a_run_is_stored_with_the_cursor_and_so_only_once(tmp_path, db):
    settings, probe = settings_in(tmp_path), probe_of(tmp_path, agent_file())
    recording.record(db, settings.data_dir, probe, a_run(probe, "passed", time.time()))
    with open_monitor(settings, sends=False) as monitor, pytest.raises(SystemExit):
        monitor.writes.append(lambda db: sys.exit())  # it dies within the commit
        Live(monitor).step()
    assert probes.latest_runs(db, *probe.key) == []
    for _ in range(2):
        filed(settings)
        assert len(probes.latest_runs(db, *probe.key)) == 1
        assert query(settings.data_dir, "SELECT count(*) FROM probe_runs") == [(1,)]
    assert list(recording.unstored_runs(settings.data_dir)) == []


@pytest.mark.parametrize("odd", [{"time": 1e300}, {"judge_input_tokens": 2**64 - 1}, {"outcome": "fine"}])
def test_a_run_that_no_table_could_hold_is_counted_and_holds_up_no_other(tmp_path, db, odd):
    settings, probe = settings_in(tmp_path), probe_of(tmp_path, agent_file())
    good = a_run(probe, "passed", time.time())
    spool_writer(settings.data_dir).append(as_record(msgspec.structs.replace(good, id="odd", **odd)))
    file_runs(settings, (probe, good))
    assert query(settings.data_dir, "SELECT id FROM probe_runs") == [(good.id,)]
    assert counters.read(db)["dropped"] == {"bad_record": 1}
