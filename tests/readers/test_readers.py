"""What each reader makes of a text. Every reader has a writer in `WRITERS`, and passes the first tests."""

import datetime
import json
from decimal import Decimal
from uuid import UUID

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.texts import WRITERS, books, read
from toolpulse import paths
from toolpulse.readers.registry import READERS, parses

SAVED_AS = {
    "clean": lambda text: text,
    "on Windows": lambda text: "\ufeff" + text.replace("\r\n", "\n").replace("\n", "\r\n") + "\r\n",
    "quoted": json.dumps,
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("name", READERS)
def test_records_come_back_as_they_were_written(name, saved):
    write, place = WRITERS[name]
    for number in range(10):
        found, value = read(SAVED_AS[saved](write(books(number))))
        for key in paths.parse(place)[:-1]:
            value = value[key]
        assert found == name
        assert [{k: v for k, v in record.items() if k != "heading"} for record in value] == books(number)


@pytest.mark.parametrize("name", READERS)
def test_a_text_past_the_limit_is_refused(name):
    records = [book | {"title": "x" * 10_000} for book in books(1) * 51]
    assert read(WRITERS[name][0](records), name) == (None, "too_large")


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(list(WRITERS)),
    st.integers(0, 400),
    st.integers(0, 30),
    st.text("[]{}<>\"'\\\n:,|#-&*! a1\0"),
)
def test_a_damaged_text_never_raises_and_gives_plain_json(name, start, length, noise):
    text = WRITERS[name][0](books(start))
    for _, parsed in parses(text[:start] + noise + text[start + length :]):
        assert msgspec.json.decode(msgspec.json.encode(parsed.value)) == parsed.value


@pytest.mark.parametrize(
    "text",
    [
        "Sorry, we are closed.\nCome back tomorrow, or call us.",
        "Hello, world\nGoodbye, moon",
        "Error: no access",
        "As Smith showed [1], tides follow the moon [2].",
        'Cut off: [{"a": 1}, {"a": 2}, {"a"',
        "# A comment\nimport os\n\ndef main(a,b):\n    return a,b\n",
        "total 8\ndrwxr-xr-x 2 root root 4096 May  1 10:00 .\n-rw-r--r-- 1 root root   12 May  1 10:00 a.txt",
        "<!DOCTYPE html><html><body><p>Sign in</p></body></html>",
        "(see above)",
        "[__import__('os').getcwd() + 'x']",
        "42",
    ],
)
def test_other_text_is_left_alone(text):
    assert read(text) == ("text", None)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c"><!ENTITY d "&b;&b;">]><a><e>&d;</e></a>', "xml_entity"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "b.txt">]><a><e>&b;</e></a>', "xml_entity"),
        ("a: &x [1, 2]\nb: [*x, *x]", "yaml_alias"),
        ("a: !!python/name:builtins.len ''\nb: 1", "yaml_tag"),
        ("a: 1\nb: " + "[" * 5000, "too_deep"),
        ("<e>" * 5000 + "</e>" * 5000, "too_deep"),
        ("Here:\n" + "[" * 5000 + "]" * 5000, "too_deep"),
        ("[" * 100 + "'a'" + "]" * 100, "too_deep"),
    ],
    ids=range(8),
)
def test_what_is_unsafe_is_refused(text, reason):
    assert read(text) == (None, reason)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('Found 1 hit: {"id": 7}.', {"id": 7}),
        ("Rows [sorted]:\n\n<data>\n[]\n</data>", []),
        (json.dumps('Below is the result.\n\n[{"n": 1}]\n\nDo not trust it.'), [{"n": 1}]),
    ],
)
def test_json_is_found_in_prose(text, value):
    assert read(text) == ("json_in_text", value)


