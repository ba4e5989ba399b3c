import pytest

from toolpulse.calls import Call
from toolpulse.decode.files.batches import MOST_BYTES, MOST_CALLS, batches


def call(**more):
    return Call(id="1", source="log", time=1.0, tool="t", **more)


def test_small_calls_are_cut_by_their_number():
    assert [len(batch) for batch in batches([call(size=9)] * (MOST_CALLS + 1))] == [MOST_CALLS, 1]


@pytest.mark.parametrize("large", [{"size": MOST_BYTES // 2}, {"response": ["x" * (MOST_BYTES // 2)]}])
def test_large_calls_are_cut_by_their_size_whether_or_not_the_file_gave_it(large):
    assert [len(batch) for batch in batches([call(**large)] * 5)] == [2, 2, 1]
