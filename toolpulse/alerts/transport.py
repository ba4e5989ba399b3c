"""Sends one request, and says whether trying again could help."""

import re
import socket
import time
import urllib.request
from http import HTTPStatus
from typing import Any, Final, NamedTuple
from urllib.parse import urlsplit

import httpx

from toolpulse import outbound
from toolpulse.alerts import wording
from toolpulse.alerts.channels.base import Channel
from toolpulse.alerts.message import Message
from toolpulse.calls import MINUTE
from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.config import Settings
from toolpulse.config.urls import is_loopback

MAX_RETRY_AFTER: Final = 5 * MINUTE
MAX_ERROR: Final = 300
SHORTEST_SECRET_PART: Final = 8


class Outcome(NamedTuple):
    error: str | None = None
    final: bool = False
    throttled: bool = False  # the receiver asked for less traffic
    retry_after: float = 0.0


class Sender:
    def __init__(self, channel: Channel[Any], settings: Settings) -> None:
        self._channel = channel
        self._settings = settings
        self._transport: httpx.HTTPTransport | None = None

    def send(self, message: Message) -> Outcome:
        try:
            return self._exchange(self._channel.request(message, time.time()))
        except Exception as error:  # whatever went wrong, the message stays queued and the cause is shown
            return Outcome(self._scrubbed(f"{type(error).__name__}: {error}"))

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def _exchange(self, request: httpx.Request) -> Outcome:
        self._transport = self._transport or httpx.HTTPTransport(proxy=proxy_for(request.url, self._settings))
        response = outbound.send(self._transport, request)
        if response.is_success:
            return Outcome()
        retry_after = outbound.retry_after(response, MAX_RETRY_AFTER)
        return Outcome(
            error=self._scrubbed(f"HTTP {response.status_code} {response.content.decode(errors='replace')}"),
            final=self._channel.rejects_message(response),
            throttled=response.status_code == HTTPStatus.TOO_MANY_REQUESTS or retry_after > 0,
            retry_after=retry_after,
        )

    def _scrubbed(self, text: str) -> str:
        """Error pages like to quote the path that was asked for, so each part of a URL is hidden too."""
        for secret in self._channel.secrets():
            parts = [part for part in re.split(r"[/?&=:@]", secret) if len(part) >= SHORTEST_SECRET_PART]
            for part in (secret, *parts):
                text = text.replace(part, "[hidden]")
        return wording.plain(" ".join(text.split()), MAX_ERROR)


def proxy_for(url: httpx.URL, settings: Settings) -> str | None:
    """The proxy to send through. Never ToolPulse's own: a page must get out while that is in trouble."""
    if settings.alerts.proxy:
        return settings.alerts.proxy.get_secret_value()
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(url.host) or urllib.request.proxy_bypass(url.host):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    return None if _is_toolpulse(proxy, settings) else proxy


def own_proxy_port(settings: Settings) -> int | None:
    """The running proxy may have been given its port by a flag."""
    running = running_proxy(settings.data_dir)
    return urlsplit(running.url).port if running else settings.proxy.port


def _is_toolpulse(proxy: str, settings: Settings) -> bool:
    address = urlsplit(proxy)
    host = address.hostname or ""
    is_here = is_loopback(host) or host in (settings.proxy.host, socket.gethostname().lower())
    return is_here and address.port == own_proxy_port(settings)
