"""`toolpulse monitor`: the monitor and the web server in one process, for capture that runs elsewhere."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from toolpulse.capture.proxy_setup.address import local_url
from toolpulse.config import Settings
from toolpulse.service import roles
from toolpulse.service.child import set_on_signal
from toolpulse.service.optional import optional_children
from toolpulse.service.run import with_web_port
from toolpulse.service.sockets import address_of, listen
from toolpulse.service.supervisor import Supervisor
from toolpulse.web import server


def run_monitor(settings: Settings, on_listening: Callable[[str], None]) -> None:
    """Runs until SIGTERM or SIGINT. If one part fails, the others stop and the error is raised."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        set_on_signal(number, stop)
    with listen(settings.web.host, settings.web.port, "--port") as sock, ThreadPoolExecutor(2) as pool:
        settings = with_web_port(settings, sock)
        on_listening(local_url(*address_of(sock)))
        supervisor = Supervisor([], optional_children(settings), drain_seconds=0)
        parts = [
            pool.submit(server.serve, settings, sock, stop),
            pool.submit(supervisor.run_until, stop.is_set),
        ]
        for part in parts:
            part.add_done_callback(lambda _: stop.set())
        try:
            roles.watch(settings, stop)
        finally:
            stop.set()
        for part in parts:
            part.result()
