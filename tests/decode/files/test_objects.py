import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolpulse.decode.files.objects import split_objects
from toolpulse.decode.files.source import DamagedError

_text = st.text('[]{}"\\,\na', max_size=6)
_objects = st.dictionaries(
    _text, st.recursive(_text, lambda inner: st.lists(inner, max_size=3), max_leaves=5)
)


class Trickle(io.StringIO):
    def read(self, size):
        return super().read(3)


@settings(derandomize=True, deadline=None)
@given(st.lists(_objects, max_size=4), st.sampled_from([None, 1]))
def test_any_array_splits_into_its_objects_however_it_is_read(objects, indent):
    pieces = split_objects(Trickle(json.dumps(objects, indent=indent)))
    assert [json.loads(text) for _, text in pieces] == objects


def test_lines_are_counted_and_what_is_not_an_object_is_not_hidden():
    pieces = split_objects(io.StringIO('[\n{\n"a": 1},\n7,\n{}\n]'))
    assert [(line, text.strip()) for line, text in pieces] == [(2, '{\n"a": 1}'), (4, "7,"), (5, "{}")]


def test_a_cut_document_yields_what_is_whole_and_then_says_so():
    pieces = split_objects(io.StringIO('[{"a": 1},\n{"a": "}'))
    assert next(pieces) == (1, '{"a": 1}')
    with pytest.raises(DamagedError, match="line 2"):
        next(pieces)