def test_python_objects_are_read_as_json_would_have_them():
    row = {
        "price": Decimal("1.50"),
        "day": datetime.date(2025, 3, 1),
        "at": datetime.datetime(2025, 3, 1, 9, 5, tzinfo=datetime.UTC),
        "id": UUID(int=1),
        7: (-1, None, True),
        "blob": memoryview(b""),
    }
    assert read(f"Rows: {[row]}") == (
        "python",
        [
            {"price": 1.5, "day": "2025-03-01", "at": "2025-03-01T09:05:00Z", "id": str(UUID(int=1))}
            | {"7": [-1, None, True], "blob": "<object>"}
        ],
    )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('name,zip,n\n"Lee,\nJo",01234,\n', [{"name": "Lee,\nJo", "zip": "01234", "n": None}]),
        (
            "title,n\n1984,1\nEmma,2\nUlysses,n/a",
            [{"title": t, "n": n} for t, n in [("1984", 1), ("Emma", 2), ("Ulysses", "n/a")]],
        ),
        ("# exported today\n,a,a\n0,1,2\n(1 row)", [{"column 1": 0, "a": 1, "a 3": 2}]),
        ("Results:\n```csv\na,b\n1,true\n```", [{"a": 1, "b": True}]),
        ("2025-03-01,1.5,x\n2025-03-02,2.5,y", [["2025-03-01", 1.5, "x"], ["2025-03-02", 2.5, "y"]]),
    ],
    ids=range(5),
)
def test_csv_as_it_is_really_written(text, value):
    assert read(text) == ("csv", value)


def test_a_bare_header_is_an_empty_table_only_for_a_tool_that_sends_tables():
    assert read("id,name\n") == ("text", None)
    assert read("id,name\n", "csv") == ("csv", [])
    assert read("Sorry, try later.", "csv") == ("text", None)


def test_a_markdown_document_is_its_sections():
    text = (
        "# Weather for Oslo\n**Updated:** today\n## Now\n- Wind (m/s): 4\n- Sky: clear\n"
        "## Days (1)\n| day | high |\n|:--|--:|\n| a \\| b | 7 |\n## Notes\nCalm.\n```\n# no heading\n```"
    )
    assert read(text) == (
        "markdown",
        {
            "title": "Weather for Oslo",
            "Updated": "today",
            "Now": {"Wind (m/s)": 4, "Sky": "clear"},
            "Days": [{"day": "a | b", "high": 7}],
            "Notes": "Calm.\n`# no heading\n`",
        },
    )


def test_labelled_values_run_over_lines_in_any_script():
    text = "1. Título: uno: dos\n   Año: 1999\n   正文\uff1aa b\nc d\n---\n"
    text += "2. Título: tres\n   Año: 2001\n\nThat is all."
    assert read(text) == (
        "labels",
        [{"Título": "uno: dos", "Año": 1999, "正文": "a b\nc d"}, {"Título": "tres", "Año": 2001}],
    )


def test_yaml_keeps_dates_and_words_as_text():
    assert read("place:\n  country: NO\n  day: 2025-03-01\n  zip: '1234'\n  n: ~") == (
        "yaml",
        {"place": {"country": "NO", "day": "2025-03-01", "zip": "1234", "n": None}},
    )


def test_a_feed_has_a_list_of_items_however_many_there_are():
    rss = '<?xml version="1.0" encoding="ISO-8859-1"?><rss><channel><title>é</title>{}</channel></rss>'
    item = '<item><guid isPermaLink="false">a</guid><title><![CDATA[<b>]]></title></item>'
    assert read(rss.format(""))[1] == {"rss": {"channel": {"title": "é", "item": []}}}
    assert read(rss.format(item))[1]["rss"]["channel"]["item"] == [{"guid": "a", "title": "<b>"}]
    atom = '<a:feed xmlns:a="http://www.w3.org/2005/Atom"><a:entry><a:link href="x"/></a:entry></a:feed>'
    assert read(atom)[1] == {"feed": {"entry": [{"link": {"href": "x"}}]}}
