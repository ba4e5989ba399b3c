"""Healthy traffic, however odd, raises nothing."""

import random

import pytest

from benchmarks.simulation import START, changed, fail, set_field, traffic
from tests.support.histories import ONSET, broken, healthy, loud, run, steady
from toolpulse.calls import DAY, HOUR, MINUTE, UNKNOWN, Call


def merged(*logs):
    return sorted((call for log in logs for call in log), key=lambda call: call.time)


def repeats(model, *, every, lasting, **fields):
    labels = {"source": "log", "tool": model.tool, "agent": "buyer", "request": {"q": "same"}, "status": 200}
    return [
        Call(id=f"loop{n}", time=ONSET + n * every, **labels | {"response": model.response} | fields)
        for n in range(int(lasting / every))
    ]


@pytest.mark.parametrize(
    ("per_day", "sessions", "seed"), [(150, True, 11), (600, False, 12), (2000, True, 13)]
)
def test_cycles_batch_jobs_and_short_outages_raise_nothing(per_day, sessions, seed):
    assert run(traffic(per_day, 10, seed, sessions=sessions)).incidents() == []


def test_a_two_minute_outage_of_a_busy_tool_is_forgiven_but_not_a_ten_minute_one():
    calls = steady(lambda n, _: {"n": n * 7919 % 1000}, days=1.1, every=600)
    onset = calls[-1].time + 600
    calls += steady(lambda n, _: {"n": n * 7919 % 1000}, days=0.03, every=1, start=onset)
    assert run(changed(calls, fail, onset + 60, onset + 180)).incidents() == []
    assert len(run(changed(calls, fail, onset + 60, onset + 660)).incidents("page")) == 1


@pytest.mark.parametrize(
    "fields", [{"status": 404}, {"response": {"items": []}}, {"response": {"items": [7]}}, {}]
)
@pytest.mark.parametrize("every", [3, 45])
def test_one_agent_that_loops_or_polls_raises_nothing(fields, every):
    loop = repeats(healthy()[0], every=every, lasting=2 * HOUR, **fields)
    assert run(merged(healthy(), loop)).incidents() == []


def test_reordered_keys_and_whole_floats_are_no_change():
    def rewrite(call):
        set_field("position", float)(call)
        call.response = dict(reversed(call.response.items()))

    bench = run(broken(rewrite))
    assert bench.incidents("page", "warning", "notice") == []


def test_clocks_counters_gauges_and_versions_move_freely():
    rng, level = random.Random(5), [50.0]

    def answer(number, time):
        level[0] *= rng.lognormvariate(0, 0.01)
        release = int((time - START) / (2.3 * DAY))
        return {
            "now": time,
            "served": 40_000 + 31 * number,
            "load": round(level[0], 2),
            "version": f"1.{release}.0",
            "today": {f"2025-03-{3 + int((time - START) // DAY):02}": {"visits": number % 288}},
        }

    assert run(steady(answer, days=12, every=300, request={})).incidents() == []


def test_a_serial_number_in_text_may_gain_a_digit():
    assert run(steady(lambda n, _: {"ticket": f"T-{n + 400}"}, days=2)).incidents() == []


def test_a_field_that_was_always_null_may_get_a_value():
    assert run(steady(lambda n, time: {"n": n % 9, "closed": None if time < ONSET else 5})).incidents() == []


def test_one_odd_record_in_a_polled_list_does_not_page():
    def answer(_, time):
        return [{"name": None if index == 3 and time > ONSET else f"stop {index}"} for index in range(40)]

    [incident] = run(steady(answer, request={"line": 5})).incidents()
    assert loud(incident)[0] == ("type", "[*].name", "warning")


def test_a_new_agent_with_answers_of_its_own_warns_once_and_is_a_habit_after_that():
    def job(day):
        options = {"days": 1 / 24, "every": 240, "start": ONSET + day * DAY, "tool": "catalogue"}
        calls = steady(lambda n, _: healthy()[n].response, agent="archiver", request=UNKNOWN, **options)
        return changed(
            [call for call in calls if isinstance(call.response, dict)], set_field("price", lambda _: None), 0
        )

    [incident] = run(merged(healthy(days=3.75), job(0), job(1))).incidents()
    assert (incident.severity, incident.origin) == ("warning", "caller")
    assert "new agent `archiver`" in incident.story


def test_a_long_break_stays_out_of_the_baseline():
    calls = broken(set_field("position", str), lasting=2 * DAY, days=6, per_day=600)
    again = ONSET + 3 * DAY
    first, second = run(changed(calls, set_field("position", str), again, again + 3 * HOUR)).incidents()
    assert (first.resolution, second.resolution) == ("healed", "healed")
    assert first.resolved_at > ONSET + 2 * DAY
    assert again < second.paged_at < again + HOUR
    assert second.findings[0].baseline_share == 0


@pytest.mark.parametrize("lasting", [4 * DAY, 13 * DAY])
@pytest.mark.parametrize("change", ["type", "rename"])
def test_a_lasting_change_is_adopted_and_its_revert_does_not_page(change, lasting):
    def answer(number, time):
        value = number * 7919 % 1000
        new = {"id": str(value)} if change == "type" else {"key": value}
        return new if ONSET <= time < ONSET + lasting else {"id": value}

    [page] = run(steady(answer, days=5 + lasting / DAY, every=400)).incidents("page")
    assert page.resolution == "adopted"
    assert page.resolved_at == pytest.approx(page.paged_at + 3 * DAY, abs=15 * MINUTE)
