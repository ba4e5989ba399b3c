import numpy as np
import pytest

from tests.support.dashboard import SEARCH
from toolpulse.profile import bins
from toolpulse.web.pages.fields import _whole_numbers


@pytest.mark.parametrize(
    ("count", "shown"),
    [(0, "0"), (1, "1"), (2, "2"), (3, "3"), (7, "6 to 7"), (8, "8 to 11"), (63, "46 to 63")],
)
def test_a_count_is_shown_as_the_whole_numbers_of_its_bin(count, shown):
    [number] = bins.bins_of(np.array([count]))
    assert _whole_numbers(float(bins.label(number))) == shown


def test_a_tool_shows_its_open_page_and_its_usual_values(client):
    page = client.get("/tool", params={"name": SEARCH}).text
    assert "3 items" in page
    assert "badge page solid" in page.partition("<h1>")[0]
