"""Whatever two samples hold, what is said of them is true of their values."""

import re
import statistics
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolpulse.baseline.counts import SEEN
from toolpulse.detect.shift_wording import describe_shift
from toolpulse.profile.bins import bins_of
from toolpulse.profile.vocabulary import Aspect

FIGURE = r"-?[\d,.]+(?:e[+-]\d+)?"
RANGE = rf"({FIGURE})(?:(?:–| to )({FIGURE}))?(?: characters| ms)?"
seeded = settings(max_examples=400, derandomize=True, database=None, deadline=None)


def counted(values):
    return dict(Counter(bins_of(np.array(values, float)).tolist())) | {SEEN: len(values)}


def shift(aspect, now, usual):
    return describe_shift("`x`", aspect, counted(now), counted(usual))


def figure(text):
    return float(text.replace(",", ""))


def samples(values):
    """Two samples that share some values, so that small shifts are as likely as large ones."""
    parts = st.lists(st.tuples(values, st.integers(1, 20)), max_size=4).map(
        lambda pairs: [value for value, times in pairs for _ in range(times)]
    )
    return st.tuples(parts, parts, parts).map(lambda p: (p[0] + p[1], p[0] + p[2])).filter(all)


WHOLE = st.integers(0, 12) | st.integers(0, 5000)
CASES = st.one_of(
    st.tuples(st.sampled_from([Aspect.COUNT, Aspect.LENGTH]), samples(WHOLE)),
    st.tuples(st.just(Aspect.LATENCY), samples(st.integers(1, 5000))),
    st.tuples(st.just(Aspect.NUMBER), samples(WHOLE | st.integers(-3000, 3000).map(lambda n: n / 8))),
)


def check_share(summary, holds_now, holds_usually):
    now, usual = map(figure, re.findall(r"([\d.]+)%", summary)[-2:])
    assert now != usual
    assert now == pytest.approx(100 * statistics.mean(holds_now), abs=0.51)
    assert usual == pytest.approx(100 * statistics.mean(holds_usually), abs=0.51)


def claim_of(summary):
    if limit := re.search(rf"(under|at least) ({FIGURE})", summary):
        return lambda value: (value < figure(limit[2])) == (limit[1] == "under")
    return (lambda value: value < 0) if "negative" in summary else (lambda value: value == 0)


@seeded
@given(CASES)
def test_what_is_said_of_sizes_is_true(case):
    aspect, (now, usual) = case
    if (told := shift(aspect, now, usual)) is None:
        p, q = counted(now), counted(usual)
        assert all(abs(p.get(n, 0) / len(now) - q.get(n, 0) / len(usual)) < 0.04 for n in {*p, *q})
        return
    summary = told.summary
    assert told.before != told.after
    typical = re.search(rf"\(typically {RANGE}, normally {RANGE}\)$", summary)
    if typical is None:
        check_share(summary, map(claim_of(summary), now), map(claim_of(summary), usual))
        return
    low, high, was_low, was_high = (figure(typical[n] or typical[n - 1]) for n in (1, 2, 3, 4))
    if re.search("more items|longer|higher", summary):
        assert low >= was_high
    elif re.search("fewer items|shorter|lower", summary):
        assert high <= was_low
    else:
        factor = figure(re.search(rf"({FIGURE})×", summary)[1]) ** (
            -1 if re.search("smaller|quicker", summary) else 1
        )
        shown = (low + high) / (was_low + was_high)
        assert (factor > 1) == (shown > 1)
        assert 0.45 < factor / shown < 2.2
    assert any(low - 0.05 * abs(low) <= value <= high + 0.05 * abs(high) for value in now)
    assert any(was_low - 0.05 * abs(was_low) <= value <= was_high + 0.05 * abs(was_high) for value in usual)


@seeded
@given(samples(st.frozensets(st.sampled_from(["null", "number", "string"]), min_size=1)))
def test_what_is_said_of_outcomes_is_true_of_calls_that_show_several(case):
    now, usual = case
    p, q = (dict(Counter(name for call in calls for name in call)) | {SEEN: len(calls)} for calls in case)
    if (told := describe_shift("`x`", Aspect.TYPE, p, q)) is None:
        assert all(abs(p.get(n, 0) / len(now) - q.get(n, 0) / len(usual)) < 0.04 for n in {*p, *q})
        return
    name = re.match(r"`x` is (?:a )?(\w+)", told.summary)[1]
    check_share(told.summary, *([name in call for call in calls] for calls in case))


@pytest.mark.parametrize(
    ("aspect", "now", "usual", "summary"),
    [
        (Aspect.COUNT, [1] * 9, [0] * 8 + [3], "`x` has more items (typically 1, normally 0)"),
        (
            Aspect.LENGTH,
            [40] * 6 + [20] * 4,
            [40] * 10,
            "`x` is under 32 characters in 40% of calls (normally 0%)",
        ),
        (
            Aspect.LENGTH,
            [len("January")],
            [len("December")],
            "`x` is shorter (typically 6–7 characters, normally 8–11 characters)",
        ),
        (
            Aspect.NUMBER,
            [3] * 7 + [3000] * 3,
            [3] * 10,
            "`x` is about 1000× larger, as if its unit changed, in 30% of calls "
            "(typically 2,900–4,100, normally 2.8–4)",
        ),
        (
            Aspect.NUMBER,
            [40, 400, 3000, 20_000, 200_000],
            [3] * 5,
            "`x` is about 890× larger (typically 2,900–4,100, normally 2.8–4)",
        ),
    ],
)
def test_sentences(aspect, now, usual, summary):
    assert shift(aspect, now, usual).summary == summary
