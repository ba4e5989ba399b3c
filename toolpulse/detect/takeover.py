"""How loud it is when one short text has become a tool's answer, and how findings quote that text."""

from typing import Final, NamedTuple

import numpy as np

from toolpulse.answers.templates import MASK, Template, is_message
from toolpulse.calls import Severity
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import ToolView
from toolpulse.profile.profiler import Profile
from toolpulse.profile.replies import Reply, quote
from toolpulse.profile.vocabulary import Aspect

MOSTLY: Final = 0.5
CONSTANT_FROM: Final = 0.9
RARE_BELOW: Final = 0.1
SHORTER_BY: Final = 3


class Usual(NamedTuple):
    """A tool's answers before a text took over."""

    polled: bool
    share: float  # of that text
    short: float  # the share of the other answers that were short messages
    recurring: list[tuple[float, Template]]  # the short texts that came again and again, each with its share
    frame_kept: bool | None  # whether the text has most of the constant marks, if there are any


def severity(reply: Reply, usual: Usual) -> Severity | None:
    """None where the change is what such a tool is there to tell, as when a status page turns red."""
    if usual.frame_kept and (usual.polled or sum(share for share, _ in usual.recurring) >= MOSTLY):
        return None
    if usual.frame_kept is False:
        return "page"
    words = set(reply.words) - {MASK}
    # The share of the earlier answers that had most of these words.
    reworded = sum(share for share, other in usual.recurring if len(words & {*other}) > MOSTLY * len(words))
    if usual.polled and (reworded or not is_message(reply.words)):
        return None
    messages = [(share, other) for share, other in usual.recurring if is_message(other)]
    if sum(share for share, _ in messages) < MOSTLY:
        return "warning" if (usual.polled and usual.short >= MOSTLY) or reworded >= MOSTLY else "page"
    top_share, top = max(messages)
    if len(top) >= SHORTER_BY * len(reply.words) and top_share >= CONSTANT_FROM:
        return "page"
    if usual.polled:
        return "warning" if top_share >= CONSTANT_FROM else None
    return "warning" if reworded or usual.share > RARE_BELOW else "page"


def is_ordinary_json(view: ToolView, profile: Profile, position: int, polled: bool, onset: float) -> bool:
    """JSON with all its usual fields is no message if it is polled, or if the sentence is an addition."""
    if type(profile.calls[position].response) is str or _fields_kept(view, profile, position) < 1:
        return False
    shown = np.flatnonzero(view.layout.in_response & (profile.counts[view.layout.seen_cell, position] > 0))
    added = any(view.layout.field(view.layout.signals[number]).born >= onset for number in shown.tolist())
    return polled or (added and not profile.contents[position].empty)


def add_quote(view: ToolView, alarm: Alarm, profile: Profile, position: int) -> None:
    """Quote the short answer that set off an alarm about the answer as a whole."""
    finding = alarm.finding
    if profile.replies[position] is None or finding.side != "response" or finding.kind == "takeover":
        return
    whole = finding.kind in ("error_body", "empty_rate") or (
        finding.kind in ("type", "format") and not finding.field
    )
    if whole or (finding.kind == "missing" and not _fields_kept(view, profile, position)):
        finding.evidence["reply"] = "" if profile.shape_only else quote(profile.calls[position])


def _fields_kept(view: ToolView, profile: Profile, position: int) -> float:
    """The share of the usual outermost fields and types that the answer has."""
    root, usual = view.layout.vocabulary.root("response"), []
    answers = view.baseline.seen(root.signals.get(Aspect.TYPE))
    for field in root.children.values():
        if (types := field.signals.get(Aspect.TYPE)) and view.baseline.seen(types) > MOSTLY * answers:
            usual.append(types.seen)
    return float((profile.counts[usual, position] > 0).mean()) if usual else 0.0
