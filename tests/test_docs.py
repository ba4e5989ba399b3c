"""The docs' links lead somewhere, and their commands and settings are ones that ToolPulse takes."""

import re
import shlex
import tomllib

import pytest
import typer

import toolpulse
from tests.support.programs import ROOT
from toolpulse.cli import reference
from toolpulse.cli.app import build
from toolpulse.config import Settings
from toolpulse.detect.detectors import DETECTORS

PAGES = {
    str(page.relative_to(ROOT)): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", ROOT / "baselines/README.md", *sorted(ROOT.glob("docs/*.md"))]
}
COMMANDS = typer.main.get_command(build())


def anchors(text):
    headings = re.findall(r"(?m)^#+ (.+)", re.sub(r"(?s)```.*?```", "", text))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target.read_text(encoding="utf-8")), f"{name}#{anchor}"


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_their_flags_exist(page):
    shell = "\n".join(re.findall(r"(?s)```(?:sh|console)\n(.*?)```", PAGES[page]))
    lines = re.findall(r"(?m)^(?:\$ |\w+=\S+ )?toolpulse ([^|&>;\\\n]*)", shell)
    for line in lines + re.findall(r"`toolpulse ([a-z][^`]*)`", PAGES[page]):
        command, words = (
            COMMANDS,
            shlex.split(re.split(r""" --( |$)|["'…]""", line)[0], comments=True),
        )
        while words and hasattr(command, "commands"):
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize("page", PAGES)
def test_settings_have_no_unknown_keys(page):
    for block in re.findall(r"(?s)```toml\n(.*?)```", PAGES[page]):
        try:
            Settings.model_validate(tomllib.loads(block))
        except ValueError as error:  # an example may leave its secret to a variable
            assert {problem["type"] for problem in error.errors()} <= {"missing", "value_error"}, block


def test_the_public_surface_every_detector_and_every_page_are_listed():
    listed = set(re.findall(r"`(?:toolpulse\.)?(\w+)`", PAGES["docs/compatibility.md"]))
    assert set(toolpulse.__all__) <= listed
    assert PAGES["docs/commands.md"] == reference.render(), "run: make docs"
    assert {detector.name.replace(" ", "-") for detector in DETECTORS} <= anchors(PAGES["docs/detection.md"])
    assert [
        page for page in PAGES if page.startswith("docs/") and f"({page})" not in PAGES["README.md"]
    ] == []
