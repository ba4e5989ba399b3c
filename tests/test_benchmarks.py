"""Each part of the benchmark still runs, at a size that says nothing of speed: `pytest -m long` this file."""

import pytest

from benchmarks.__main__ import PARTS, PARTS_BY_NAME_ONLY, run_part
from benchmarks.figures import Figure, at_least, table, under
from tests.support.programs import require


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("part", PARTS + PARTS_BY_NAME_ONLY)
def test_a_part_runs(part):
    for program in ("nginx", "wrk", "nats-server"):
        require(program)
    figures, finished = run_part(part, 0.001)
    assert figures and finished


def test_a_missed_target_is_shown():
    figures = [Figure("a", 0.9, "×", at_least(1)), Figure("b", 0.9, "s", under(1)), Figure("c", 1234.5)]
    assert table(figures).splitlines()[2:] == [
        "| a | 0.9× | 1× or more | **no** |  |",
        "| b | 0.9 s | under 1 s | yes |  |",
        "| c | 1,234 |  |  |  |",
    ]
