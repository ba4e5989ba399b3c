"""The little that is changed in someone else's mitmdump, whose protocol layers stay as they are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from mitmproxy import addonmanager, connection, ctx, exceptions, hooks

from toolpulse.capture.proxy.repairs.handler import NEVER_SECONDS


def adjust(client: connection.Client) -> None:
    if handler := ctx.master.addons.get("proxyserver").connections.get(client.id):
        # mitmproxy would cut off a stream, or a slow tool, after ten silent minutes.
        handler.timeout_watchdog.timeout = NEVER_SECONDS
        handler.log = partial(_log_unless_streaming, handler.log)


@contextmanager
def quicker_hooks(manager: addonmanager.AddonManager) -> Iterator[None]:
    """Passes over the addons that lack a hook, which pays for capture. The others are called as before.

    mitmproxy sets up a guard and a coroutine for each of its 40 addons, eight times in each call.
    """

    async def trigger_event(event: hooks.Hook) -> None:
        name = event.name
        for addon in manager.chain:
            if hasattr(addon, name) or hasattr(addon, "addons"):
                try:
                    with addonmanager.safecall():
                        await manager.invoke_addon(addon, event)
                except exceptions.AddonHalt:
                    return

    vars(manager)["trigger_event"] = trigger_event
    try:
        yield
    finally:
        vars(manager).pop("trigger_event", None)


def _log_unless_streaming(log: Callable[..., None], message: str, *more: Any, **options: Any) -> None:
    """The recorder streams every answer, and a line for each costs time even with `--quiet`."""
    if not message.startswith("Streaming response from "):
        log(message, *more, **options)
