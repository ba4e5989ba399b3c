import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolpulse.paths import ANY_KEY, ITEM, WHOLE_BODY, contains, is_data_key, parse, render


@settings(derandomize=True, database=None)
@given(
    st.lists(st.sampled_from([ITEM, ANY_KEY]) | st.text('ab.[]*"$`\\ \n', max_size=4), max_size=4).map(tuple)
)
def test_a_rendered_path_parses_back(path):
    assert parse(render(path) or WHOLE_BODY) == path


def test_rendering():
    assert render(("results", ITEM, "rank")) == "results[*].rank"
    assert render(("prices", ANY_KEY, "a.b")) == 'prices.*["a.b"]'


@pytest.mark.parametrize("field", ["a..b", "results[-1]", "a["])
def test_a_bad_path_is_refused(field):
    with pytest.raises(ValueError, match="not a field path"):
        parse(field)


def test_a_path_contains_those_below_it():
    assert contains(parse("a"), parse("a[*].b"))
    assert contains(parse("a.x.b"), parse("a.*.b"))
    assert not contains(parse("a"), parse("ab"))
    assert not contains(parse("a.*"), parse("a[*]"))


def test_ids_and_dates_are_data_but_names_with_digits_are_not():
    assert all(map(is_data_key, ["17", "2025-03-03", "SKU-123456", "a@example.com", "1.2.0"]))
    assert not any(map(is_data_key, ["sha256", "iso_3166_1", "p99", "24h", "@type", "1. open"]))
