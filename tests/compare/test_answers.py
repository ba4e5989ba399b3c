"""What two old answers and a new one amount to."""

import random
import uuid

import pytest

from tests.support.texts import WORDS, WRITERS, as_csv, books
from toolpulse.compare.answers import answer_changes
from toolpulse.compare.fields import index
from toolpulse.compare.records import BREAK, Answer


def changes(old, new, again=None, arguments=None):
    olds, news = (
        [each if isinstance(each, Answer) else Answer(each) for each in side]
        for side in ([old, old if again is None else again], [new])
    )
    return answer_changes(olds, news, arguments, index(each.body for each in olds))


def breaks(*answers):
    return [change.summary for change in changes(*answers) if change.severity == BREAK]


HITS = {"hits": [{"id": 1}], "offset": 0, "limit": 20, "processingTimeMs": 0, "query": "tides"}
NOTHING = "the call found something before, and nothing now"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            {"a": [{"rank": 1}]},
            {"a": [{"rank": "1"}]},
            "`a[*].rank` changed from number to string (a number in a string)",
        ),
        ({"ok": True}, {"ok": 1}, "`ok` changed from boolean to number"),
        ({"name": "Ada"}, {"name": None}, "`name` changed from string to null"),
        ({"a": 1, "b": "x"}, {"a": 1}, "`b` is missing"),
        (
            [{"a": 1, "b": None}, {"a": 2, "b": 3}],
            [{"a": 1}, {"a": 2, "b": 3}],
            "`[*].b` is missing from some items",
        ),
        (
            HITS | {"nbHits": 1},
            HITS | {"estimatedTotalHits": 1, "page": 1},
            "`nbHits` was renamed to `estimatedTotalHits`",
        ),
        ({"total": 4, "x": 1}, {"meta": {"total": 4}, "x": 1}, "`total` moved to `meta.total`"),
        (
            {"a": 1, "b": 2},
            {"data": {"a": 1, "b": 2}},
            "the fields of the answer moved into `data` (`a` and `b`)",
        ),
        ([1], {"items": [1]}, "the answer changed from array to object (its items are now in `items`)"),
        ({"rows": [[1, "a"]]}, {"rows": [{"id": 1, "n": "a"}]}, "`rows[*]` changed from array to object"),
        ([[1, 5], [2, 6]], [[5, 1], [6, 2]], "`[*][0]` moved to `[*][1]`"),
        ([[1, 5, 7]], [[1, 5]], "`[*]` had 3 columns, and now has 2"),
        (
            {"at": "2026-01-02T03:04:05Z"},
            {"at": "01/02/2026"},
            "`at` changed format from datetime to local date",
        ),
        (
            {"at": 1780000000},
            {"at": 1780000001000},
            "`at` changed format from epoch seconds to epoch milliseconds",
        ),
        (
            {"state": "in_progress"},
            {"state": "IN-PROGRESS"},
            "`state` was `in_progress`, and is now `IN-PROGRESS`",
        ),
        (
            {"price": 19.99},
            {"price": 1999},
            "`price` was `19.99`, and is now `1999` (100× larger, as in another unit)",
        ),
        (HITS, HITS | {"hits": []}, f"{NOTHING} (`hits` had 1 item)"),
        ({"a": [1, 2], "b": [1]}, {"a": [], "b": [1]}, "`a` had 2 items, and is now empty"),
        ([1], [], f"{NOTHING}: `[]`"),
        ("/data/a.txt", "No matches found", f"{NOTHING}: `No matches found`"),
        ("/data/a.txt", "Keine Treffer", "the text's layout changed from `/data/a.txt` to `Keine Treffer`"),
        (
            "Saved the note",
            "Notiz gespeichert",
            "the answer was `Saved the note`, and is now `Notiz gespeichert`",
        ),
        ({"a": 1}, {"error": "no"}, 'the call now gives an error as a success: `{"error":"no"}`'),
        ("5", "TypeError: bad", "the call now gives an error as a success: `TypeError: bad`"),
        ({"a": 1}, "<html>Sign in</html>", "the answer changed format from JSON to HTML"),
        ("Brest is calm", {"calm": True}, "the answer changed format from plain text to JSON"),
        ("a,b\n1,2\n3,4", "b,a\n2,1\n4,3", "`[*].a` moved from column 1 to 2"),
        ("Name: Ada\nAge: 36", "Name: Ada\nYears: 36", "`Age` was renamed to `Years`"),
        ("Results:\none\ntwo", "Matches:\none\ntwo", "the label `Results` is gone (`Matches` is new)"),
        (
            "[FILE] a.txt\n[DIR] docs",
            "a.txt\ndocs/",
            "the text's layout changed from `[FILE] a.txt` to `a.txt`",
        ),
        (
            "Found 3 files\nx\ny",
            "3 matches\nx\ny",
            "the text's layout changed from `Found 3 files` to `3 matches`",
        ),
        ("café au lait", "cafÃ© au lait", "the answer's text is garbled"),
        (
            Answer({}, status=200),
            Answer("gone", status=410),
            "the call worked before, and now fails: HTTP 410 `gone`",
        ),
        (Answer(status=404), Answer(status=500), "the error was HTTP 404, and is now HTTP 500"),
        (
            Answer(error="No such file"),
            Answer("Error: no such file"),
            "the error `Error: no such file` now comes as a success",
        ),
        (Answer("Done", {"a": 1}), Answer("Done"), "the answer is no longer in `structuredContent`"),
        (Answer("Here", parts=("image",)), Answer("Here"), "the answer is no longer in `image`"),
        (Answer({"a": 1}, {"a": 1}), Answer({"a": "x"}, {"a": "x"}), "`a` changed from number to string"),
        (
            Answer([1], {"result": [1]}),
            Answer(["x"], {"result": ["x"]}),
            "`[*]` changed from number to string",
        ),
    ],
)
def test_one_break_is_said_once(old, new, expected):
    assert breaks(old, new) == [expected]
    assert changes(old, old) == changes(new, new) == []


