"""Notes the clients that refuse the proxy's certificate, for `toolpulse doctor`."""

import queue
import re
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Final

from mitmproxy import tls

from toolpulse.capture.proxy_setup import refusals
from toolpulse.capture.proxy_setup.refusals import ACCEPTED_SINCE, HUNG_UP, REFUSED, Refusal

_REPEAT_SECONDS: Final = 10
_DISTRUST: Final = re.compile(r"does not trust|unknown ca|bad certificate|certificate unknown")
_SILENCE: Final = re.compile(r"disconnected during the handshake|connection closed")


class Handshakes:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._noted: dict[str, Refusal] = {}
        self._writes: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        threading.Thread(target=self._write, name="toolpulse-refusals", daemon=True).start()

    def tls_failed_client(self, data: tls.TlsData) -> None:
        host, error = _host(data), data.conn.error or ""
        outcome = HUNG_UP if _SILENCE.search(error) else REFUSED if _DISTRUST.search(error) else None
        if host is None or outcome is None:
            return
        last = self._noted.get(host)
        is_repeat = last and last.outcome in (outcome, REFUSED) and time.time() - last.at < _REPEAT_SECONDS
        if not is_repeat:
            self._note(Refusal(host, outcome, time.time()))

    def tls_established_client(self, data: tls.TlsData) -> None:
        last = self._noted.get(_host(data) or "")
        if last and last.outcome == REFUSED:
            self._note(last._replace(outcome=ACCEPTED_SINCE))
        elif last and last.outcome == HUNG_UP:
            del self._noted[last.host]
            self._writes.put(partial(refusals.forget_refusal, self._data_dir, last.host))

    def _note(self, refusal: Refusal) -> None:
        if self._writes.qsize() >= refusals.MAX_HOSTS:  # the disk is stuck
            return
        if refusal.host not in self._noted and len(self._noted) >= refusals.MAX_HOSTS:
            del self._noted[next(iter(self._noted))]
        self._noted[refusal.host] = refusal
        self._writes.put(partial(refusals.note_refusal, self._data_dir, refusal))

    def _write(self) -> None:
        while True:
            self._writes.get()()


def _host(data: tls.TlsData) -> str | None:
    address = data.context.server.address
    return address[0] if address else None
