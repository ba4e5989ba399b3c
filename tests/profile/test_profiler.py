import json
from collections import Counter

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import histories
from toolpulse.calls import Call
from toolpulse.monitor.changes import Changes
from toolpulse.monitor.pipeline import Pipeline
from toolpulse.monitor.rules import load_rules
from toolpulse.profile.call_pattern import CallPattern
from toolpulse.profile.profiler import Profiler
from toolpulse.profile.vocabulary import Aspect, Vocabulary

KEYS = st.sampled_from(["a", "b", "c.d", "17", "2025-03-03", "password", ""])
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["x", "y", "7", "", "a b"])
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=10
)
# Objects and strings from wide alphabets, so that keys fold and enums overflow in mid-run.
WORDS = [first + second for first in "bcdfghjklm" for second in "aeiouy"]
MAPS = st.builds(lambda word, value: {"fixed": 1, word: value, "word": word}, st.sampled_from(WORDS), SCALARS)
BODIES = st.lists(VALUES, min_size=1, max_size=25) | st.builds(
    lambda words, more: [{"fixed": 1, word: {"n": 1}, "word": word} for word in words] + more,
    st.permutations(WORDS),
    st.lists(MAPS, max_size=8),
)
SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def calls_of(bodies, **fields):
    return [
        Call(
            id=str(n),
            source="log",
            time=1e9 + 200 * n,
            tool="t",
            session=f"s{n // 3}",
            response=body,
            **fields,
        )
        for n, body in enumerate(bodies)
    ]


def profile(batches, max_fields=1000, shape_only=False):
    """The counts by (field, aspect, outcome), each call's shape, and the number of fields dropped."""
    profiler = Profiler(Vocabulary(), CallPattern(), max_fields, shape_only)
    counts, shapes, dropped = Counter(), [], 0
    for calls in batches:
        for part in profiler.profile(calls, np.array([c.time for c in calls]), np.zeros(len(calls), bool)):
            shapes += part.shapes.tolist()
            dropped += part.dropped_fields
            for cell, total in enumerate(part.counts.sum(axis=1).tolist()):
                signal = part.layout.signal(cell)
                counts[part.layout.field(signal).id, signal.aspect, part.layout.outcomes[cell]] += total
    named = Counter()
    for (number, aspect, outcome), total in counts.items():
        field = profiler.vocabulary.fields[number]
        if total and not (aspect is Aspect.VALUE and field.free_text):
            named[field.name, aspect.value, outcome] += total
    return named, shapes, dropped


def counts_for(*bodies, **options):
    return profile([calls_of(bodies)], **options)[0]


def cut(calls, data):
    cuts = sorted(data.draw(st.sets(st.integers(1, max(1, len(calls) - 1)), max_size=6)))
    return [
        part for start, stop in zip([0, *cuts], [*cuts, None], strict=True) if (part := calls[start:stop])
    ]


@SEEDED
@given(BODIES, st.data())
def test_profiles_merge_the_same_however_calls_are_batched(bodies, data):
    calls = calls_of(bodies)
    assert profile(cut(calls, data)) == profile([calls])


def last_schemas(batches):
    pipeline = Pipeline(load_rules(histories.settings()))
    changes = Changes()
    for calls in batches:
        changes.add(pipeline.ingest(calls, float("inf")))
    assert not +changes.counts
    rows = changes.rows.frames()["windows"].to_pylist()
    return {row["window_start"].timestamp(): json.loads(row["response_schema"] or "null") for row in rows}


@SEEDED
@given(st.lists(st.fixed_dictionaries({"body": VALUES, "n": st.just(1)}), min_size=1, max_size=20), st.data())
def test_a_windows_schema_admits_each_of_its_bodies(bodies, data):
    calls = calls_of(bodies)
    schemas = last_schemas(cut(calls, data))
    for call in calls:
        jsonschema.validate(call.response, schemas[call.time // 900 * 900])


def test_the_schema_tells_required_fields_and_keys_that_are_data():
    bodies = [{"id": 1, "by_day": {"2025-03-03": 1.5}, "note": "x"}, {"id": 2, "by_day": {"2025-03-04": 2}}]
    [schema] = last_schemas([calls_of(bodies)]).values()
    assert schema["required"] == ["by_day", "id"]
    assert schema["properties"]["id"] == {"type": "integer"}
    assert schema["properties"]["by_day"] == {"type": "object", "additionalProperties": {"type": "number"}}


def test_a_call_weighs_one_however_many_items_it_holds():
    counts = counts_for([1] * 3 + [1000], [1])
    assert counts["[*]", "type", "number"] == 2
    assert sorted(total for key, total in counts.items() if key[1] == "number" and key[2]) == [0.25, 1.75]


def test_presence_counts_from_first_sight():
    counts = counts_for({"a": 1}, {"a": 1}, {"a": 1, "b": 1}, {"a": 1})
    assert (counts["b", "presence", "present"], counts["b", "presence", "absent"]) == (1, 1)


def test_shapes_ignore_key_order_and_values_but_not_types():
    shapes = profile([calls_of([{"a": 1, "b": "x"}, {"b": "y", "a": 2.5}, {"a": "1", "b": "x"}])])[1]
    assert shapes[0] == shapes[1] != shapes[2]


def test_ever_new_keys_fold_but_a_constant_one_keeps_its_name():
    counts = counts_for(*({"fixed": 1, word: 2} for word in WORDS))
    assert counts["fixed", "type", "number"] == 60
    assert counts["*", "type", "number"] == 60 - 31


def test_a_wide_record_is_not_taken_for_a_map():
    counts = counts_for(*[dict.fromkeys(WORDS, 1)] * 5)
    assert all(counts[word, "type", "number"] == 5 for word in WORDS)


def test_fields_past_the_cap_are_counted():
    counts, _, dropped = profile([calls_of([dict.fromkeys("abcde", 1)] * 2)], max_fields=3)
    assert {key[0] for key in counts if key[1] == "presence"} == {"a", "b", "c"}
    assert dropped == 4


@pytest.mark.parametrize(
    "body",
    [
        {"password": "swordfish"},
        {"credentials": {"user": "swordfish"}},
        {"headers": [{"name": "X-Key", "value": "swordfish"}]},
        {"note": "password=swordfish"},
        {"headers": [["X-Api-Key", "swordfish"]]},
    ],
)
def test_a_secret_never_becomes_an_enum_value(body):
    assert "swordfish" not in repr(counts_for(body))


def test_a_shape_only_tool_keeps_only_hashes_of_its_values():
    assert ("plan", "value", "gold") in counts_for({"plan": "gold"})
    assert "gold" not in repr(counts_for({"plan": "gold"}, shape_only=True))


def test_extreme_numbers_are_binned():
    counts = counts_for([10**400, float("nan"), float("-inf"), 5e-324, -0.0])
    assert counts["[*]", "number", None] == 1
