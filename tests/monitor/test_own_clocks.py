"""Downtime, backlogs and stray dates neither hide a break nor end one."""

import pytest

from benchmarks.simulation import START, changed, set_field
from tests.support.histories import ONSET, after, before, healthy, loud, run, steady
from toolpulse.calls import DAY, HOUR, MINUTE, Call, Condition

BROKEN = changed(healthy(), set_field("position", str), ONSET)
BACK = ONSET + 2 * HOUR
PAGE = [("type", "items[*].position", "page")]


def back_after_two_hours():
    bench = run(before(healthy(), ONSET))
    bench.keep(bench.pipeline.resume(BACK))
    return bench.keep(bench.pipeline.advance(BACK + MINUTE))


def test_a_backlog_that_is_shipped_piece_by_piece_pages_and_is_no_silence():
    bench = back_after_two_hours()
    for piece in range(4):
        bench.run(after(BROKEN, ONSET + piece * HOUR / 2, ONSET + (piece + 1) * HOUR / 2))
        bench.keep(bench.pipeline.advance(BACK + (2 + piece) * MINUTE))
    assert [loud(incident) for incident in bench.incidents()] == [PAGE]
    assert not bench.counts["late_calls", ""]


def test_a_backlog_that_comes_after_fresh_calls_is_not_learned_as_normal():
    fresh = after(BROKEN, BACK + MINUTE)
    bench = back_after_two_hours().run(fresh[:1]).run(after(BROKEN, ONSET, BACK)).run(fresh[1:100])
    [incident] = bench.incidents()
    assert (loud(incident), incident.findings[0].baseline_share) == (PAGE, 0)


@pytest.mark.parametrize("tool", ["stray", "catalogue"])
def test_a_line_dated_2099_ends_no_page_and_raises_no_silence(tool):
    other = steady(lambda n, _: {"n": n % 7}, days=(BACK - START) / DAY)
    bench = run(sorted([*before(BROKEN, BACK), *other], key=lambda call: call.time))
    bench.keep(
        bench.pipeline.ingest([Call(id="x", source="log", time=4e9, tool=tool)], now=START + 300 * DAY)
    )
    assert [(loud(incident), incident.resolved_at) for incident in bench.incidents()] == [(PAGE, None)]


def test_a_stray_date_in_the_past_moves_no_other_tools_clock():
    bench = run(before(BROKEN, BACK)).run([Call(id="x", source="log", time=START + 90 * DAY, tool="stray")])
    assert [(loud(incident), incident.resolved_at) for incident in bench.incidents()] == [(PAGE, None)]


def test_four_days_of_downtime_adopt_nothing():
    bench = run(before(BROKEN, BACK))
    down = Condition(time=BACK, tool="files", kind="server_down", severity="page", lapses=True)
    bench.keep(bench.pipeline.ingest([down], BACK))
    bench.keep(bench.pipeline.resume(BACK + 4 * DAY)).keep(
        bench.pipeline.advance(BACK + 4 * DAY + 20 * MINUTE)
    )
    assert [(i.tool, i.resolved_at) for i in bench.incidents()] == [("catalogue", None), ("files", None)]
