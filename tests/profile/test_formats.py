import pytest

from toolpulse.profile.formats import FORMATS, could_be_enum_value, format_numbers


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


def test_only_short_words_could_be_enum_values():
    assert all(map(could_be_enum_value, ["active", "IN_PROGRESS", "us-east-1", "", "Émis"]))
    assert not any(map(could_be_enum_value, ["v2.1", "1.2.3", "9f86d08", "order-12345", "42", "word " * 20]))
