"""A change in the format of a text answer, such as from CSV to YAML, or in an answer's Content-Type."""

from typing import ClassVar

from toolpulse.detect.alarm import Alarm
from toolpulse.detect.detectors.shape import WATCHED_BELOW
from toolpulse.detect.fast_test import FastTestDetector
from toolpulse.detect.interface import CallRange, ToolView
from toolpulse.profile.vocabulary import Aspect
from toolpulse.readers.json_text import QUOTED_JSON
from toolpulse.readers.registry import HTML, READERS, TITLES


class FormatDetector(FastTestDetector):
    name: ClassVar[str] = "formats"
    aspects: ClassVar[tuple[Aspect, ...]] = (Aspect.TEXT_FORMAT, Aspect.TEXT_TYPE, Aspect.MEDIA_TYPE)
    watched_below: ClassVar[float] = WATCHED_BELOW

    def explain(self, view: ToolView, call_range: CallRange, alarm: Alarm) -> bool:
        finding, aspect, outcome = alarm.finding, view.signal(alarm).aspect, str(alarm.recovery.outcome)
        normal = {str(name): share for name, share in alarm.recovery.normal.items()}
        usual = [name for name, share in normal.items() if share >= WATCHED_BELOW]
        finding.kind, what = "format", "the answer changed format"
        if aspect is Aspect.MEDIA_TYPE:
            finding.kind, what = "content_type", "the answer's Content-Type changed"
        elif aspect is Aspect.TEXT_TYPE:
            finding.kind, what = "type", "the answer changed"
        elif outcome in (HTML, QUOTED_JSON.name):
            if not any(name in READERS for name in usual):
                return False  # plain text has a `format` of its own, which says this
        elif outcome in READERS and not view.baseline.pinned[alarm.signal] and _has_many_formats(normal):
            return False
        titles = TITLES if aspect is Aspect.TEXT_FORMAT else {}
        finding.before = " or ".join(titles.get(name, name) for name in usual)
        finding.after = titles.get(outcome, outcome)
        alarm.headline = f"{what} from {finding.before} to {finding.after}"
        return True


def _has_many_formats(normal: dict[str, float]) -> bool:
    """As a shell or a file reader has: several, or one that is too rare to be its own."""
    shares = [share for name, share in normal.items() if name in READERS]
    return bool(shares) and (max(shares) < 0.5 or sum(shares) - max(shares) >= 0.01)
