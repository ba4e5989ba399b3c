"""Counts calls towards an open alarm: all of them, or those of its slices."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from toolpulse.baseline.counts import added, counts_of
from toolpulse.baseline.dimensions import key_of
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import CallRange, Detector, ToolView
from toolpulse.profile.profiler import Profile


def follow(detector: Detector, view: ToolView, alarm: Alarm, call_range: CallRange, after: int) -> None:
    if (scope := alarm.scope) is None:
        return detector.follow(view, alarm, call_range, after)
    scope.whole = added(scope.whole, counts_of(view.signal(alarm), call_range.sums(after)))
    first, profile = max(call_range.start, after + 1), call_range.profile
    values = scope.dimension.values(profile.calls[first : call_range.stop])
    if inside := [at for at, value in enumerate(values, first) if key_of(value) in scope.labels]:
        detector.follow(
            view, alarm, CallRange(_picked(profile, inside), 0, len(inside), call_range.before), -1
        )
    return None


def _picked(profile: Profile, positions: list[int]) -> Profile:
    parts: dict[str, Any] = {}
    for name in (field.name for field in fields(profile)):
        if isinstance(whole := getattr(profile, name), np.ndarray):
            parts[name] = whole[..., positions]
        elif isinstance(whole, list | tuple):
            parts[name] = [whole[position] for position in positions]
    return replace(profile, **parts)
