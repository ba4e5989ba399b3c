"""Tools with too few calls for the fast test."""

from statistics import median

import pytest

from tests.support.histories import after, before, run
from tests.support.sessions import (
    article,
    at,
    listing,
    only_finding,
    record,
    sessions,
    sessions_until,
    status,
    words,
)
from tests.support.texts import as_csv, as_table, books
from toolpulse.calls import HOUR, MINUTE
from toolpulse.detect import reach


def edited(edit):
    def answer(rng, asked):
        body = record(rng, asked)
        edit(body)
        return body

    return answer


BREAKS = {
    "type": edited(lambda body: body["owner"].update(age="40")),
    "missing": edited(lambda body: body.pop("id")),
    "renamed": edited(lambda body: body.update(number=body.pop("id"))),
    "error_rate": lambda *_: OSError("refused"),
    "error_body": lambda *_: {"ok": False},
    "empty_rate": lambda *_: {},
}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("kind", BREAKS)
def test_a_break_after_fifteen_sessions_is_one_page_that_heals(kind, labelled):
    finding = only_finding(run(sessions(record, 36, {15: BREAKS[kind], 28: record}, labelled=labelled)))
    assert (finding.kind, finding.severity, finding.ending) == (kind, "page", "healed")
    assert (finding.onset, sessions_until(finding, 15)) == (at(15), 9)


def table(columns, write=as_csv):
    return lambda rng, _: write([{c: book[c] for c in columns} for book in books(rng.randrange(999))])


def dated(layout):
    return lambda rng, _: {"id": rng.randrange(999), "due": layout.format(rng.randint(10, 28))}


@pytest.mark.parametrize(
    ("kind", "usual", "later"),
    [
        ("format", dated("2025-03-{}"), dated("{}/03/2025")),
        ("format", table(["title", "pages"]), table(["title", "pages"], as_table)),
        ("column_moved", table(["title", "pages"]), table(["title", "shelf", "pages"])),
        ("empty_rate", table(["title", "pages"], repr), lambda *_: "[]"),
    ],
)
def test_formats_and_columns_are_watched_too(kind, usual, later):
    finding = only_finding(run(sessions(usual, 40, {30: later})))
    assert (finding.kind, finding.severity) == (kind, "page")


def test_a_longer_past_makes_it_quicker():
    delays = [
        sessions_until(only_finding(run(sessions(record, n + 10, {n: BREAKS["type"]}))), n)
        for n in (15, 30, 60)
    ]
    assert delays == [9, 6, 5]


def test_a_tool_learns_until_its_fifteenth_session_however_many_calls_they_hold():
    assert (status(run(sessions(record, 14))).needs, status(run(sessions(record, 15))).state) == (
        "1 more session",
        "watching",
    )
    assert status(run(sessions(record, 100, every=10))).state == "learning"


def test_optional_fields_and_usual_errors_raise_nothing():
    def answer(rng, asked):
        body = record(rng, asked) | {words(rng, 1): None} | ({"note": 1} if rng.random() < 0.8 else {})
        return OSError("no such record") if rng.random() < 0.3 else body

    assert [run(sessions(answer, 120, seed=seed)).incidents() for seed in range(4)] == [[]] * 4


def test_another_variant_of_a_tagged_object_only_warns():
    def parent(tag, key):
        return lambda rng, _: {"parent": {"type": tag, key: rng.randrange(999)}}

    found = [
        run(sessions(parent("page", "page"), 40, {30: parent(tag, "block")})) for tag in ("block", "page")
    ]
    assert [only_finding(bench).severity for bench in found] == ["warning", "page"]


def test_one_long_session_is_not_many():
    calls = sessions(record, 60, {40: BREAKS["error_rate"]}, every=20 * MINUTE)
    for call in after(calls, at(40, 20 * MINUTE)):
        call.session = "stuck"
    assert run(calls).incidents() == []


def test_a_tool_whose_sessions_last_for_days_is_watched_too():
    calls = sessions(record, 40, {30: BREAKS["type"]})
    for call in calls:
        call.session = "desktop"
    assert only_finding(run(calls)).severity == "page"


def test_a_polled_list_may_run_empty_or_get_a_record_without_a_field():
    for later in ({"fires": []}, {"fires": [{"acres": 3}]}):
        usual = {"fires": [{"acres": 9, "county": "Inyo"}]}
        calls = sessions(lambda *_, a=usual: a, 40, {25: lambda *_, a=later: a}, request=lambda *_: {})
        assert run(calls).incidents() == []


def test_an_accepted_change_is_normal_and_another_break_pages():
    calls = sessions(
        record, 70, {20: BREAKS["type"], 60: edited(lambda body: body["owner"].update(age=[40]))}
    )
    bench = run(before(calls, at(30)))
    bench.keep(bench.pipeline.accept({only_finding(bench).id}, at(30)))
    accepted, second = bench.run(after(calls, at(30))).incidents()
    assert (accepted.resolution, second.severity, second.findings[0].after) == ("accepted", "page", "array")


@pytest.mark.parametrize(
    ("answer", "covered"),
    [
        (record, [reach.EVERY_CALL, reach.TAKEOVER, reach.ALL_ERRORS]),
        (listing, [reach.LABEL, reach.TAKEOVER, reach.ALL_ERRORS]),
        (table(["title", "pages"]), [reach.EVERY_CALL, reach.TAKEOVER, reach.ALL_ERRORS]),
        (article, [reach.TAKEOVER, reach.ALL_ERRORS]),
    ],
)
def test_a_tool_is_promised_only_what_it_is_watched_for_and_as_soon_as_it_is_found(answer, covered):
    stated = status(run(sessions(answer, 30))).reach
    assert [each.change for each in stated] == covered
    finding = only_finding(run(sessions(answer, 40, {30: BREAKS["error_rate"]})))
    assert abs(finding.detected_at - finding.onset - median(each.seconds for each in stated)) <= HOUR
