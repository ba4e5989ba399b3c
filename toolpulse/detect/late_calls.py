"""Tests calls that came too late for the detectors, before they join the baseline."""

from typing import Final

import numpy as np

from toolpulse.baseline.normal import Baseline
from toolpulse.detect.fast_test import RISE_FACTOR, level, score
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import Aspect

# Far below an alarm's threshold: leaving out a healthy window costs little, unlike learning a break.
SURPRISING_SCORE: Final = 4.0


def unsurprising(counts: Array, baseline: Baseline) -> Array:
    """One window's counts, without the signals in which an outcome is up against a known baseline."""
    layout = baseline.layout
    surprising = np.zeros(len(layout.signals), bool)
    for cell in np.flatnonzero(baseline.tested & ~layout.cells_with(Aspect.TRAFFIC) & (counts > 0)).tolist():
        hits, calls = counts[cell], counts[layout.seen_of[cell]]
        usual_hits, usual_calls = baseline.counts[cell], baseline.counts[layout.seen_of[cell]]
        if calls and hits / calls >= level(baseline.rates[cell], RISE_FACTOR):
            surprising[layout.signal_of[cell]] |= (
                score(hits, calls, usual_hits, usual_calls) >= SURPRISING_SCORE
            )
    kept: Array = counts * ~surprising[layout.signal_of]
    return kept
