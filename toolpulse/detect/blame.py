"""Did the tool change, or its caller? Sets an alarm's onset against agents and their releases."""

from typing import Final

from toolpulse.calls import DAY, HOUR
from toolpulse.detect.alarm import Alarm, Share
from toolpulse.detect.phrases import listed
from toolpulse.detect.scene import Scene
from toolpulse.findings import Origin

JUST_BEFORE: Final = HOUR
TELLING_HITS: Final = 8  # that the other callers should have had by now, for their having none to count
CLEAN_SETTLED_CALLS: Final = 5


def blame(scene: Scene, alarm: Alarm) -> tuple[Origin, str]:
    finding, rhythm = alarm.finding, scene.rhythm
    if finding.side == "request":
        return "caller", "its arguments are what changed"
    if finding.kind == "silence":
        return "caller", "the calls stopped"
    if releases := _newcomers(scene, alarm, alarm.releases, rhythm.releases):
        return "caller", f"it began with release {listed(releases)}, and no earlier release has shown it"
    if agents := _newcomers(scene, alarm, alarm.agents, rhythm.agents):
        return "caller", f"it began with the new agent {listed(agents)}, and no other agent has shown it"
    for noun, shares in (("release", alarm.releases), ("agent", alarm.agents)):
        if confined := _confined(shares):
            return "caller", f"only {noun} {listed(confined)} gets it, while the others' calls are normal"
    if alarm.course.outcome is None and (releases := _just_arrived(scene, alarm, rhythm.releases)):
        return "unclear", f"release {listed(releases)} came at about the same time"
    if len(hit := alarm.hit_agents) > 1:
        return "tool", f"{len(hit)} agents get it, with no new release or arguments"
    return "tool", "no new agent, release or arguments came with it"


def is_a_job_of_its_own(scene: Scene, alarm: Alarm) -> bool:
    """A new job that gets different answers, while the known agents get theirs, is no break."""
    newcomers = _newcomers(scene, alarm, alarm.agents, scene.rhythm.agents)
    others_are_fine = alarm.settled_calls >= CLEAN_SETTLED_CALLS
    return (bool(newcomers) and others_are_fine) or scene.memory.is_own_to_its_agents(alarm)


def _just_arrived(scene: Scene, alarm: Alarm, first_seen: dict[str, float]) -> list[str]:
    earliest = max(alarm.finding.onset - JUST_BEFORE, scene.first_seen + DAY / 2)
    return sorted(name for name, time in first_seen.items() if earliest <= time <= alarm.finding.detected_at)


def _newcomers(
    scene: Scene, alarm: Alarm, shares: dict[str, Share], first_seen: dict[str, float]
) -> list[str]:
    """The names with bad calls, if all of them arrived with the onset."""
    hit = sorted(name for name, share in shares.items() if share.hits)
    return hit if set(hit) <= set(_just_arrived(scene, alarm, first_seen)) else []


def _confined(shares: dict[str, Share]) -> list[str]:
    hit = {name: share for name, share in shares.items() if share.hits}
    if not hit:
        return []
    rate = sum(share.hits for share in hit.values()) / sum(share.calls for share in hit.values())
    clean_calls = sum(share.calls for share in shares.values() if not share.hits)
    return sorted(hit) if rate * clean_calls >= TELLING_HITS else []
