from msgspec.structs import replace

from tests.support.alerting import incident
from toolpulse.alerts.wording import render_page
from toolpulse.config import Settings

PAGE = """\
[PAGE] search: `results[*].rank` changed from number to string

Story:   The tool changed. Its callers did not.
Changes: - `results[*].rank` changed type (before: number; now: string), in 100% of 12 calls
Since:   2026-05-26 03:17:00 UTC
Agents:  researcher
Traces:  4bf92f3577b34da6a3ce929d0e0e4736
SQL:     SELECT *
         FROM calls
Link:    https://toolpulse.example/incidents/inc-search"""


def test_the_page():
    assert render_page(incident(), Settings(web={"url": "https://toolpulse.example/"})) == PAGE


def test_control_characters_are_spelled_out():
    page = render_page(incident(title="a\x1b[2J\nb\u202e", story="\x07"), Settings())
    assert r"search: a\x1b[2J\nb\u202e" in page
    assert page.replace("\n", "").isprintable()


def test_the_story_does_not_repeat_the_headline():
    told = incident(title="errors rose", story="Errors rose, starting at 03:17 UTC. The tool changed.")
    assert "Story:   It began at 03:17 UTC. The tool changed.\n" in render_page(told, Settings())


def test_before_and_after_are_not_said_twice():
    finding = replace(incident().findings[0], summary="went from number to string")
    assert "- went from number to string, in 100% of 12 calls" in render_page(
        incident(findings=[finding]), Settings()
    )


def test_muted_findings_are_left_out():
    muted = replace(incident().findings[0], summary="hushed", muted=True)
    assert "hushed" not in render_page(incident(findings=[muted]), Settings())
