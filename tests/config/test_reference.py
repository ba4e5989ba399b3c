from tests.support.programs import ROOT
from toolpulse.config.reference import COMMAND, render


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == render(), f"run: {COMMAND}"


def test_every_setting_says_what_it_means():
    assert [row for row in render().splitlines() if row.endswith("|  |")] == []
