"""Keeps child processes running, and stops them in order."""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from toolpulse.errors import ToolPulseError
from toolpulse.service import child

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 30.0
# A child that ran this long had started well: its pause starts over, and its errors no longer end the run.
STARTED_SECONDS = 30.0
EXIT_SECONDS = 8.0
INTERRUPT_DRAIN_SECONDS = 2.0
_POLL_SECONDS = 0.05

# Arguments travel through a pipe, so no secret shows in a command line.
_processes = multiprocessing.get_context("spawn")


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not end the proxy
        print(f"toolpulse: {message}", file=sys.stderr, flush=True)


class Child:
    """`work(control, *arguments)` in a process of its own. A proxy calls `control.ready()`."""

    def __init__(self, name: str, work: Callable[..., None], *arguments: Any) -> None:
        self.name = name
        self.ready = False
        self._target = (work, arguments)
        self._running: tuple[BaseProcess, Connection] | None = None
        self._error: str | None = None
        self._first_run = True
        self._started_at = 0.0
        self._start_at = 0.0
        self._pause = FIRST_PAUSE_SECONDS

    @property
    def alive(self) -> bool:
        return self._running is not None and self._running[0].is_alive()

    def keep_running(self) -> None:
        """Starts it when due. Raises the error of a first start that can never work."""
        if self._running is None:
            if time.monotonic() >= self._start_at:
                self._start()
            return
        process, pipe = self._running
        alive = process.is_alive()
        with contextlib.suppress(EOFError):
            while pipe.poll():
                self._error = pipe.recv()
                self.ready = self.ready or self._error is None
        if not alive:
            self._running = None
            pipe.close()
            self._ended(process.exitcode or 0)

    def signal(self, number: int) -> None:
        if self._running and self.alive and self._running[0].pid:
            os.kill(self._running[0].pid, number)

    def _start(self) -> None:
        self._error, self._started_at = None, time.monotonic()
        ours, theirs = _processes.Pipe(duplex=False)
        process = _processes.Process(target=child.main, args=(*self._target, theirs), name=self.name)
        resource_tracker.ensure_running()  # starting it later would unblock the signals
        # The child inherits the blocked signals, and takes them once its handlers are in place.
        signal.pthread_sigmask(signal.SIG_BLOCK, child.SIGNALS)
        try:
            process.start()
            self._running = (process, ours)
        except OSError as error:
            self._error = f"cannot start a process: {error.strerror}"
            self._ended(1)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, child.SIGNALS)
            theirs.close()

    def _ended(self, code: int) -> None:
        now = time.monotonic()
        if now - self._started_at >= STARTED_SECONDS:
            self._pause = FIRST_PAUSE_SECONDS
        elif self._first_run and self._error:
            raise ToolPulseError(self._error)
        reason = self._error or (f"signal {-code}" if code < 0 else f"exit status {code}")
        say(f"the {self.name} stopped ({reason}); restarting it in {self._pause:g} s")
        self._first_run = False
        self._start_at = now + self._pause
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)


class Supervisor:
    """The proxies start first and stop first, so that the others see their last calls."""

    def __init__(self, proxies: Sequence[Child], others: Sequence[Child], drain_seconds: float) -> None:
        self._proxies = proxies
        self._others = others
        self._drain_seconds = drain_seconds
        self._signals: list[int] = []

    def run(self, on_ready: Callable[[], None], on_stopping: Callable[[], None]) -> None:
        """Returns after SIGTERM or SIGINT. A second signal cuts the drain short."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: self._signals.append(received))
        self.run_until(lambda: bool(self._signals), on_ready, on_stopping)

    def run_until(
        self,
        should_stop: Callable[[], bool],
        on_ready: Callable[[], None] = lambda: None,
        on_stopping: Callable[[], None] = lambda: None,
    ) -> None:
        """It handles no signal, so any thread may call it."""
        announced = False
        try:
            while not should_stop():
                for process in (*self._proxies, *self._others):
                    process.keep_running()
                if not announced and all(proxy.ready for proxy in self._proxies):
                    announced = True
                    on_ready()
                time.sleep(_POLL_SECONDS)
        finally:
            on_stopping()
            graceful = self._signals[:1] == [signal.SIGTERM]
            self._stop(self._proxies, self._drain_seconds if graceful else INTERRUPT_DRAIN_SECONDS)
            self._stop(self._others, 0)

    def _stop(self, children: Sequence[Child], drain_seconds: float) -> None:
        steps: list[tuple[int, float, Callable[[], bool]]] = [
            (signal.SIGTERM, drain_seconds, lambda: len(self._signals) > 1),
            (child.HURRY_SIGNAL, EXIT_SECONDS, lambda: False),
            (signal.SIGKILL, EXIT_SECONDS, lambda: False),
        ]
        for number, seconds, is_forced in steps:
            for process in children:
                process.signal(number)
            deadline = time.monotonic() + seconds
            while any(p.alive for p in children) and time.monotonic() < deadline and not is_forced():
                time.sleep(_POLL_SECONDS)
