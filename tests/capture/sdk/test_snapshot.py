import datetime
import enum
import json
import uuid
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import pytest
from pydantic import BaseModel, Field, HttpUrl, SecretStr

from toolpulse.capture.sdk.snapshot import MAX_BYTES, snapshot


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: int


class Page(BaseModel):
    link: HttpUrl = Field(alias="url")
    key: SecretStr
    point: Point


class Lazy:
    def __getattr__(self, name):
        raise AssertionError("a lazy object was woken")

    def __repr__(self):
        raise AssertionError("a repr may hold secrets")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            Page(url="https://a.example/", key="hidden", point=Point(1)),
            {"url": "https://a.example/", "key": "[redacted]", "point": {"x": 1}},
        ),
        (
            [Colour.RED, Decimal("1.10"), Path("/a"), uuid.UUID(int=0)],
            ["red", "1.10", "/a", str(uuid.UUID(int=0))],
        ),
        ([datetime.date(2026, 5, 26), -datetime.timedelta(seconds=90)], ["2026-05-26", "-PT90.000000S"]),
        ([{"b", "a"}, deque([1]), range(2), MappingProxyType({"a": 1})], [["a", "b"], [1], [0, 1], {"a": 1}]),
        ([np.arange(2), np.int64(3)], [[0, 1], 3]),
        ({(1, 2): Point(1), Colour.RED: 2, 3: 4}, {"[1,2]": {"x": 1}, "red": 2, "3": 4}),
        ({"file": b"\xff", "client": Lazy()}, {"file": "<bytes>", "client": "<Lazy>"}),
        (["\ud800", float("inf"), 10**30], ["\ud800", float("inf"), 10**30]),
    ],
)
def test_python_values_become_json(value, expected):
    assert json.loads(snapshot(value).data) == expected


def test_nothing_is_consumed():
    class Stream(BaseModel):
        typed: Iterable[int]
        untyped: Any

    stream, plain = Stream(typed=iter([1]), untyped=(n for n in [2])), iter([3])
    assert snapshot({"stream": stream, "plain": plain}).data
    assert snapshot(plain).skipped == "stream"
    assert [*stream.typed, *stream.untyped, *plain] == [1, 2, 3]


def test_what_json_cannot_hold_is_skipped_with_a_reason():
    circle, deep = [], []
    circle.append(circle)
    for _ in range(100_000):
        deep = [deep]
    assert snapshot(circle).skipped == snapshot(Lazy()).skipped == "unserializable"
    assert snapshot(deep).skipped == "too_deep"
    assert snapshot(b"\xff").skipped == "binary"
    assert snapshot({"text": "x" * MAX_BYTES}).skipped == snapshot([range(10**12)]).skipped == "too_large"
