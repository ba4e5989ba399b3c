"""A loopback stand-in for PagerDuty's Events API v2, which enforces that API's documented rules."""

import json
import time
import uuid
from collections import deque
from datetime import datetime
from typing import Any, Final

from toolpulse.demo.receiver import Post, Receiver, RefusalError, Reply

ROUTING_KEY: Final = "standin0standin0standin0standin0"
KEY_LENGTH: Final = 32
MAX_BODY_BYTES: Final = 512_000
MAX_DEDUP_KEY: Final = 255
MAX_SUMMARY: Final = 1024
EVENTS_A_MINUTE: Final = 120
SEVERITIES: Final = ("critical", "error", "warning", "info")


class PagerDutyStandIn(Receiver):
    """`pages` holds each trigger that opened an alert, and so would have woken someone."""

    path = "/v2/enqueue"

    def __init__(self) -> None:
        super().__init__()
        self.pages: list[dict[str, Any]] = []
        self.open: dict[tuple[str, str], dict[str, Any]] = {}  # the last trigger, by routing and dedup key
        self.revoked_keys: set[str] = set()
        self._arrivals: dict[str, deque[float]] = {}

    @property
    def settings(self) -> dict[str, str]:
        """The `alerts.pagerduty` section that sends here."""
        return {"routing_key": ROUTING_KEY, "url": self.url}

    @property
    def variables(self) -> dict[str, str]:
        """The same, as environment variables."""
        return {f"TOOLPULSE_ALERTS__PAGERDUTY__{key.upper()}": value for key, value in self.settings.items()}

    def accept(self, event: Any, post: Post) -> Reply:
        _require(len(post.body) <= MAX_BODY_BYTES, "the event is over 512 KB")
        _check(event)
        _require(event["routing_key"] not in self.revoked_keys, "Invalid routing key")
        self._count(event["routing_key"])
        dedup_key = event.get("dedup_key") or uuid.uuid4().hex
        alert = event["routing_key"], dedup_key
        if event["event_action"] == "trigger":
            if alert not in self.open:
                self.pages.append(event)
            self.open[alert] = event
        elif event["event_action"] == "resolve":
            self.open.pop(alert, None)
        return Reply(
            202, json.dumps({"status": "success", "message": "Event processed", "dedup_key": dedup_key})
        )

    def _count(self, routing_key: str) -> None:
        arrivals = self._arrivals.setdefault(routing_key, deque(maxlen=EVENTS_A_MINUTE))
        if len(arrivals) == EVENTS_A_MINUTE and time.monotonic() - arrivals[0] < 60:
            raise RefusalError("too many events for this routing key", 429)
        arrivals.append(time.monotonic())


def _check(event: Any) -> None:
    _require(isinstance(event, dict), "the event must be an object")
    routing_key, action = event.get("routing_key"), event.get("event_action")
    _require(isinstance(routing_key, str) and len(routing_key) == KEY_LENGTH, "invalid routing_key")
    _require(action in ("trigger", "acknowledge", "resolve"), "invalid event_action")
    if action != "trigger" or "dedup_key" in event:
        _require(_is_text(event.get("dedup_key"), MAX_DEDUP_KEY), "dedup_key is missing or too long")
    if action != "trigger":
        return
    payload = event.get("payload")
    _require(isinstance(payload, dict), "a trigger needs a payload")
    _require(_is_text(payload.get("summary"), MAX_SUMMARY), "payload.summary is missing or too long")
    _require(_is_text(payload.get("source"), MAX_BODY_BYTES), "payload.source is missing")
    _require(payload.get("severity") in SEVERITIES, "invalid payload.severity")
    _require(isinstance(payload.get("custom_details", {}), dict), "payload.custom_details must be an object")
    _require(all("href" in link for link in event.get("links", [])), "a link needs an href")
    if "timestamp" in payload:
        datetime.fromisoformat(payload["timestamp"])


def _is_text(value: Any, limit: int) -> bool:
    return isinstance(value, str) and 0 < len(value) <= limit


def _require(holds: bool, reason: str) -> None:
    if not holds:
        raise RefusalError(reason)
