import pytest

from benchmarks.simulation import changed, set_field
from tests.support.histories import ONSET, healthy, run

BREAK = set_field("position", str)


def deploy(agents, release):
    def change(call):
        if call.agent in agents:
            BREAK(call)
            call.release = release

    return change


@pytest.mark.parametrize(
    ("change", "origin", "words"),
    [
        (BREAK, "tool", "3 agents get it"),
        (deploy(("planner", "buyer", "auditor"), "v2"), "caller", "began with release `v2`"),
        (deploy(("buyer",), "v1"), "caller", "only agent `buyer`"),
    ],
)
def test_the_story_says_who_changed(change, origin, words):
    released = changed(healthy(), lambda call: setattr(call, "release", "v1"), 0)
    [incident] = run(changed(released, change, ONSET)).incidents()
    assert (incident.severity, incident.origin) == ("page", origin)
    assert words in incident.story
