"""Did the tool change, or its caller? Sets an alarm's onset against agents and their releases."""

from typing import Final

from toolpulse.calls import DAY, HOUR
from toolpulse.detect.alarm import Alarm, Share
from toolpulse.detect.interface import ToolView
from toolpulse.detect.phrases import listed
from toolpulse.findings import Origin
from toolpulse.profile.vocabulary import Aspect

JUST_BEFORE: Final = HOUR
TELLING_HITS: Final = 8  # that the other callers should have had by now, for their having none to count


def blame(view: ToolView, alarm: Alarm) -> tuple[Origin, str]:
    finding, call_pattern = alarm.finding, view.call_pattern
    if finding.side == "request":
        return "caller", "its arguments are what changed"
    if finding.kind == "silence":
        return "unclear", ""
    if releases := _newcomers(view, alarm, alarm.releases, call_pattern.releases):
        return "caller", f"it began with release {listed(releases)}, and no earlier release has shown it"
    if agents := new_agents(view, alarm):
        return "caller", f"it began with the new agent {listed(agents)}, and no other agent has shown it"
    if (scope := alarm.scope) and scope.dimension.by == "agent" and scope.is_only:
        names = sorted(scope.labels.values())
        return "caller", f"only agent {listed(names)} gets it, while the others' calls are normal"
    for noun, shares in (("release", alarm.releases), ("agent", alarm.agents)):
        if names := confined(shares):
            return "caller", f"only {noun} {listed(names)} gets it, while the others' calls are normal"
    if releases := _just_arrived(view, alarm, call_pattern.releases):
        if alarm.recovery.outcome is None or not any(share.hits for share in alarm.releases.values()):
            return "unclear", f"release {listed(releases)} came at about the same time"
        return "tool", "releases from before it began get it too"
    # Only what the calls show can be said not to have changed.
    arguments = view.layout.vocabulary.root("request").signals.get(Aspect.TYPE)
    known = {"agent": alarm.agents, "release": alarm.releases, "arguments": view.baseline.seen(arguments)}
    unchanged = [name for name, is_known in known.items() if is_known]
    if len(hit := alarm.hit_agents) > 1:
        rest = f", with no new {' or '.join(unchanged[1:])}" if unchanged[1:] else ""
        return "tool", f"{len(hit)} agents get it{rest}"
    if unchanged in ([], ["agent"]):
        return "unclear", "its calls show neither their arguments nor their release"
    return "tool", f"no new {' or '.join(unchanged)} came with it"


def new_agents(view: ToolView, alarm: Alarm) -> list[str]:
    return _newcomers(view, alarm, alarm.agents, view.call_pattern.agents)


def _just_arrived(view: ToolView, alarm: Alarm, first_seen: dict[str, float]) -> list[str]:
    earliest = max(alarm.finding.onset - JUST_BEFORE, view.first_seen + DAY / 2)
    return sorted(name for name, time in first_seen.items() if earliest <= time <= alarm.finding.detected_at)


def _newcomers(
    view: ToolView, alarm: Alarm, shares: dict[str, Share], first_seen: dict[str, float]
) -> list[str]:
    """The names with bad calls, if all of them arrived with the onset."""
    hit = sorted(name for name, share in shares.items() if share.hits)
    return hit if set(hit) <= set(_just_arrived(view, alarm, first_seen)) else []


def confined(shares: dict[str, Share]) -> list[str]:
    """The names with bad calls, if the others have had enough clean ones to show that they are spared."""
    hit = {name: share for name, share in shares.items() if share.hits}
    if not hit:
        return []
    rate = sum(share.hits for share in hit.values()) / sum(share.calls for share in hit.values())
    clean_calls = sum(share.calls for share in shares.values() if not share.hits)
    return sorted(hit) if rate * clean_calls >= TELLING_HITS else []
