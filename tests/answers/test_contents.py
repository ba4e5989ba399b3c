import pytest

from toolpulse.answers.contents import Contents, contents, is_error_body


@pytest.mark.parametrize(
    ("body", "empty", "results", "path"),
    [
        (None, True, None, ()),
        (" \n", True, None, ()),
        ([], True, 0, ()),
        ({}, True, None, ()),
        (0, False, None, ()),
        ({"total": 0}, False, None, ()),
        ({"hits": [], "took": 3, "meta": {"page": 1}}, True, 0, ("hits",)),
        ({"data": {"hits": [1, 2]}}, False, 2, ("data", "hits")),
        ({"a": [], "b": {}}, True, None, ()),
        ({"tags": [], "owner": {"name": "x"}}, False, None, ()),
    ],
)
def test_contents(body, empty, results, path):
    assert contents(body) == Contents(empty, results, path)


@pytest.mark.parametrize(
    "body",
    [{"error": "quota"}, {"ok": False}, {"status": "ERROR", "message": "x"}, {"errors": [{}], "hits": []}],
)
def test_an_error_in_disguise_is_told(body):
    assert is_error_body(body)


@pytest.mark.parametrize(
    "body", [{"error": None}, {"errors": 3}, {"ok": True}, {"error": "x", "hits": [1]}, "error"]
)
def test_an_answer_that_only_mentions_errors_is_not_one(body):
    assert not is_error_body(body)
