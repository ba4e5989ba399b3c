import pytest

from tests.support.upstream import Upstream
from toolpulse.calls import Breach
from toolpulse.decode.mcp import output_schema
from toolpulse.decode.mcp.output_schema import MOST_FAULTS, OutputSchema

# Python's `re` would never finish these.
BACKTRACKING, NEAR_MISS = "^(a+)+$", "a" * 80 + "!"
LOOK_AHEAD = "^(?!x)"
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
KEYS = {"patternProperties": {BACKTRACKING: {"type": "integer"}}}


def rules(schema, answer):
    return [(breach.field, breach.rule) for breach in OutputSchema(schema).breaches(answer)]


@pytest.mark.parametrize(
    ("schema", "answer", "expected"),
    [
        ({"properties": {"id": {"pattern": BACKTRACKING}}}, {"id": NEAR_MISS}, [("id", "pattern")]),
        ({"properties": {"id": {"pattern": BACKTRACKING}}}, {"id": "aaa"}, []),
        ({"items": DRAFT_7 | {"pattern": BACKTRACKING}}, [NEAR_MISS], [("[*]", "pattern")]),
        (DRAFT_7 | {"items": {"$ref": "#"}, "pattern": BACKTRACKING}, [NEAR_MISS], [("[*]", "pattern")]),
        (KEYS, {"aa": "1", NEAR_MISS: "1"}, [("aa", "type integer")]),
        (KEYS | {"additionalProperties": False}, {"aa": 1}, []),
        (KEYS | {"additionalProperties": False}, {NEAR_MISS: 1}, [(None, "additionalProperties")]),
        (KEYS | {"unevaluatedProperties": False}, {NEAR_MISS: 1}, []),
        ({"pattern": r"\p{Lu}"}, "tide Él", []),
    ],
)
def test_patterns_are_enforced_without_backtracking(schema, answer, expected):
    assert rules(schema, answer) == expected


@pytest.mark.parametrize(
    "schema",
    [
        {"pattern": LOOK_AHEAD},
        {"not": {"pattern": LOOK_AHEAD}},
        {"if": {"pattern": LOOK_AHEAD}, "then": {"minLength": 9}},
        {"oneOf": [{"pattern": LOOK_AHEAD}, {"pattern": "^x"}]},
    ],
)
def test_a_pattern_that_cannot_be_run_breaks_nothing_and_the_rest_still_holds(schema):
    assert rules({"items": schema, "maxItems": 1}, ["x", "x"]) == [(None, "maxItems 1")]


def test_many_unique_objects_are_not_compared_in_pairs():
    items = [{"id": number} for number in range(50_000)]
    schema = OutputSchema({"uniqueItems": True})
    assert (schema.breaches(items), schema.breaches([*items, {"id": 7}])) == (
        (),
        (Breach(None, "uniqueItems"),),
    )


def test_a_schema_that_takes_too_long_again_and_again_is_given_up(monkeypatch):
    monkeypatch.setattr(output_schema, "MOST_STEPS", 500)
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    schema = OutputSchema({"items": {"$ref": "#/$defs/d0"}, "$defs": doubling | {"d60": {}}})
    assert [schema.breaches(answer) for answer in ([1], [])] == [None, ()]
    assert [schema.breaches(answer) for answer in [[1]] * MOST_FAULTS + [[]]] == [None] * (MOST_FAULTS + 1)


def test_nothing_is_fetched():
    with Upstream() as server:
        url = f"{server.url}/schema.json"
        schemas = [{"$ref": url}, {"$dynamicRef": url}, {"$ref": "#/parts/a", "parts": {"a": {"$ref": url}}}]
        assert [OutputSchema(schema).breaches({}) for schema in schemas] == [None] * 3
        assert OutputSchema({"$schema": url}).breaches({}) == ()
    assert not server.calls
