import pytest

from tests.support.comparing import tool
from toolpulse.compare.listings import Listing, Listings
from toolpulse.compare.records import Request

TEXT = {"type": "string"}


def changes(old, new, again=None, sent=None):
    listings = Listings(Listing([old]), Listing([new]))
    found = listings.changes([Listing([again or old])], [Request("find", sent)])
    return [(change.severity, change.summary) for _, change in found]


@pytest.mark.parametrize(
    ("old", "new", "severity", "words"),
    [
        (TEXT, {"type": "array"}, "page", "changed from string to array"),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, "page", "no longer allows `b`"),
        ({"enum": ["a"]}, {"enum": ["a", "b"]}, "notice", "now also allows `b`"),
        (TEXT, {"type": ["string", "null"]}, "notice", "changed from string to string or null"),
        ({"type": "integer"}, {"type": "number"}, "notice", "changed from integer to number"),
        ({"type": "number"}, {"type": "integer"}, "warning", "changed from number to integer"),
        ({"default": 10}, {"default": 5}, "warning", "changed its default from `10` to `5`"),
        ({}, {"maximum": 5}, "warning", "changed its maximum from none to `5`"),
        ({"maximum": 5}, {}, "notice", "changed its maximum from `5` to none"),
        ({"additionalProperties": False}, {}, "notice", "now allows other keys"),
    ],
)
def test_an_argument_may_allow_more_but_not_less(old, new, severity, words):
    assert changes(tool("find", q=old), tool("find", q=new)) == [
        (severity, f"the declared argument `q` {words}")
    ]


def test_an_optional_argument_is_missed_only_if_it_is_sent():
    old, new = tool("find", q=TEXT), tool("find")
    assert changes(old, new) == [("warning", "the declared argument `q` is gone")]
    assert changes(old, new, sent={"q": "x"})[0][0] == "page"
    assert changes(new, old) == [("notice", "the declared argument `q` is new")]


def test_a_description_that_always_differs_is_passed_over():
    first, second, third = (tool("find") | {"description": f"Up since {n}"} for n in range(3))
    assert changes(first, second) == [("warning", "the tool's description changed")]
    assert changes(first, second, third) == []


def test_arguments_that_the_old_side_never_declared_are_not_new():
    new = {"name": "find", "inputSchema": {"type": "object", "required": ["q"]}}
    assert [level for level, _ in changes({"name": "find", "inputSchema": {"$schema": "x"}}, new)] == [
        "warning"
    ]
    assert changes(tool("find"), new) == [("page", "the declared argument `q` is now required")]
