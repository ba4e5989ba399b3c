"""Decides which channels hear of an incident."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from toolpulse.alerts.channels import KINDS
from toolpulse.alerts.channels.base import Channel
from toolpulse.config import Settings
from toolpulse.config.alerts import Channels
from toolpulse.findings import Incident
from toolpulse.incidents.story import as_alerted


class Routing:
    """Channels are named `pagerduty`, `ROUTE.pagerduty`, and `alertmanager.2` for a second instance."""

    def __init__(self, settings: Settings) -> None:
        self._defaults = _built(settings.alerts, "", settings)
        self._routes = [
            (route.tools, _built(route, f"{name}.", settings))
            for name, route in settings.alerts.routes.items()
        ]
        self.channels = dict(self._defaults)
        for _, channels in self._routes:
            self.channels |= channels

    def views(self, incident: Incident) -> dict[str, Incident]:
        """What each channel should believe of an incident. Any of its tools may bring in a route."""
        if (whole := as_alerted(incident)) is None:
            return {}
        views = dict.fromkeys(self.hearing(whole), whole)
        for tool in whole.tools[1:]:
            part = as_alerted(whole, {tool})
            if part and part.severity == whole.severity:
                views = dict.fromkeys(self.hearing(part), whole) | views
            elif part:  # only its own route hears of a lesser effect
                usual = self.hearing(replace(whole, severity=part.severity))
                views = {name: part for name in self.hearing(part) if name not in usual} | views
        return views

    def hearing(self, incident: Incident) -> list[str]:
        routed = {
            name: channel
            for patterns, channels in self._routes
            if _matches(incident.tool, patterns)
            for name, channel in channels.items()
            if _listens(channel, incident)
        }
        # Only a channel that takes the alert stands in for the default, so no route can swallow a page.
        replaced = {type(channel) for channel in routed.values()}
        defaults = [n for n, c in self._defaults.items() if type(c) not in replaced and _listens(c, incident)]
        return [*routed, *defaults]


def _built(channels: Channels, prefix: str, settings: Settings) -> dict[str, Channel[Any]]:
    return {
        f"{prefix}{kind}" + (f".{number}" if number > 1 else ""): instance
        for kind, channel in channels.by_kind().items()
        for number, instance in enumerate(KINDS[kind](channel, settings.web).instances(), start=1)
    }


def _listens(channel: Channel[Any], incident: Incident) -> bool:
    wanted = channel.settings
    return incident.severity in wanted.severities and _matches(incident.environment, wanted.environments)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    """Only `*` is special, since tools' names may hold brackets and question marks."""
    return any(re.fullmatch(".*".join(map(re.escape, p.split("*"))), name, re.DOTALL) for p in patterns)
