"""`toolpulse capture`: the proxy and a shipper, for a monitor that runs elsewhere."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final

from toolpulse.capture.proxy_setup.address import ProxyAddress
from toolpulse.capture.ship.background import PAUSE_SECONDS, Shipping
from toolpulse.capture.ship.shipper import Shipper, check_folder
from toolpulse.capture.ship.target import Target
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.service.child import Control
from toolpulse.service.roles import BEHIND_TRAFFIC
from toolpulse.service.run import run_proxy
from toolpulse.service.supervisor import EXIT_SECONDS, Child, say
from toolpulse.spool.folder import list_segments
from toolpulse.store.layout import Layout
from toolpulse.store.locks import writer_lock

LAST_ATTEMPT_SECONDS: Final = EXIT_SECONDS - 2  # then the supervisor would kill it


def run_capture(
    settings: Settings, on_ready: Callable[[ProxyAddress], None], record: Path | None = None
) -> None:
    """Runs until SIGTERM or SIGINT. Settings that can never work end it; an absent monitor doesn't."""
    if record and not (settings.fleet.servers or settings.ship.url):
        run_proxy(settings, [], on_ready, record=record)
        return
    if not settings.fleet.servers:
        target_of(settings)
        check_folder(settings.data_dir)
    elif settings.ship.url:
        raise ToolPulseError("calls can go to fleet.servers or to ship.url (--ship-to), but not to both")
    run_proxy(settings, [Child("shipper", _ship, settings)], on_ready, record=record)


def target_of(settings: Settings) -> Target:
    ship = settings.ship
    if ship.url is None:
        raise ToolPulseError("give the monitor's address with --ship-to, or in TOOLPULSE_SHIP__URL")
    token = ship.token.get_secret_value() if ship.token else None
    return Target(ship.url, token, ship.allow_http, str(ship.ca_file) if ship.ca_file else None)


def _ship(control: Control, settings: Settings) -> None:
    os.nice(BEHIND_TRAFFIC)
    if settings.fleet.servers:
        from toolpulse.fleet.jetstream.connection import Connection
        from toolpulse.fleet.sending.sender import Sender

        with writer_lock(Layout(settings.data_dir)):  # or a monitor on this folder would read the spool too
            _keep_shipping(control, settings, Shipping(Sender(settings, Connection(settings.fleet))))
    else:
        limits = {"max_bytes": settings.spool.max_bytes, "max_age_seconds": settings.spool.max_age_seconds}
        _keep_shipping(control, settings, Shipping(Shipper(settings.data_dir, target_of(settings), limits)))


def _keep_shipping(control: Control, settings: Settings, shipping: Shipping) -> None:
    control.stop.wait()
    deadline = time.monotonic() + LAST_ATTEMPT_SECONDS
    while not shipping.ship_now(max(deadline - time.monotonic(), 0)):
        if not list_segments(settings.data_dir / "spool"):
            return
        if time.monotonic() + PAUSE_SECONDS >= deadline:
            say(f"some calls were not shipped; they wait in {settings.data_dir} for the next start")
            return
        time.sleep(PAUSE_SECONDS)
