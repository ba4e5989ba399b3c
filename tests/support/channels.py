"""Loopback stand-ins for every kind of alert channel, each enforcing its service's rules."""

import hashlib
import hmac
import re
import time
from datetime import datetime

from toolpulse.demo.pagerduty import ROUTING_KEY, PagerDutyStandIn
from toolpulse.demo.receiver import Receiver, RefusalError, Reply


def check(holds, reason, status=400):
    if not holds:
        raise RefusalError(reason, status)


class PagerDuty(PagerDutyStandIn):
    secret = ROUTING_KEY

    def is_resolve(self, event):
        return event["event_action"] == "resolve"


class Alertmanager(Receiver):
    path = "/api/v2/alerts"
    secret = "alertmanager-bearer-token"

    @property
    def settings(self):
        return {"urls": [self.url.removesuffix(self.path)], "token": self.secret}

    def accept(self, event, post):
        check(post.headers["content-type"] == "application/json", "not JSON", 415)
        check(isinstance(event, list), "not an array")
        for alert in event:
            check("alertname" in alert["labels"], "no alertname")
            for name, value in (alert["labels"] | alert["annotations"]).items():
                check(re.fullmatch(r"[a-zA-Z_]\w*", name) and isinstance(value, str), f"bad pair {name}")
            check(alert["startsAt"] <= alert["endsAt"], "start time must be before end time")
        return Reply(200)

    def is_resolve(self, event):
        return datetime.fromisoformat(event[0]["endsAt"]).timestamp() <= time.time()


class Slack(Receiver):
    secret = "s3cretWebhookPathSegment"
    path = f"/services/T000/B000/{secret}"

    @property
    def settings(self):
        return {"url": self.url}

    def accept(self, event, post):
        check(0 < len(event.get("text", "")) <= 40_000, "no_text")
        check(len(event["blocks"]) <= 50, "invalid_blocks")
        for block in event["blocks"]:
            if block["type"] == "section":
                check(0 < len(block["text"]["text"]) <= 3000, "invalid_blocks")
        return Reply(200, "ok")

    def is_resolve(self, event):
        return event["text"].startswith("Resolved")


class Webhook(Receiver):
    secret = "webhook-signing-secret"

    @property
    def settings(self):
        return {"url": self.url, "secret": self.secret}

    def accept(self, event, post):
        sent_at = post.headers["X-ToolPulse-Timestamp"]
        digest = hmac.new(self.secret.encode(), f"{sent_at}.".encode() + post.body, hashlib.sha256)
        check(post.headers["X-ToolPulse-Signature"] == f"sha256={digest.hexdigest()}", "bad signature", 401)
        check(abs(time.time() - int(sent_at)) < 300, "stale", 401)
        return Reply(204)

    def is_resolve(self, event):
        return event["action"] == "resolve"


STAND_INS = {"pagerduty": PagerDuty, "alertmanager": Alertmanager, "slack": Slack, "webhook": Webhook}
