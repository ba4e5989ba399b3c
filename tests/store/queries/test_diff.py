import random
from collections import Counter

import msgspec
import pytest
from genson import SchemaBuilder

from tests.support.stored import START, frame, incident, open_store, outcomes, window
from toolpulse.calls import HOUR, WINDOW
from toolpulse.store.queries import rates
from toolpulse.store.queries.diff import compare, diff
from toolpulse.store.queries.history import fields_and_events
from toolpulse.store.queries.impact import of_field
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject
from toolpulse.store.queries.shapes import Aspect, FieldStats, json_schemas
from toolpulse.store.sqlite import aliases, incidents

SEARCH = Subject("search", "default")


def stats(path, **aspects):
    return FieldStats("response", path, {k: Aspect(sum(v.values()), v) for k, v in aspects.items()})


def changes(before, after):
    body = stats(None, type={"object": 200})
    return [(change.kind, change.field) for change in compare([body, *before], [body, *after])]


def store_ranks(folder, types, saved=()):
    """One window of 100 calls for each entry, which is the type of `rank` in it."""
    times = [START + i * WINDOW for i in range(len(types))]
    counts = [
        row
        for at, kind in zip(times, types, strict=True)
        for row in outcomes(at, "rank", "type", {kind: 100})
    ]
    with open_store(folder) as store:
        windows = frame("windows", [window(at, calls=100) for at in times])
        store.commit({"windows": windows, "outcomes": frame("outcomes", counts)})
        for each in saved:
            incidents.save(store.db, each)


def rank_change(folder, **choices):
    with Reader(folder) as reader:
        return [(change.before, change.after) for change in diff(reader, SEARCH, **choices).changes]


def test_the_latest_calls_are_compared_with_those_before(tmp_path):
    store_ranks(tmp_path, ["number"] * 4 + ["string"])
    assert rank_change(tmp_path) == [({"number": 1}, {"string": 1})]
    assert rank_change(tmp_path, until=START + HOUR) == []


def test_an_open_incident_sets_the_ranges_and_earlier_ones_are_left_out(tmp_path):
    earlier = incident("old", onset=START + WINDOW + 5, resolved_at=START + 2 * WINDOW)
    current = incident("new", onset=START + 3 * WINDOW + 5)
    store_ranks(tmp_path, ["number", "null", "number", "string", "string", "string"], [earlier, current])
    assert rank_change(tmp_path) == [({"number": 1}, {"string": 1})]
    assert rank_change(tmp_path, incident=earlier) == [({"number": 1}, {"null": 1})]


def test_the_baseline_includes_rows_stored_under_earlier_names(tmp_path):
    store_ranks(tmp_path, ["number"] * 4 + ["string"])
    with open_store(tmp_path) as store:
        aliases.add_field(store.db, "search", "default", "response", "rank", "*")
        aliases.add_tool(store.db, "search", "find")
    with Reader(tmp_path) as reader:
        assert [(c.kind, c.field) for c in diff(reader, Subject("find", "default")).changes] == [
            ("type", "*")
        ]


def test_a_fields_course_and_history_span_its_earlier_names(tmp_path):
    store_ranks(tmp_path, ["number"] * 4 + ["string"])
    with open_store(tmp_path) as store:
        aliases.add_field(store.db, "search", "default", "response", "rank", "*")
    [finding] = incident("new", onset=START + 4 * WINDOW).findings
    finding = msgspec.structs.replace(finding, kind="type", field="*", evidence={"observed": {"string": 1}})
    period = Period(START, START + 5 * WINDOW)
    with Reader(tmp_path) as reader:
        assert list(of_field(reader, SEARCH, period, WINDOW, finding).points.values()) == [0, 0, 0, 0, 1]
        assert [(e.field, e.outcome, e.change) for e in fields_and_events(reader, SEARCH, period)[1]] == [
            ("*", "string", "appeared"),
            ("*", "number", "gone"),
        ]


def test_a_parent_that_went_stands_for_its_children():
    before = [
        stats("a", type={"object": 200}),
        stats("a.b", type={"number": 200}),
        stats("ab", type={"null": 200}),
    ]
    after = [stats("c", type={"array": 200}), stats("c[*]", type={"number": 200})]
    assert changes(before, after) == [("removed", "a"), ("removed", "ab"), ("added", "c")]


def test_a_rare_field_that_did_not_turn_up_is_not_called_removed():
    assert changes([stats("rare", type={"string": 2})], []) == []


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("type", {"number": 200}, {"number": 180, "null": 20}),
        ("value", {"ok": 200}, {"OK": 200}),
        ("number", {"1": 100, "2": 100}, {"1024": 100, "2048": 100}),
    ],
)
def test_a_moved_aspect_is_listed(kind, before, after):
    assert changes([stats("x", **{kind: before})], [stats("x", **{kind: after})]) == [(kind, "x")]


def test_samples_of_one_distribution_show_no_change():
    chance = random.Random(1)

    def draw(count):
        drawn = Counter(chance.choices(["1", "2", "4", "8"], [50, 30, 19, 1], k=count))
        return [stats("x", value=drawn, number=drawn)]

    baseline = draw(5_000)
    assert [size for size in (20, 100, 1_000) * 30 if changes(baseline, draw(size))] == []


def test_a_field_is_only_required_if_every_window_required_it(tmp_path):
    def schema_of(*bodies):
        builder = SchemaBuilder()
        for body in bodies:
            builder.add_object(body)
        return builder.to_schema()

    rows = [
        window(START, schema=schema_of({"a": 1})),
        window(START + WINDOW, schema=schema_of({}, {"a": "1"})),
    ]
    with open_store(tmp_path) as store:
        store.commit({"windows": frame("windows", rows)})
    with Reader(tmp_path) as reader:
        merged = json_schemas(reader, SEARCH, Period(START, START + HOUR))
    assert merged["request"] is None
    assert merged["response"]["properties"] == {"a": {"type": ["integer", "string"]}}
    assert "required" not in merged["response"]


def test_rates_over_time_include_quiet_steps(tmp_path):
    store_ranks(tmp_path, ["number"] * 5)
    with Reader(tmp_path) as reader:
        points = rates.over_time(reader, SEARCH, Period(START, START + 3 * HOUR), HOUR)
        assert rates.of_all_tools(reader, START, START + 3 * HOUR, HOUR) == {SEARCH: points}
    assert [(point.start - START, point.calls) for point in points] == [(0, 400), (HOUR, 100), (2 * HOUR, 0)]
