"""Fields that are read from text and rows are watched as JSON's are."""

import json
import random
from copy import deepcopy
from functools import cache

import pytest

from benchmarks.simulation import START, Bench
from tests.support.histories import loud, settings, steady
from tests.support.texts import WORDS, WRITERS, as_csv, as_labels, as_table, books
from toolpulse.calls import DAY, HOUR

ONSET = START + DAY + 2 * HOUR
EVERY = 45


def calls(answer, start, hours, **labels):
    return steady(lambda _, time: answer(int(time)), days=hours / 24, every=EVERY, start=start, **labels)


def daily(answer, start, days, **labels):
    """A few busy windows a day, since closing windows is most of the cost."""
    return [call for day in range(days) for call in calls(answer, start + day * DAY, 1.25, **labels)]


@cache
def learned(answer, **labels):
    return Bench(settings()).run(daily(answer, START, 2, **labels))


@cache
def writing(write):
    return lambda number: write(books(number))


def after_change(healthy, changed, hours=0.5):
    return deepcopy(learned(healthy)).run(calls(changed, ONSET, hours))


def only(bench):
    [incident] = [incident for incident in bench.incidents() if incident.severity != "notice"]
    return incident


def renamed(number):
    return [{"name" if key == "title" else key: value for key, value in b.items()} for b in books(number)]


@pytest.mark.parametrize("name", WRITERS)
def test_a_renamed_field_pages_by_name(name):
    write, place = WRITERS[name]
    incident = only(after_change(writing(write), lambda number: write(renamed(number))))
    assert loud(incident) == [("renamed", f"{place}.title", "page")]


@pytest.mark.parametrize("name", ["csv", "markdown_table", "python", "json_in_text", "xml"])
def test_answers_with_no_records_are_empty(name):
    write, _ = WRITERS[name]
    incident = only(after_change(writing(write), lambda _: write([])))
    assert [kind for kind, _, severity in loud(incident) if severity == "page"] == ["empty_rate"]


def test_a_column_of_csv_has_a_type_and_a_size():
    def with_pages(change):
        return lambda number: as_csv([book | {"pages": change(book["pages"])} for book in books(number)])

    incident = only(after_change(writing(as_csv), with_pages("{} pp".format)))
    assert loud(incident) == [("type", "[*].pages", "page")]
    incident = only(after_change(writing(as_csv), with_pages(lambda pages: pages * 1000)))
    assert loud(incident) == [("distribution", "[*].pages", "warning")]


@pytest.mark.parametrize(
    ("columns", "found"),
    [
        (["title", "isbn", "pages", "shelf"], [[("column_moved", "[*].pages", "page")]]),
        (["pages", "shelf"], [[("missing", "[*].title", "page")]]),
        (["title", "pages", "shelf", "isbn"], []),
    ],
)
def test_a_column_of_csv_pages_once_if_it_moves_others(columns, found):
    bench = after_change(
        writing(as_csv), lambda n: as_csv([{c: b.get(c, 7) for c in columns} for b in books(n)])
    )
    assert list(map(loud, bench.incidents())) == found


def html(_):
    return "<!DOCTYPE html><p>Sign in"


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (as_csv, as_table, "from CSV to a Markdown table"),
        (as_csv, WRITERS["csv_semicolons"][0], "from CSV to CSV with semicolons"),
        (as_csv, html, "from CSV to HTML"),
        (as_csv, lambda records: {"rows": records}, "from string to object"),
        (repr, WRITERS["yaml"][0], "from a Python literal to YAML"),
        (repr, lambda records: repr({"books": records}), "from array to object"),
        (list, json.dumps, "from array to string (JSON in a string)"),
        (list, repr, "from array to string"),
    ],
)
def test_a_change_of_format_is_one_finding_that_heals(before, after, said):
    bench = after_change(writing(before), lambda number: after(books(number)))
    [finding] = [finding for finding in only(bench).findings if finding.severity != "notice"]
    assert (finding.severity, finding.field) == ("page", None) and said in finding.summary
    assert only(bench.run(calls(writing(before), ONSET + HOUR, 1.5))).resolution == "healed"


def test_a_new_format_that_lasts_is_read_and_raises_nothing_more():
    bench = deepcopy(learned(writing(lambda records: repr({"all": records}))))
    bench.run(daily(writing(WRITERS["yaml"][0]), ONSET, 6))
    assert only(bench).resolution == "adopted"
    bench.run(calls(lambda number: WRITERS["yaml"][0](renamed(number)), ONSET + 6 * DAY, 0.5))
    assert loud(bench.incidents()[-1]) == [("renamed", "books[*].title", "page")]


@pytest.mark.parametrize(("write", "found"), [(list, "content_type"), (as_csv, "type")])
def test_a_content_type_is_a_finding_only_where_the_format_stays(write, found):
    bench = deepcopy(learned(writing(list), media_type="application/json"))
    bench.run(calls(writing(write), ONSET, 0.5, media_type="text/plain"))
    assert [kind for kind, _, _ in loud(only(bench))] == [found]


def test_one_odd_answer_adds_no_fields():
    bench = after_change(writing(as_csv), lambda _: as_labels([{"Status": "busy", "Wait": 5}]), hours=0.02)
    assert bench.incidents() == []
    [tool] = bench.pipeline.tools.values()
    fields = tool.detection.profiler.vocabulary.root("response").descendants()
    assert {field.name for field in fields} == {"[*]", "[*].title", "[*].pages", "[*].shelf"}


@pytest.mark.parametrize("write", [as_csv, repr, lambda rows: [list(row.values()) for row in rows]])
def test_columns_that_follow_the_query_raise_nothing(write):
    def query(number, tables):
        rng = random.Random(number)
        table = rng.choice(tables)
        columns = ["id", *(f"{table}_{word}" for word in rng.sample(WORDS[:5], rng.randint(2, 4)))]
        return write([{c: rng.choice([rng.randrange(99), "a b"]) for c in columns} for _ in range(3)])

    bench = after_change(
        lambda number: query(number, ["user", "order"]),
        lambda number: query(number, ["city"]) if write not in (as_csv, repr) else write(books(number)),
    )
    assert bench.incidents() == []


def test_a_reader_of_files_may_meet_a_new_format():
    def file(number):
        return random.Random(number).choice([as_table, WRITERS["yaml"][0], lambda _: "a b c"])(books(number))

    assert [i for i in after_change(file, writing(as_csv)).incidents() if i.severity == "page"] == []


def candles(number):
    rng = random.Random(number)
    prices = [sorted(rng.uniform(97, 103) for _ in range(2)) for _ in range(12)]
    return {"rows": [[rng.choice(WORDS), high, low, rng.randrange(10**4, 10**5)] for low, high in prices]}


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda row: [*row[:3], str(row[3])], ("type", "rows[*][3]", "page")),
        (lambda row: row[:3], ("missing", "rows[*][3]", "page")),
        (lambda row: [*row[:3], row[3] * 1000], ("distribution", "rows[*][3]", "warning")),
        (lambda row: [row[0], row[2], row[1], row[3]], ("column_order", "rows[*][2]", "warning")),
    ],
)
def test_each_column_of_a_row_is_a_field(change, found):
    incident = only(
        after_change(candles, lambda number: {"rows": list(map(change, candles(number)["rows"]))})
    )
    assert [each for each in loud(incident) if each[1] != "rows[*]" and each[0] != "relation"] == [found]
