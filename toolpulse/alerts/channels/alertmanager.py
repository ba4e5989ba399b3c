"""Alertmanager's API v2."""

from typing import Final, Self

import httpx

from toolpulse.alerts import wording
from toolpulse.alerts.channels.base import Channel, post_json
from toolpulse.alerts.message import Message
from toolpulse.calls import MINUTE
from toolpulse.config.alerts import AlertmanagerSettings

PATH: Final = "/api/v2/alerts"
# Alertmanager resolves an alert once this passes without a repeat, so it must outlast a restart of ToolPulse.
LEASE_SECONDS: Final = 60 * MINUTE
# It ignores a resolve that is not in the past by its own clock, which may be behind ours.
BACKDATED_SECONDS: Final = MINUTE


class Alertmanager(Channel[AlertmanagerSettings]):
    is_pager = True
    repeat_seconds = MINUTE

    def instances(self) -> list[Self]:
        each = [self.settings.model_copy(update={"urls": (url,)}) for url in self.settings.urls]
        return [type(self)(settings, self.web) for settings in each]

    def request(self, message: Message, now: float) -> httpx.Request:
        # The labels are the alert's identity, so they hold only what never changes.
        labels = {
            "alertname": "ToolPulseIncident",
            "incident": message.incident_id,
            "severity": message.severity,
            "tool": wording.plain(message.tool, wording.MAX_NAME),
            "environment": wording.plain(message.environment, wording.MAX_NAME),
            "host": wording.plain(message.host or "", wording.MAX_NAME),
        }
        resolved, starts_at = message.action == "resolve", min(message.started_at, now)
        ends_at = max(starts_at, now - BACKDATED_SECONDS) if resolved else now + LEASE_SECONDS
        alert = {
            "labels": self.settings.labels | {name: value for name, value in labels.items() if value},
            "annotations": {
                "summary": wording.headline(message),
                "description": wording.ending(message) if resolved else wording.as_text(message),
                "link": self.link(message),
            },
            "startsAt": wording.timestamp(starts_at),
            "endsAt": wording.timestamp(ends_at),
            "generatorURL": self.link(message),
        }
        base = self.settings.urls[0].get_secret_value().rstrip("/").removesuffix(PATH)
        request = post_json(base + PATH, [alert])
        if self.settings.token:
            request.headers["authorization"] = f"Bearer {self.settings.token.get_secret_value()}"
        return request

    def secrets(self) -> list[str]:
        return [secret.get_secret_value() for secret in (*self.settings.urls, self.settings.token) if secret]
