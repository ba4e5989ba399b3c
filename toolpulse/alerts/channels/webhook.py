"""A JSON webhook, signed with HMAC-SHA256 over its timestamp and body."""

import hmac
from typing import Final

import httpx

from toolpulse.alerts import wording
from toolpulse.alerts.channels.base import Channel, post_json
from toolpulse.alerts.message import Message
from toolpulse.config.alerts import WebhookSettings
from toolpulse.store.documents import incident_document

FORMAT_VERSION: Final = 1


class Webhook(Channel[WebhookSettings]):
    def request(self, message: Message, now: float) -> httpx.Request:
        body = {
            "version": FORMAT_VERSION,
            "id": message.id,
            "action": message.action,
            "key": message.key,
            "severity": message.severity,
            "time": wording.timestamp(message.time),
            "summary": wording.headline(message),
            "text": wording.ending(message) if message.action == "resolve" else wording.as_text(message),
            "link": self.link(message),
            "tools": message.tools,
            "incidents": [incident_document(incident) for incident in message.incidents],
        }
        request = post_json(self.settings.url.get_secret_value(), body)
        sent_at = str(int(now))
        key = self.settings.secret.get_secret_value().encode()
        signature = hmac.digest(key, sent_at.encode() + b"." + request.content, "sha256").hex()
        request.headers["x-toolpulse-timestamp"] = sent_at
        request.headers["x-toolpulse-signature"] = f"sha256={signature}"
        return request

    def secrets(self) -> list[str]:
        return [self.settings.url.get_secret_value(), self.settings.secret.get_secret_value()]
