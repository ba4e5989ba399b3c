"""Holds calls against a pinned baseline one by one, for CI, which has too few calls for statistics."""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from toolpulse.baseline.pins import Pin, PinnedCounts
from toolpulse.calls import Breach, Call, Side
from toolpulse.detect.detection import DEFAULT_MAX_FIELDS
from toolpulse.profile.arrays import Array
from toolpulse.profile.layout import Layout
from toolpulse.profile.profiler import Profiler
from toolpulse.profile.rhythm import Rhythm
from toolpulse.profile.vocabulary import OTHER, PINNED, Aspect, Vocabulary

_CALL_RULES: Final = dict.fromkeys(
    (Aspect.ERROR_BODY, Aspect.ERROR_TEXT), "an error body under a success status"
)


class Conformance:
    """A call fails if it shows a type, absence, format or enum value that the baseline lacks."""

    def __init__(self, pin: Pin, shape_only: bool) -> None:
        vocabulary = Vocabulary()
        self._pinned = PinnedCounts(pin, vocabulary)
        self._profiler = Profiler(
            vocabulary, Rhythm(), vocabulary.live_fields + DEFAULT_MAX_FIELDS, shape_only
        )

    def breaches(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Breach]]:
        times = np.array([call.time for call in calls])
        for profile in self._profiler.profile(calls, times, late=np.ones(len(calls), bool)):
            layout, counts = profile.layout, self._pinned.vector(profile.layout)
            unknown = layout.cells_with(*PINNED, *_CALL_RULES) & (counts == 0)
            for cell in np.flatnonzero(unknown & (counts[layout.seen_of] > 0)).tolist():
                if breach := _breach(layout, counts, cell):
                    yield from (
                        (profile.calls[int(at)], breach) for at in np.flatnonzero(profile.counts[cell])
                    )


def _breach(layout: Layout, counts: Array, cell: int) -> Breach | None:
    signal, outcome = layout.signal(cell), layout.outcomes[cell]
    field = layout.field(signal)
    usual = [str(name) for name, other in signal.cells.items() if counts[other]]
    if signal.aspect in _CALL_RULES:
        rule = _CALL_RULES[signal.aspect]
    elif signal.aspect is Aspect.PRESENCE:
        if outcome != "absent":
            return None
        rule = "missing"
    elif signal.aspect is Aspect.POSITION:
        rule = f"column {outcome}, not {usual[0]}"
    elif signal.aspect is Aspect.VALUE:
        rule = "a value of another kind" if outcome == OTHER else f'the new value "{outcome}"'
    else:
        rule = f"{outcome}, not {' or '.join(usual)}"
    if signal.aspect is Aspect.FORMAT and "text" in usual and (field.path or outcome != "html"):
        return None  # free text can look like anything
    if signal.aspect is Aspect.TYPE and usual == ["null"]:
        return None
    side: Side = "request" if field.root == "request" else "response"
    return Breach(field.name, rule, side)
