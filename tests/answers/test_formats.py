import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolpulse.answers.formats import FORMATS, could_be_enum_value, format_numbers, shared_format

PIECES = [
    "https://a",
    "2025-03-03",
    "T10:00",
    "Z",
    "3/3/25",
    "12",
    ".5",
    "a",
    "@b.c",
    "{}",
    "[",
    "<html",
    " ",
    "\0",
]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("https://example.com/a", "url"),
        ("2025-03-03T10:00:00.120Z", "datetime"),
        ("2025-03-03 10:00:00+01:00", "datetime"),
        ("2025-03-03T10:00", "datetime without zone"),
        ("2025-03-03", "date"),
        ("03/03/2025", "local date"),
        ("Mon, 03 Mar 2025 10:00:00 GMT", "mail date"),
        ("0f8fad5b-d9cb-469f-a165-70867728950e", "uuid"),
        ("-12.5", "number"),
        ("a.b@example.com", "email"),
        ('{"a": 1}', "json"),
        ("[1, 2]", "json"),
        ("\n<HTML>", "html"),
        ("", "empty"),
        ("[1] A footnote", "text"),
        ("1.2.3", "text"),
        ("12\n", "text"),
    ],
)
def test_formats(text, name):
    assert FORMATS[format_numbers([text])[0]] == name
    assert shared_format([text, text]) == name


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=3).map("".join), min_size=1, max_size=3))
def test_a_shared_format_is_the_format_of_each(strings):
    each = {FORMATS[number] for number in format_numbers(strings)}
    alike = len(each) == 1 and "\0" not in "".join(strings)
    assert shared_format(strings) == (each.pop() if alike else None)


def test_only_short_words_could_be_enum_values():
    assert all(map(could_be_enum_value, ["active", "IN_PROGRESS", "us-east-1", "", "Émis"]))
    assert not any(map(could_be_enum_value, ["v2.1", "1.2.3", "9f86d08", "order-12345", "42", "word " * 20]))
