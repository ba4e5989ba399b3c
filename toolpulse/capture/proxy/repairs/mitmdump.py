"""The little that is changed in someone else's mitmdump, whose protocol layers stay as they are."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mitmproxy import connection, ctx

from toolpulse.capture.proxy.repairs.handler import NEVER_SECONDS


def adjust(client: connection.Client) -> None:
    if handler := ctx.master.addons.get("proxyserver").connections.get(client.id):
        # mitmproxy would cut off a stream, or a slow tool, after ten silent minutes.
        handler.timeout_watchdog.timeout = NEVER_SECONDS
        handler.log = partial(_log_unless_streaming, handler.log)


def _log_unless_streaming(log: Callable[..., None], message: str, *more: Any, **options: Any) -> None:
    """The recorder streams every answer, and a line for each costs time even with `--quiet`."""
    if not message.startswith("Streaming response from "):
        log(message, *more, **options)
