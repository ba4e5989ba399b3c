import datetime

import pytest
from pydantic import BaseModel, Field, model_validator

import toolpulse
from toolpulse.calls import Breach, Condition

SCHEMA = {"type": "array", "items": {"required": ["rank"], "properties": {"rank": {"type": "integer"}}}}


class Hit(BaseModel):
    rank: int
    day: datetime.date | None = None


class Hidden(BaseModel):
    rank: int = Field(exclude=True)


def breaches(spooled, expect, result):
    assert toolpulse.tool(lambda: result, name="search", expect=expect)() is result
    return spooled.call().breaches


@pytest.mark.parametrize(
    ("expect", "result", "expected"),
    [
        (list[Hit], [{"rank": 1, "day": datetime.date(2026, 5, 26)}], ()),
        (list[Hit], [{"rank": "1"}], (Breach("[*].rank", "int_type"),)),
        (list[Hit], '[{"rank": "1"}]', (Breach("[*].rank", "int_type"),)),
        (list[Hit], '[{"rank": 1}]', ()),
        (Hit, None, (Breach(None, "model_type"),)),
        (Hit, Hidden(rank=1), (Breach("rank", "missing"),)),
        (list[Hidden], [Hidden(rank=1)], ()),
        (str, '{"rank": 1}', ()),
        (SCHEMA, [Hit(rank=1)], ()),
        (SCHEMA, [{"rank": "1"}, {}], (Breach("[*].rank", "type integer"), Breach("[*].rank", "required"))),
        ({"type": "string"}, '{"rank": 1}', ()),
    ],
)
def test_a_result_is_checked_and_returned_either_way(spooled, expect, result, expected):
    assert breaches(spooled, expect, result) == expected


def test_a_validator_never_touches_the_result(spooled):
    class Greedy(BaseModel):
        @model_validator(mode="before")
        @classmethod
        def take(cls, value):
            value.clear()
            return value

    result = {"rank": 1}
    assert breaches(spooled, Greedy, result) == () and result == {"rank": 1}


class Faulty(BaseModel):
    @model_validator(mode="after")
    def divide(self):
        return 1 / 0


@pytest.mark.parametrize(
    ("expect", "cause"), [({"type": "whole"}, "not a valid JSON Schema"), (Faulty, "ZeroDivisionError")]
)
def test_an_unusable_contract_warns_once_until_it_is_mended(spooled, expect, cause):
    for contract in (expect, expect, {"type": "object"}):
        toolpulse.tool(dict, expect=contract)()
    broken, mended = [item for item in spooled.decoded() if isinstance(item, Condition)]
    assert (broken.holds, broken.severity, mended.holds) == (True, "warning", False)
    assert cause in broken.summary
    assert [call.breaches for call in spooled.calls()] == [()] * 3
