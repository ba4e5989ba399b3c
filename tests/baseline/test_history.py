"""The history's running sums and shortcuts give what a look at every row would."""

import random

import numpy as np
import pytest

from toolpulse.baseline.history import EVERY_ROW, History
from toolpulse.calls import DAY, HOUR, WINDOW


def test_it_gives_back_every_share_that_it_can_hold():
    shares = np.arange(0x7C00, dtype="<u2").view("<f2").astype(float)
    history = History()
    history.add(0.0, shares * 4, 4)
    assert (history.totals(len(shares)) == shares * 4).all()


@pytest.mark.parametrize("gap", [1, 5, 60])
def test_running_sums_are_exactly_those_of_a_restart(gap):
    rng, history, saved, time, width = random.Random(gap), History(), {}, 0.0, 3
    for step in range(900):
        time, calls = time + WINDOW * rng.randint(1, gap), rng.choice([1, 3, 70, 20_000])
        width += step % 50 == 0
        counts = np.array(
            [rng.randint(0, calls) * (rng.random() < 0.7**cell) for cell in range(width)], float
        )
        history.add(time - rng.choice([0, 0, 0, 8 * WINDOW]), counts, calls)
        history.age(time + WINDOW, lambda leaving: None)
        if step % 97 == 0:
            history.erase([1, 2], time - 3 * HOUR)
            history.forget(time - DAY, time - DAY + HOUR)
        if step % 333 == 332:
            history.keep_cells(np.delete(np.arange(width), 1))
            width -= 1
        if len(cells := history.totals(width).nonzero()[0]):
            seen = [column.nonzero()[0] for column in history.columns(cells).T]
            lasting = [history.ends[rows[-1]] - history.starts[rows[0]] >= DAY for rows in seen]
            assert history.seen_over(cells, DAY).tolist() == lasting
        if step % 20 == 0:
            saved |= history.unsaved_rows()
            history.mark_saved()
            restarted = History([row for row in saved.values() if row])
            assert (restarted.totals(width) == history.totals(width)).all()
            assert (restarted.rows(EVERY_ROW, width) == history.columns(np.arange(width))).all()


def test_expected_calls_follow_the_time_of_day():
    history = History()
    for day in range(4):
        history.add(day * DAY + 9 * HOUR, np.ones(1), 40 + 20 * (day % 2), HOUR)
    today = 4 * DAY
    assert history.expected_calls(today + 9 * HOUR, today + 9.5 * HOUR) == pytest.approx(25)
    assert history.expected_calls(today + 11 * HOUR, today + 23 * HOUR) == 0
