"""The kinds of channel, by their key under `[alerts]`."""

from typing import Any, Final

from toolpulse.alerts.channels.alertmanager import Alertmanager
from toolpulse.alerts.channels.base import Channel
from toolpulse.alerts.channels.pagerduty import PagerDuty
from toolpulse.alerts.channels.slack import Slack
from toolpulse.alerts.channels.webhook import Webhook

KINDS: Final[dict[str, type[Channel[Any]]]] = {
    "pagerduty": PagerDuty,
    "alertmanager": Alertmanager,
    "slack": Slack,
    "webhook": Webhook,
}
