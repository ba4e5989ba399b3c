"""The work of each kind of child. Each imports only its own packages."""

import logging
import os
import socket
import sys
import threading

from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.service.child import Control

BEHIND_TRAFFIC = 5  # niceness: on a busy machine, the proxy gets the processor first


def proxy(control: Control, settings: Settings, sock: socket.socket, own: list[tuple[str, int]]) -> None:
    from toolpulse.capture.proxy.worker import serve

    serve(settings, sock, own, control.stop, control.hurry, control.ready)


def monitor(control: Control, settings: Settings) -> None:
    os.nice(BEHIND_TRAFFIC)
    watch(settings, control.stop)


def watch(settings: Settings, stop: threading.Event) -> None:
    """As the one monitor, or as one of a fleet."""
    if settings.fleet.servers:
        from toolpulse.fleet.node import serve
    else:
        from toolpulse.monitor.live import serve

    serve(settings, stop)


def probes(control: Control, settings: Settings) -> None:
    os.nice(BEHIND_TRAFFIC)
    from toolpulse.probes.scheduler import serve

    try:
        serve(settings, control.stop)
    except ToolPulseError as error:  # passed on, it would end the whole run, proxy and all
        logging.getLogger(__name__).error("%s", error)
        sys.exit(1)


def transcripts(control: Control, settings: Settings) -> None:
    os.nice(BEHIND_TRAFFIC)
    from toolpulse.health.follower import serve

    serve(settings, control.stop)


def web(control: Control, settings: Settings, sock: socket.socket) -> None:
    from toolpulse.web.server import serve

    serve(settings, sock, control.stop)
