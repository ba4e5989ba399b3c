import pytest
from pydantic import BaseModel

from tests.support.comparing import Workshop
from toolpulse.config import load_settings
from toolpulse.contracts import model_check, schema_check, why_vacuous
from toolpulse.errors import ToolPulseError
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor
from toolpulse.store.sqlite import counters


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


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {},
        {"results": [{"rank": 1}]},
        {"title": "x", "required": [], "minItems": 0, "additionalProperties": True, "format": "own"},
        {"properties": {"a": {"description": "x"}}, "$defs": {"unused": {"type": "string"}}},
        {"anyOf": [{"type": "string"}, {}]},
        {"$ref": "#/$defs/a", "$defs": {"a": {"items": {"$ref": "#"}}}},
        {"type": ["object", "array", "string", "number", "boolean", "null"]},
    ],
)
def test_a_schema_may_constrain_nothing(schema):
    assert "constrains nothing" in why_vacuous(schema)


@pytest.mark.parametrize(
    "schema",
    [
        False,
        {"type": "object"},
        {"const": None},
        {"minimum": 0},
        {"format": "email"},
        {"additionalProperties": False},
        {"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"required": ["x"]}}},
        {"if": {}, "then": {"enum": [1]}},
    ],
)
def test_one_rule_anywhere_constrains(schema):
    assert why_vacuous(schema) is None


def test_a_contract_that_constrains_nothing_fails_commands_but_stops_no_monitor(tmp_path, caplog):
    (tmp_path / "api.json").write_text('{"openapi": "3.1.0", "paths": {}}')
    (config := tmp_path / "toolpulse.toml").write_text('[tools.search]\ncontract = "api.json"')
    shop = Workshop(tmp_path)
    calls = shop.calls({"time": 1780000000, "tool": "search", "response": "<html>"})
    for command in (["config", "check"], ["check", calls], ["replay", calls]):
        status, printed = shop.run(*command, "--config", config)
        assert status == 2 and "[[decode.openapi]]" in printed + caplog.text

    with open_monitor(load_settings(config, data_dir=tmp_path / "data"), sends=False) as monitor:
        Live(monitor).step()
        assert counters.read_gauges(monitor.store.db)["rules_valid"] == {"": 0}
    assert "It is not used" in caplog.text
