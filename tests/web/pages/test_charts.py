from tests.support.stored import START
from toolpulse.calls import DAY, HOUR
from toolpulse.store.queries.scope import Period
from toolpulse.web.pages.charts import Span, Timeline, spark


def test_bars_are_placed_by_time_and_coloured_only_within_a_span():
    timeline = Timeline(Period(START, START + 4 * HOUR), [Span(START + 2.5 * HOUR, START + DAY, "page")])
    points = {START: 0.0, START + HOUR: None, START + 2 * HOUR: 5.0, START + 3 * HOUR: 10.0}
    row = timeline.row("Calls", points, HOUR, str, hit=True)
    assert [(bar.x, bar.height, bar.hit) for bar in row.bars] == [
        (0, 0, False),
        (50, 43, True),
        (75, 86, True),
    ]
    assert row.peak == "up to 10.0"


def test_ticks_fall_on_round_times_and_name_the_day_at_midnight():
    ticks = Timeline(Period(START - 2.4 * HOUR, START + 2.4 * HOUR)).ticks()
    assert [label for _, label in ticks] == ["22:00", "23:00", "May 20", "01:00", "02:00"]


def test_a_sparkline_keeps_a_small_rate_small():
    assert spark([None, 0.0, 0.02], scale=0.2) == ("M2 100v-10h0.84V100z", 3)
    assert spark([]) == ("", 1)
