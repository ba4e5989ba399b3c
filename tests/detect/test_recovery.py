"""The recovery's mathematics, on calls that are drawn directly."""

import random
from collections import Counter

import pytest
from scipy.stats import chi2_contingency

from toolpulse.baseline.counts import SEEN, added, g_score
from toolpulse.calls import WINDOW
from toolpulse.detect.fast_test import RISE_FACTOR, level
from toolpulse.detect.recovery import Recovery


def counts(outcomes):
    return dict(Counter(outcomes)) | {SEEN: len(outcomes)} if outcomes else {}


def rate_alarm(usual, first):
    return Recovery({"bad": usual}, counts(first), "bad", level(usual, RISE_FACTOR))


def follow(recovery, outcomes):
    recovery.window = added(recovery.window, counts(outcomes))
    if recovery.outcome:
        last = recovery.last_bad_call([at for at, outcome in enumerate(outcomes) if outcome == "bad"])
        if last >= 0:
            recovery.add_bad(counts(outcomes[: last + 1]), 1.0)
        recovery.calm = added(recovery.calm, counts(outcomes[last + 1 :]))


def healed_after(recovery, windows, first=0):
    """How many of the windows it took, or None."""
    for number, outcomes in enumerate(windows):
        follow(recovery, outcomes)
        if recovery.close((first + number) * WINDOW, (first + number + 1) * WINDOW):
            return number + 1
    return None


def draw(dice, share, calls, clump=1):
    return [o for _ in range(calls // clump) for o in ["bad" if dice.random() < share else "good"] * clump]


def test_the_g_score_is_half_of_the_g_statistic():
    table = chi2_contingency([[30, 5, 1], [10, 20, 9]], lambda_="log-likelihood")
    assert g_score({"a": 30, "b": 5, "c": 1}, {"a": 10, "b": 20, "c": 9}) == pytest.approx(
        table.statistic / 2
    )


def test_calls_after_a_fix_do_not_dilute_the_share():
    recovery = rate_alarm(0, ["bad"] * 3)
    follow(recovery, ["bad"] * 22 + ["good"] * 40)
    assert (recovery.current, recovery.clean_calls) == ({"bad": 25, SEEN: 25}, 40)


def test_the_usual_errors_after_a_fix_are_not_more_of_the_break():
    dice, recovery = random.Random(1), rate_alarm(0.02, ["bad"] * 20)
    follow(recovery, ["good"] * 5 + draw(dice, 0.02, 500))
    assert recovery.current == {"bad": 20, SEEN: 20}


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_the_result_is_the_same_wherever_the_calls_are_cut(size):
    outcomes, whole = draw(random.Random(2), 0.3, 400), rate_alarm(0.01, ["bad"] * 9)
    cut = rate_alarm(0.01, ["bad"] * 9)
    follow(whole, outcomes)
    for start in range(0, len(outcomes), size):
        follow(cut, outcomes[start : start + size])
    assert cut == whole


@pytest.mark.parametrize(("usual", "share"), [(0, 1), (0, 0.1), (0.02, 0.3)])
def test_a_rate_heals_soon_after_its_fix_and_never_before(usual, share):
    for seed in range(20):
        dice = random.Random(seed)
        recovery = rate_alarm(usual, draw(dice, share, 100))
        assert healed_after(recovery, (draw(dice, share, 40) for _ in range(96))) is None
        assert 2 <= healed_after(recovery, (draw(dice, usual, 40) for _ in range(96)), first=96) <= 8


def test_a_lasting_shift_of_some_sessions_does_not_heal_when_they_pause():
    """It is first seen where it was strongest, at 60%, and then goes on at 20%."""
    for seed in range(20):
        dice = random.Random(seed)
        recovery = Recovery({"good": 1.0}, counts(["bad"] * 12 + ["good"] * 8), design_effect=3)
        assert healed_after(recovery, (draw(dice, 0.2, 9, clump=3) for _ in range(96))) is None
        assert healed_after(recovery, (["good"] * 9 for _ in range(96)), first=96) <= 48
