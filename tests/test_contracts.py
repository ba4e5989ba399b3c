import pytest
from pydantic import BaseModel

from toolpulse.contracts import model_check, schema_check
from toolpulse.errors import ToolPulseError


class Result(BaseModel):
    rank: int | None
    url: str


def found(breaches):
    return {(breach.field, breach.rule) for breach in breaches}


def test_a_schema_names_each_field_once_and_quotes_no_value():
    check = schema_check({"items": {"required": ["url"], "properties": {"rank": {"type": "integer"}}}})
    assert check([{"url": "u", "rank": 1}]) == ()
    assert found(check([{"rank": "swordfish"}] * 3)) == {
        ("[*].url", "required"),
        ("[*].rank", "type integer"),
    }


def test_a_model_is_strict_about_types():
    check = model_check(list[Result])
    assert check([{"url": "u", "rank": None}]) == ()
    assert found(check([{"rank": "1"}])) == {("[*].url", "missing"), ("[*].rank", "int_type")}


@pytest.mark.parametrize(
    ("schema", "words"),
    [({"type": "int"}, r"at \$\.type"), ({"items": {"$ref": "other.json"}}, "not within"), ([], "an object")],
)
def test_a_bad_schema_is_refused_with_its_place(schema, words):
    with pytest.raises(ToolPulseError, match=words):
        schema_check(schema)
