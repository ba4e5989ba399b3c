import json

import pytest

from tests.support.stored import calls, open_store
from toolpulse.errors import ToolPulseError
from toolpulse.store.queries.adhoc import ask
from toolpulse.store.queries.reader import Reader

TIME = "TIMESTAMPTZ '2026-05-26 05:17:00.12+02'"
ISO = "2026-05-26T03:17:00.120000+00:00"


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with open_store(folder) as store:
        store.commit({"calls": calls(5_000)})
    with Reader(folder) as opened:
        yield opened


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (TIME, ISO),
        (f"[{{'at': {TIME}, 'it''s': [{TIME}]}}, NULL]", [{"at": ISO, "it's": [ISO]}, None]),
        ("'infinity'::TIMESTAMPTZ", "infinity"),
        ("['nan'::DOUBLE, 'inf', 1.5]", [None, None, 1.5]),
        ("(2 ** 100)::HUGEINT", 2**100),
        ("1.25::DECIMAL(5, 2)", 1.25),
        ("MAP {1: 'a'}", {"1": "a"}),
        ("""'{"a": 1}'::JSON""", {"a": 1}),
        ("'NaN'", "NaN"),
        ("NULL", None),
    ],
)
def test_values_become_plain_json(reader, expression, expected):
    assert list(ask(reader, f"SELECT {expression}").rows) == [[expected]]


def test_every_duckdb_type_gives_valid_json(reader):
    answer = ask(reader, "FROM test_all_types()")
    assert len(json.loads(json.dumps(list(answer.rows), allow_nan=False))) == 3
    assert len(answer.columns) > 40


def test_all_rows_come_in_the_order_asked_for(reader):
    times = [time for (time,) in ask(reader, "SELECT time FROM calls ORDER BY time DESC; -- newest").rows]
    assert len(times) == 5_000
    assert times == sorted(times, reverse=True)


def test_repeated_column_names_are_told_apart(reader):
    answer = ask(reader, "SELECT 1 AS a, 2 AS a")
    assert (answer.columns, list(answer.rows)) == (["a", "a_1"], [[1, 2]])


@pytest.mark.parametrize(
    "query",
    [
        "SHOW TABLES",
        "DESCRIBE calls",
        "SUMMARIZE calls",
        "PIVOT calls ON status USING count(*) GROUP BY tool",
        "EXPLAIN SELECT 1",
        "explain analyze FROM calls",
    ],
)
def test_other_ways_to_read_are_allowed(reader, query):
    assert list(ask(reader, query).rows)


@pytest.mark.parametrize(
    "query",
    [
        "DROP VIEW calls",
        "COPY calls TO '{file}'",
        "SELECT 1; COPY calls TO '{file}'",
        "EXPLAIN ANALYZE COPY calls TO '{file}'",
        "ATTACH '{file}'",
        "",
    ],
)
def test_anything_but_one_reading_query_is_refused(reader, query, tmp_path):
    with pytest.raises(ToolPulseError, match=r"only reads|one query"):
        ask(reader, query.format(file=tmp_path / "written"))
    assert not (tmp_path / "written").exists()


def test_an_error_while_the_query_runs_is_explained(reader):
    for rows in (1, 1_100_000):
        with pytest.raises(ToolPulseError, match="boom"):
            list(ask(reader, f"SELECT if(range = {rows - 1}, error('boom'), 1) FROM range({rows})").rows)


def test_an_unknown_view_lists_the_real_ones(reader):
    with pytest.raises(ToolPulseError, match="The views are actions, affected_calls, aliases, calls"):
        ask(reader, "FROM requests")
