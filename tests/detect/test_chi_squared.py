import numpy as np
import pytest
from scipy.stats import chi2

from toolpulse.detect.chi_squared import MOST_DEGREES, quantiles
from toolpulse.detect.detectors.divergence import ALARM_CHANCE, NOTABLE_CHANCE


@pytest.mark.parametrize("chance", [0.5, NOTABLE_CHANCE, ALARM_CHANCE])
def test_the_quantiles_are_those_of_scipy(chance):
    expected = chi2.isf(chance, [1, *range(1, MOST_DEGREES + 1)])
    np.testing.assert_allclose(quantiles(chance), expected, rtol=1e-12)
