import numpy as np
import pytest

from tests.support.dashboard import SEARCH
from toolpulse.profile import bins
from toolpulse.web.pages import bodies, ranges


def range_of(value, whole):
    [number] = bins.bins_of(np.array([float(value)]))
    return ranges.of_bin(float(bins.label(number)), whole)


@pytest.mark.parametrize(
    ("count", "shown"),
    [(0, "0"), (1, "1"), (2, "2"), (3, "3"), (7, "6 to 7"), (8, "8 to 11"), (63, "46 to 63")],
)
def test_a_count_is_shown_as_the_whole_numbers_of_its_bin(count, shown):
    assert range_of(count, whole=True) == shown


def test_any_number_lies_in_the_range_that_is_shown_for_it():
    dice = np.random.default_rng(1)
    drawn = dice.choice([-1, 1], 500) * 10 ** dice.uniform(-12, 32, 500)
    for value in [*drawn, *(2.0**power for power in range(-5, 40)), 2026, -1, 1e-300]:
        for whole in {False, value == round(value)}:
            bounds = [float(each.replace(",", "")) for each in range_of(value, whole).split(" to ")]
            assert bounds[0] <= value <= bounds[-1]


def test_a_tool_shows_its_open_page_and_its_usual_values(client):
    page = client.get("/tool", params={"name": SEARCH}).text
    assert "3 items" in page
    assert "badge page solid" in page.partition("<h1>")[0]


def test_an_example_that_is_text_keeps_its_lines():
    assert [line.text for line in bodies.lines('Tides\n\nHigh at "noon"', [])] == [
        "Tides",
        "",
        'High at "noon"',
    ]
