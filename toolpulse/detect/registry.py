"""Every detector. Where two fire on the same call, the earlier one leads."""

from typing import Final

from toolpulse.detect.additions import AdditionDetector
from toolpulse.detect.contracts import ContractDetector
from toolpulse.detect.divergence import DivergenceDetector
from toolpulse.detect.enums import EnumDetector
from toolpulse.detect.rates import RateDetector
from toolpulse.detect.scene import Detector
from toolpulse.detect.shape import ShapeDetector
from toolpulse.detect.silence import SilenceDetector
from toolpulse.detect.stuck import StuckDetector

DETECTORS: Final[tuple[type[Detector], ...]] = (
    ShapeDetector,
    ContractDetector,
    RateDetector,
    EnumDetector,
    StuckDetector,
    DivergenceDetector,
    SilenceDetector,
    AdditionDetector,
)
