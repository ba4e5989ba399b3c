"""Every detector. Where two fire on the same call, the earlier one leads."""

from typing import Final

from toolpulse.detect.detectors.additions import AdditionDetector
from toolpulse.detect.detectors.columns import ColumnOrderDetector, ColumnPlaceDetector
from toolpulse.detect.detectors.contracts import ContractDetector
from toolpulse.detect.detectors.deprecation import DeprecationDetector
from toolpulse.detect.detectors.divergence import DivergenceDetector
from toolpulse.detect.detectors.enums import EnumDetector
from toolpulse.detect.detectors.formats import FormatDetector
from toolpulse.detect.detectors.rates import RateDetector
from toolpulse.detect.detectors.relations import RelationDetector
from toolpulse.detect.detectors.seldom import SeldomDetector
from toolpulse.detect.detectors.shape import ShapeDetector
from toolpulse.detect.detectors.silence import SilenceDetector
from toolpulse.detect.detectors.slices import SliceDetector
from toolpulse.detect.detectors.status import StatusDetector
from toolpulse.detect.detectors.steps import StepDetector
from toolpulse.detect.detectors.stuck import StuckDetector
from toolpulse.detect.detectors.text import TextDetector
from toolpulse.detect.interface import Detector

DETECTORS: Final[tuple[type[Detector], ...]] = (
    FormatDetector,
    ShapeDetector,
    ColumnPlaceDetector,
    ContractDetector,
    RateDetector,
    StatusDetector,
    SeldomDetector,
    TextDetector,
    EnumDetector,
    ColumnOrderDetector,
    RelationDetector,
    SliceDetector,
    StuckDetector,
    DivergenceDetector,
    StepDetector,
    SilenceDetector,
    DeprecationDetector,
    AdditionDetector,
)
