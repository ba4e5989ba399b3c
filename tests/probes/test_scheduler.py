import asyncio
import fcntl
import threading
import time
from contextlib import closing

import pytest

from tests.support import stored
from tests.support.probing import agent_file, filed, in_turn, never_answer, settings_in, write
from tests.support.waiting import wait_for
from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.probes import scheduler
from toolpulse.probes.definitions.files import LOCK_FILE, needs_scheduler
from toolpulse.probes.recording import unstored_runs
from toolpulse.probes.scheduler import FIRST_RUN_SPREAD_SECONDS, RETIRE_AFTER_SECONDS, Scheduler
from toolpulse.store.sqlite import counters, incidents, probes
from toolpulse.store.state import connect

ARR = ("probe:support/arr", "default")


class Bench:
    """A real scheduler, on a clock that the test moves."""

    def __init__(self, folder, db, loop):
        self.settings, self.db, self.loop, self.now = settings_in(folder), db, loop, time.time()
        self.restart()

    def restart(self):
        self.scheduler = Scheduler(self.settings, self.db)

    def tick(self, after=0.0, wait=True):
        """Returns how many probes were under way."""
        self.now += after

        async def once():
            self.scheduler.tick(self.now)
            tasks = list(self.scheduler.running.values())
            await (asyncio.gather(*tasks) if wait else asyncio.sleep(0))
            return len(tasks)

        return self.loop.run(once())

    def first_run(self):
        return self.tick() + self.tick(FIRST_RUN_SPREAD_SECONDS)

    @property
    def runs(self):
        spooled = list(unstored_runs(self.settings.data_dir))[::-1]
        return [run for run in spooled if (run.probe, run.environment) == ARR]

    @property
    def due_in(self):
        return probes.load_state(self.db, *ARR).due - self.now


@pytest.fixture
def bench(tmp_path, server):
    server.default = in_turn("The ARR is high.")
    write(tmp_path, agent_file(server.url))
    with closing(connect(tmp_path / "data")) as db, asyncio.Runner() as loop:
        yield Bench(tmp_path, db, loop)


def test_a_probe_runs_soon_and_then_every_half_hour_with_jitter(bench):
    assert bench.first_run() == 1
    waits = []
    for _ in range(4):
        waits.append(bench.due_in)
        assert (bench.tick(bench.due_in - 1), bench.tick(2)) == (0, 1)
    assert all(27 * MINUTE <= wait <= 33 * MINUTE for wait in waits)
    assert len(set(waits)) == 4
    assert [run.outcome for run in bench.runs] == ["passed"] * 5


def test_a_restart_keeps_the_schedule_and_missed_runs_come_once(bench):
    bench.first_run()
    due_in = bench.due_in
    bench.restart()
    assert (bench.tick(), bench.due_in) == (0, due_in)
    bench.restart()
    assert (bench.tick(DAY), bench.tick(1)) == (1, 0)


def test_a_clock_that_is_set_back_does_not_stop_the_probes(bench):
    bench.first_run()
    assert (bench.tick(-DAY), bench.tick(1)) == (1, 0)


def test_a_slow_probe_never_overlaps_and_one_cut_short_is_due_at_once(bench, server):
    server.default = never_answer
    bench.tick(wait=False)
    bench.tick(MINUTE, wait=False)
    [task] = bench.scheduler.running.values()
    bench.tick(HOUR, wait=False)
    assert list(bench.scheduler.running.values()) == [task]
    task.cancel()
    bench.loop.run(asyncio.wait([task]))
    assert bench.runs == []
    assert probes.load_state(bench.db, *ARR).due <= time.time()


def test_a_changed_probe_runs_without_waiting(bench, server, tmp_path):
    bench.first_run()
    write(tmp_path, agent_file(server.url, {"contains": "very low"}))
    assert bench.first_run() == 1
    assert bench.runs[0].outcome == "failed"


@pytest.mark.parametrize(
    ("incident", "sets_off"),
    [
        ({"tool": "crm_lookup"}, True),
        ({"tool": "sales/crm_lookup", "severity": "warning"}, True),
        ({"tool": "crm_lookup", "severity": "notice"}, False),
        ({"tool": "crm_lookup", "environment": "staging"}, False),
        ({"tool": "search"}, False),
        ({"tool": "probe:other/crm_lookup"}, False),
    ],
)
def test_an_incident_on_its_tool_sets_a_probe_off_once(bench, server, tmp_path, incident, sets_off):
    write(tmp_path, agent_file(server.url, {"uses": "crm_lookup"}))
    bench.first_run()
    incidents.save(bench.db, stored.incident("abc", **incident))
    assert bench.tick(1) == sets_off
    assert bench.runs[0].incident_id == ("abc" if sets_off else None)
    bench.restart()
    assert bench.tick(1) == 0


def test_a_broken_file_warns_and_its_probes_go_on(bench, server, tmp_path):
    bench.first_run()
    write(tmp_path, "agent: support\nprobs: []\n")
    assert bench.tick(HOUR) == 1
    [incident] = filed(bench.settings)
    assert (incident.severity, incident.resolved_at) == ("warning", None)
    assert "support.yaml:" in incident.findings[0].summary
    write(tmp_path, agent_file(server.url))
    bench.tick(1)
    assert filed(bench.settings)[0].resolved_at
    assert probes.load_problems(bench.db) == {}


def test_a_removed_probes_incident_ends(bench, server, tmp_path):
    server.default = in_turn("No idea.")
    bench.first_run()
    (tmp_path / "probes/support.yaml").unlink()
    bench.tick(1)
    assert [each.resolved_at for each in filed(bench.settings)] == [None]
    bench.tick(RETIRE_AFTER_SECONDS + 1)
    assert filed(bench.settings)[0].resolved_at
    assert probes.load_states(bench.db) == []


def test_a_scheduler_is_needed_only_where_there_are_or_were_probes(tmp_path):
    settings = settings_in(tmp_path)
    assert not needs_scheduler(settings)
    file = write(tmp_path, agent_file())
    assert needs_scheduler(settings)
    assert not needs_scheduler(settings_in(tmp_path, scheduled=False))
    file.unlink()
    settings.data_dir.mkdir()
    (settings.data_dir / LOCK_FILE).touch()
    assert needs_scheduler(settings)


def test_a_second_scheduler_waits_for_the_first(bench, server, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "TICK_SECONDS", 0.01)
    write(tmp_path, agent_file(server.url, every="1s"))
    counters.set_gauge(bench.db, "heartbeat", time.time() + HOUR)
    stop, refusals, flock = threading.Event(), [], fcntl.flock
    second = threading.Thread(target=scheduler.serve, args=(bench.settings, stop))
    try:
        with (bench.settings.data_dir / LOCK_FILE).open("a") as lock:
            flock(lock, fcntl.LOCK_EX)
            monkeypatch.setattr(fcntl, "flock", lambda *given: refusals.append(1) or flock(*given))
            second.start()
            wait_for(lambda: len(refusals) > 3)
            assert probes.load_states(bench.db) == []
        assert wait_for(lambda: bench.runs)[-1].outcome == "passed"
    finally:
        stop.set()
        second.join()
