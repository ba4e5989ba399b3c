"""The work of each kind of child. Each imports only its own packages."""

import os
import socket

from toolpulse.config import Settings
from toolpulse.service.child import Control

BEHIND_TRAFFIC = 5  # niceness: on a busy machine, the proxy gets the processor first


def proxy(control: Control, settings: Settings, sock: socket.socket, own: list[tuple[str, int]]) -> None:
    from toolpulse.capture.proxy.worker import serve

    serve(settings, sock, own, control.stop, control.hurry, control.ready)


def monitor(control: Control, settings: Settings) -> None:
    os.nice(BEHIND_TRAFFIC)
    from toolpulse.monitor.live import serve

    serve(settings, control.stop)


def web(control: Control, settings: Settings, sock: socket.socket) -> None:
    from toolpulse.web.server import serve

    serve(settings, sock, control.stop)
