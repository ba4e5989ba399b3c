import json

import pytest

from tests.support.service import toolpulse


@pytest.fixture
def check(tmp_path):
    def check(content, *flags, **env):
        (tmp_path / "toolpulse.toml").write_text(f'data_dir = "data"\n{content}')
        return toolpulse("config", "check", *flags, env=env, cwd=tmp_path)

    return check


def test_valid_settings_are_summed_up_without_secrets_or_side_effects(check, tmp_path):
    done = check('[alerts.slack]\nurl = "http://127.0.0.1:1/secret"', TOOLPULSE_WEB_PORT="1")
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        "The settings are valid.",
        f"  File: {tmp_path}/toolpulse.toml",
        f"  Data folder: {tmp_path}/data",
        "  Pinned baselines: 0. Contracts: 0.",
        "  Channel slack: page, warning",
        "Warning: TOOLPULSE_WEB_PORT is ignored; did you mean TOOLPULSE_WEB__PORT?",
    ]
    assert not (tmp_path / "data").exists()


def test_having_no_channel_is_a_warning(check):
    [warning] = json.loads(check("", "--json").stdout)["warnings"]
    assert warning.startswith("no alert channel takes pages")


def test_two_pagers_are_a_warning(check):
    pagerduty = f'pagerduty = {{routing_key = "{"k" * 32}", url = "http://127.0.0.1:1"}}'
    done = check(f'[alerts]\nalertmanager.urls = ["http://127.0.0.1:1"]\n{pagerduty}')
    assert "may page on-call twice" in done.stdout


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("[alerts.pagerdut]", "alerts.pagerdut: unknown key; did you mean alerts.pagerduty?"),
        ('[tools.search]\ncontract = "gone.json"', "gone.json: cannot read it"),
        ('[web]\nhost = "0.0.0.0"', "web.host is not loopback and no token is set"),
    ],
)
def test_a_problem_fails_the_check(check, content, problem):
    done = check(content)
    assert (done.returncode, done.stdout) == (2, "")
    assert problem in done.stderr
