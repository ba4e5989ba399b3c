"""PagerDuty's Events API v2."""

import re
from typing import Any, Final

import httpx

from toolpulse.alerts import wording
from toolpulse.alerts.channels.base import Channel, post_json
from toolpulse.alerts.message import Message
from toolpulse.config.alerts import PagerDutySettings

SEVERITIES: Final = {"page": "critical", "warning": "warning"}


class PagerDuty(Channel[PagerDutySettings]):
    # An update could only be another trigger, which pages again if on-call has resolved the alert by hand.
    actions = frozenset({"trigger", "join", "resolve"})
    is_pager = True
    rate_limit = (100, 60.0)  # PagerDuty allows about 120 a minute for each key

    def request(self, message: Message, now: float) -> httpx.Request:
        event: dict[str, Any] = {
            "routing_key": self.settings.routing_key.get_secret_value(),
            "event_action": "resolve" if message.action == "resolve" else "trigger",
            "dedup_key": message.key,
        }
        if message.action != "resolve":
            event |= {
                "payload": _payload(message),
                "client": "ToolPulse",
                "client_url": self.link(message),
                "links": [{"href": self.link(message), "text": "Open the incident"}],
            }
        return post_json(self.settings.url, event)

    def rejects_message(self, response: httpx.Response) -> bool:
        """A wrong key gets 400 too."""
        return super().rejects_message(response) and not re.search(rb"(?i)routing.key", response.content)

    def secrets(self) -> list[str]:
        return [self.settings.routing_key.get_secret_value(), self.settings.url]


def _payload(message: Message) -> dict[str, Any]:
    findings = message.incidents[0].findings
    return {
        "summary": wording.headline(message),
        "source": wording.plain(message.host or message.tool, wording.MAX_NAME),
        "severity": SEVERITIES[message.severity],
        "timestamp": wording.timestamp(message.started_at),
        "component": wording.plain(message.tool, wording.MAX_NAME),
        "group": wording.plain(message.environment, wording.MAX_NAME),
        "class": findings[0].kind if findings else "drift",
        "custom_details": wording.details(message),
    }
