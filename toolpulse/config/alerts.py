"""Settings of alert channels."""

import re
from typing import Annotated, Final, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from toolpulse.config.section import Section
from toolpulse.config.urls import SecretUrl, Url

ROUTING_KEY_LENGTH: Final = 32

Severities = tuple[Literal["page", "warning"], ...]


def _one_word(secret: SecretStr) -> SecretStr:
    word = secret.get_secret_value().strip()  # a secret read from a file often ends in a newline
    if not re.fullmatch(r"[!-~]+", word):
        raise ValueError("should be one word of ASCII characters")
    return SecretStr(word)


def _routing_key(key: SecretStr) -> SecretStr:
    if len(key) != ROUTING_KEY_LENGTH:
        raise ValueError(
            f"has {len(key)} characters, but an Events API v2 integration key has {ROUTING_KEY_LENGTH}"
        )
    return key


Secret = Annotated[SecretStr, AfterValidator(_one_word)]


class ChannelSettings(Section):
    severities: Severities = ("page", "warning")
    """The severities that this channel hears of."""
    environments: tuple[str, ...] = ("*",)
    """The environments that it hears of. `*` matches any text."""


class PagerDutySettings(ChannelSettings):
    """Pages through PagerDuty's Events API v2."""

    severities: Severities = ("page",)
    """The severities that this channel hears of."""
    routing_key: Annotated[Secret, AfterValidator(_routing_key)]
    """The integration key of the service."""
    url: Url = "https://events.pagerduty.com/v2/enqueue"
    """Where events are posted. Accounts in the EU region use the host `events.eu.pagerduty.com`."""


class AlertmanagerSettings(ChannelSettings):
    """Posts alerts to Alertmanager's API v2, and repeats them while they fire."""

    urls: tuple[SecretUrl, ...] = Field(min_length=1)
    """Every instance of the cluster, such as `["http://alertmanager:9093"]`; never a load balancer. A user
    and password in a URL are sent as basic authentication."""
    token: Secret | None = None
    """A bearer token."""
    labels: dict[Annotated[str, Field(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")], str] = Field(
        default_factory=dict
    )
    """Labels to add to every alert, such as `{team = "agents"}`."""


class SlackSettings(ChannelSettings):
    """Posts to a Slack channel through an incoming webhook."""

    url: SecretUrl
    """The webhook's URL."""


class WebhookSettings(ChannelSettings):
    """Posts signed JSON to a service of your own."""

    url: SecretUrl
    """Where to post."""
    secret: Secret
    """The key that signs each request."""


class Channels(Section):
    pagerduty: PagerDutySettings | None = None
    alertmanager: AlertmanagerSettings | None = None
    slack: SlackSettings | None = None
    webhook: WebhookSettings | None = None

    def by_kind(self) -> dict[str, ChannelSettings]:
        return {kind: channel for kind in Channels.model_fields if (channel := getattr(self, kind))}


class Route(Channels):
    """Sends some tools' alerts to channels of their own. A route's channel stands in for the default channel
    of the same kind; the other default channels still hear."""

    tools: tuple[str, ...] = Field(min_length=1)
    """The tools that take this route. `*` matches any text."""

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        if not self.by_kind():
            raise ValueError(f"has no channel; add one of {', '.join(Channels.model_fields)}")
        return self


class AlertSettings(Channels):
    """Where alerts go. With no channel, incidents are only recorded."""

    routes: dict[Annotated[str, Field(pattern=r"^[a-z0-9_-]+$")], Route] = Field(default_factory=dict)
    group_minutes: float = Field(default=10, ge=0)
    """Tools on one host that break within this many minutes of the first share its alert. 0 is off."""
    proxy: SecretUrl | None = None
    """The proxy that alerts go through. By default `HTTPS_PROXY` and its kin, unless they name ToolPulse."""
