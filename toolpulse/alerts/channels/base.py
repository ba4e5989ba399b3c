"""What a kind of channel has to provide."""

import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Final, Generic, Self, TypeVar

import httpx

from toolpulse.alerts.message import Action, Message
from toolpulse.config.alerts import ChannelSettings
from toolpulse.config.web import WebSettings

BAD_MESSAGE_STATUSES: Final = frozenset({400, 413, 422})

SettingsT = TypeVar("SettingsT", bound=ChannelSettings)


class Channel(ABC, Generic[SettingsT]):
    """Turns messages into requests. It does no I/O: sending, pacing and retrying are the worker's job."""

    actions: ClassVar[frozenset[Action]] = frozenset({"trigger", "join", "update", "resolve"})
    # Whether the receiver wakes people, so that Prometheus's drift rule must stay quiet.
    is_pager: ClassVar[bool] = False
    # At most this many requests in that many seconds.
    rate_limit: ClassVar[tuple[int, float]] = (100, 1.0)
    # For a receiver that forgets alerts: how often open ones are sent again.
    repeat_seconds: ClassVar[float | None] = None

    def __init__(self, settings: SettingsT, web: WebSettings) -> None:
        self.settings = settings
        self.web = web

    def instances(self) -> list[Self]:
        """One channel for each receiver that must get every message."""
        return [self]

    def wants(self, message: Message) -> bool:
        return message.action in self.actions

    def rejects_message(self, response: httpx.Response) -> bool:
        """Whether the message itself is bad. Any other failure may pass, or be mended in the settings."""
        return response.status_code in BAD_MESSAGE_STATUSES

    def link(self, message: Message) -> str:
        return self.web.incident_url(message.incidents[0].id)

    @abstractmethod
    def request(self, message: Message, now: float) -> httpx.Request: ...

    @abstractmethod
    def secrets(self) -> list[str]:
        """The keys and URLs that must be kept out of any error."""


def post_json(url: str, body: Any) -> httpx.Request:
    headers = {"content-type": "application/json", "user-agent": "ToolPulse"}
    return httpx.Request("POST", url, content=json.dumps(body).encode(), headers=headers)
