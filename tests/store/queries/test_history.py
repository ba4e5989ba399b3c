from tests.support.stored import START, frame, open_store, outcomes, window
from toolpulse.calls import WINDOW
from toolpulse.store.queries.history import fields_and_events
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject
from toolpulse.store.queries.shapes import field_table

WINDOWS = 40


def events(folder, types_in, errors_in=lambda n: 0, since=0):
    """`types_in(n)` maps fields to their types' counts in window n, of 50 calls."""
    starts = [START + n * WINDOW for n in range(WINDOWS)]
    windows = [window(at, calls=50, errors=errors_in(n)) for n, at in enumerate(starts)]
    fields = [(at, *item) for n, at in enumerate(starts) for item in types_in(n).items()]
    rows = [row for at, field, counts in fields for row in outcomes(at, field, "type", counts)]
    with open_store(folder) as store:
        store.commit(
            {"windows": frame("windows", windows), "outcomes": frame("outcomes", rows)}, lambda db: None
        )
    with Reader(folder) as reader:
        period = Period(START + since * WINDOW, START + WINDOWS * WINDOW)
        fields, found = fields_and_events(reader, Subject("search", "default"), period)
        assert fields == field_table(reader, Subject("search", "default"), period)
    return [((event.time - START) / WINDOW, event.field, event.outcome, event.change) for event in found]


def test_a_change_that_heals_is_two_moments(tmp_path):
    assert events(tmp_path, lambda n: {"rank": {"string" if 10 <= n < 20 else "number": 50}}) == [
        (20, "rank", "number", "appeared"),
        (20, "rank", "string", "gone"),
        (10, "rank", "string", "appeared"),
        (10, "rank", "number", "gone"),
    ]


def test_a_change_at_the_start_of_a_range_is_seen_against_what_came_before(tmp_path):
    def types_in(n):
        return {"rank": {"string" if 10 <= n < 20 else "number": 50}}

    assert events(tmp_path, types_in, since=20) == [
        (20, "rank", "number", "appeared"),
        (20, "rank", "string", "gone"),
    ]


def test_a_new_object_stands_for_its_contents(tmp_path):
    added = {"meta": {"object": 50}, "meta.id": {"number": 50}, "metal": {"number": 50}}
    assert events(tmp_path, lambda n: added if n >= 30 else {}) == [
        (30, "meta", "object", "appeared"),
        (30, "metal", "number", "appeared"),
    ]


def test_a_rare_field_does_not_come_and_go(tmp_path):
    assert events(tmp_path, lambda n: {"note": {"string": 4}} if n % 5 == 3 else {}) == []


def test_an_outage_is_no_change_of_schema(tmp_path):
    down = range(10, 20)
    assert (
        events(tmp_path, lambda n: {} if n in down else {"id": {"number": 50}}, lambda n: 50 * (n in down))
        == []
    )
