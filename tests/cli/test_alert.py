import json

import pytest

from tests.support.alerting import Outbox, incident
from tests.support.channels import PagerDuty, Slack
from tests.support.service import toolpulse
from toolpulse.demo.receiver import Reply


@pytest.fixture
def alert(tmp_path):
    return lambda *arguments, env=None: toolpulse(
        "alert", *arguments, "--data-dir", tmp_path, env=env, cwd=tmp_path
    )


def test_a_test_alert_triggers_and_resolves_on_the_chosen_channel(alert):
    with PagerDuty() as pagerduty, Slack() as slack:
        env = pagerduty.variables | {"TOOLPULSE_ALERTS__SLACK__URL": slack.url}
        done = alert("test", "--channel", "pagerduty", env=env)
    assert (done.returncode, len(pagerduty.pages), pagerduty.open, slack.posts) == (0, 1, {}, [])
    assert done.stdout.splitlines() == [
        "Channel    Action   State      Attempts  Error",
        "pagerduty  trigger  delivered  1         -",
        "pagerduty  resolve  delivered  1         -",
    ]


def test_a_failing_channel_is_named_and_the_other_is_still_tested(alert):
    with PagerDuty() as pagerduty, Slack() as slack:
        slack.script.extend([Reply(404, "no_service")] * 20)
        env = pagerduty.variables | {"TOOLPULSE_ALERTS__SLACK__URL": slack.url}
        done = alert("test", "--json", "--timeout", 3, env=env)
    assert done.returncode == 1
    assert [(row["channel"], row["state"], row["error"]) for row in json.loads(done.stdout)] == [
        ("pagerduty", "delivered", None),
        ("slack", "failed", "HTTP 404 no_service"),
        ("pagerduty", "delivered", None),
    ]


def test_a_test_that_nobody_would_hear_is_refused(alert):
    with PagerDuty() as pagerduty:
        unheard = alert("test", "--severity", "warning", env=pagerduty.variables)
    assert (unheard.returncode, "goes to no channel" in unheard.stderr) == (2, True)
    assert "No alert channel is set up" in alert("test").stderr


def test_status_shows_what_waits_and_why(alert, tmp_path):
    with Slack() as slack:
        slack.script.extend([Reply(503, "busy")] * 20)
        Outbox(tmp_path, slack=slack.settings).send(incident())
    [channel] = json.loads(alert("status", "--json").stdout)
    assert (channel["channel"], channel["pending"], channel["last_error"]) == ("slack", 1, "HTTP 503 busy")
    assert channel["last_error_at"].endswith("+00:00")
    assert "HTTP 503 busy" in alert("status").stdout
