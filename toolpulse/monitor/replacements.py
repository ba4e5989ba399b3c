"""Notices a tool giving way to another version of itself, such as `/v1/search` to `/v2/search`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Final

import numpy as np

from toolpulse.baseline.comparison import shape_differences
from toolpulse.calls import DAY, Condition
from toolpulse.incidents.lifecycle import Subject
from toolpulse.monitor.tool import Tool

LEAST_CALLS: Final = 20  # that the new tool has had since the old one's last, and that the old one was due
LONGEST_GAP: Final = DAY  # from the old tool's last call to the new one's first
LONGEST_ROLLOUT: Final = 30 * DAY
MOST_DIFFERENCES: Final = 3

_VERSION: Final = re.compile(
    r"(?i)(?<=[/_.-])(?:v\d+(?:[._]\d+)*(?:(?:alpha|beta)\d*)?|20\d\d-\d\d(?:-\d\d)?)\b"
)


def replacements(tools: Mapping[Subject, Tool], called: Iterable[Subject]) -> Iterator[Condition]:
    """Says once that one of the `called` tools has taken another's place, and how their shapes differ."""
    for new in (tools[key] for key in called if key in tools):
        if new.usage.last_seen - new.usage.first_seen > LONGEST_ROLLOUT:
            continue
        for old in tools.values() if _VERSION.search(new.name) or new.usage.host else ():
            if _is_earlier_version(old, new) and (time := _replaced_at(old, new)):
                old.usage.is_replaced = True
                yield _condition(old, new, time)


@lru_cache(maxsize=4096)
def _without_version(name: str) -> str:
    return _VERSION.sub("", name).replace("//", "/").rstrip("/_.-")


def _is_earlier_version(old: Tool, new: Tool) -> bool:
    return (
        old.usage.first_seen + DAY < new.usage.first_seen < old.usage.last_seen + LONGEST_GAP
        and _without_version(old.name) == _without_version(new.name)
        and old.environment == new.environment
        and not old.usage.is_replaced
    )


def _replaced_at(old: Tool, new: Tool) -> float | None:
    """The end of the window by which the new tool had had enough of the calls that the old one was due."""
    history, since = new.detection.history, old.usage.last_seen
    later = history.starts >= since
    for end in history.ends[later][np.cumsum(history.calls[later]) >= LEAST_CALLS].tolist():
        if (
            len(old.detection.history.starts)
            and old.detection.history.expected_calls(since, end) >= LEAST_CALLS
        ):
            return float(end)
    return None


def _condition(old: Tool, new: Tool, time: float) -> Condition:
    before, after = old.learned_pin(None), new.learned_pin(None)
    differences = shape_differences(before, after) if before and after else []
    summary = f"it has taken the place of `{old.name}`"
    if differences:
        more = [f"{len(differences) - MOST_DIFFERENCES} more"] * (len(differences) > MOST_DIFFERENCES)
        summary += f", and its answers differ: {'; '.join(differences[:MOST_DIFFERENCES] + more)}"
    return Condition(
        time=time,
        tool=new.name,
        environment=new.environment,
        host=new.usage.host,
        kind="tool_replaced",
        severity="warning" if differences else "notice",
        summary=summary,
        before=old.name,
        after=new.name,
        evidence={"differences": differences},
        lapses=True,
    )