@pytest.mark.parametrize(
    ("old", "new", "severity"),
    [
        ({"a": 1}, {"a": 1, "b": {"c": 2}}, "notice"),
        ({"a": None}, {"a": 5}, "notice"),
        ([1], [1, 2], "notice"),
        ([], [1], "notice"),
        ([[1, 2]], [[1, 2, 3]], "notice"),
        ("a,b\n1,2\n3,4", "a,b,c\n1,2,5\n3,4,6", "notice"),
        ("Name: Ada\nAge: 36", "Name: Ada\nAge: 36\nTown: Bath", "notice"),
        ("Wrote a.txt", "Wrote a.txt\nTook a moment", "notice"),
        ("Wrote a.txt", "Wrote a.txt (12 bytes)", "notice"),
        (Answer("Done"), Answer("Done", {"content": "Done"}), "notice"),
        (Answer(status=500), Answer({"a": 1}, status=200), "notice"),
        ({"version": "3.11"}, {"version": "3.12.1"}, "warning"),
        ({"count": 4}, {"count": 5.5}, "warning"),
        ([{"a": 1}, {"a": 2}], [{"a": 2}, {"a": 1}], "warning"),
        ([1, 2], [1], "warning"),
        ({"a": [1], "warnings": ["old"]}, {"a": [1], "warnings": []}, "warning"),
        ("The port is open", "The port is closed", "warning"),
        ("Running version 1.2.3", "Running version 2.0.0", "warning"),
        (Answer(error="Error: no file"), Answer(error="It is not there"), "warning"),
        (Answer({"a": 1}, status=200), Answer({"a": 1}, status=201), "warning"),
    ],
)
def test_additions_and_other_values_are_no_break(old, new, severity):
    assert [change.severity for change in changes(old, new)] == [severity]


def test_clocks_and_ids_are_passed_over_but_not_their_formats():
    def answer(second, **more):
        return {"id": str(uuid.uuid4()), "at": f"2026-01-02T03:04:0{second}Z", "took": second, "n": 1} | more

    assert changes(answer(1), answer(2), answer(3)) == []
    assert changes(answer(1), answer(1, at="2027-05-06T03:04:01Z"), answer(1)) == []  # as with a snapshot
    assert changes("At 10:00:01 on Monday", "At 11:30:00 on Friday") == []
    assert breaks(answer(1), answer(2, id=7), answer(3)) == ["`id` changed from string to number"]


def test_what_the_old_side_also_does_is_no_change():
    assert changes({"a": 1, "b": 1}, {"a": 2}, {"a": 3}) == []
    assert changes([{"a": 1}], [], []) == []
    assert changes({"id": 1}, Answer(error="It exists"), Answer(error="It exists")) == []
    assert breaks([{"a": 1, "b": 2}], [{"a": 1}], []) == ["`[*].b` is missing"]


@pytest.mark.parametrize("name", WRITERS)
def test_texts_in_every_format(name):
    write, place = WRITERS[name]
    for seed in range(0, 30, 3):  # other records in each answer
        assert breaks(*(write(books(seed + n)) for n in range(3))) == []
    renamed = [{"page_count" if key == "pages" else key: value for key, value in b.items()} for b in books(1)]
    assert breaks(write(books(1)), write(renamed)) == [f"`{place}.pages` was renamed to `{place}.page_count`"]
    if name != "csv":
        assert breaks(write(books(1)), as_csv(books(1)))[0].startswith("the answer changed format from")


def test_a_list_of_other_names_each_time_still_has_a_layout():
    def listing(seed, form):
        return "\n".join(map(form.format, random.Random(seed).sample(WORDS, 4)))

    assert breaks(*(listing(seed, "[FILE] {}") for seed in range(3))) == []
    [found] = breaks(listing(0, "[FILE] {}"), listing(1, "{} (file)"), listing(2, "[FILE] {}"))
    assert found.startswith("the text's layout changed from `[FILE]")
