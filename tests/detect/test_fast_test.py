"""The fast test's mathematics, against SciPy and against chance."""

from math import exp, log

import numpy as np
import pytest
from scipy.stats import poisson

from toolpulse.detect.fast_test import LEAST_RISE, RISE_FACTOR, burst_weight, level, score


@pytest.mark.parametrize(
    ("hits", "calls", "usual_hits", "usual_calls"), [(2, 2, 0, 40_000), (30, 100, 20, 1000), (7, 9, 1, 150)]
)
def test_the_score_is_the_log_likelihood_ratio_of_two_rates_against_one(hits, calls, usual_hits, usual_calls):
    pooled = (hits + usual_hits) / (calls + usual_calls)
    apart = poisson.logpmf([hits, usual_hits], [hits, usual_hits]).sum()
    together = poisson.logpmf([hits, usual_hits], [calls * pooled, usual_calls * pooled]).sum()
    assert score(hits, calls, usual_hits, usual_calls) == pytest.approx(apart - together)


def test_the_score_is_zero_at_the_usual_rate_and_grows_with_the_hits_and_the_baseline():
    assert score(5, 100, 50, 1000) == pytest.approx(0)
    assert score(10, 100, 50, 1000) < score(20, 100, 50, 1000) < score(20, 100, 500, 10_000)
    assert score(3, 3, 0, 997) == pytest.approx(3 * log(1000 / 3))


@pytest.mark.parametrize(("rate", "calls"), [(0.01, 300), (0.05, 40), (0.3, 20)])
@pytest.mark.parametrize("threshold", [2, 5])
def test_chance_reaches_a_score_less_often_than_its_exponential(rate, calls, threshold):
    dice = np.random.default_rng(1)
    trials = zip(dice.binomial(calls, rate, 20_000), dice.binomial(2000, rate, 20_000), strict=True)
    reached = [k / calls > c / 2000 and score(k, calls, c, 2000) >= threshold for k, c in trials]
    assert np.mean(reached) < exp(-threshold)


def test_a_burst_weighs_as_many_independent_calls_as_its_variance_says():
    dice, rho, size = np.random.default_rng(2), 0.4, 6
    calls = rho**0.5 * dice.normal(size=(40_000, 1)) + (1 - rho) ** 0.5 * dice.normal(size=(40_000, size))
    assert burst_weight(size, rho) == pytest.approx(1 / calls.mean(axis=1).var(), rel=0.03)
    assert [burst_weight(size, 0), burst_weight(size, 1), burst_weight(0, rho)] == [size, 1, 0]


@pytest.mark.parametrize(("usual", "up"), [(0, LEAST_RISE), (0.05, 0.2), (0.4, 0.7), (0.99, 0.999)])
def test_a_rate_is_up_at_four_times_the_usual_or_halfway_to_always(usual, up):
    assert level(usual, RISE_FACTOR) == pytest.approx(up)
