"""What `toolpulse tools` says it can detect, and how soon, holds in simulation."""

from statistics import median

import pytest

from benchmarks.detection import BREAKS, simulate


@pytest.mark.parametrize("per_day", [300, 2000])
def test_stated_delays_are_near_the_measured_ones_and_nothing_is_false(per_day):
    results = simulate(per_day, tools=1, weeks=0.3, breaks=7)
    ratios = {name: median(results.measured[name]) / median(results.stated[name]) for name in BREAKS}
    assert {name: ratio for name, ratio in ratios.items() if not 1 / 3 < ratio < 3} == {}
    assert (results.false_pages, results.false_warnings) == (0, 0)
