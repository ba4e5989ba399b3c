"""The demo's steps, and the processes that they start and stop."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Final, Self, TypeVar

import httpx

from toolpulse.capture.proxy_setup.address import LIVENESS_PATH, running_proxy
from toolpulse.config import Settings
from toolpulse.config.detection import DetectionSettings
from toolpulse.demo import agent, folder, notes, search, week
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.errors import ToolPulseError
from toolpulse.monitor.replay import replay
from toolpulse.store import state
from toolpulse.store.queries import affected
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import incidents, tools

HEALTHY_CALLS: Final = 10
STEP_SECONDS: Final = 60  # for each step; one takes a few seconds
MOST_NOTES_SESSIONS: Final = 20
SESSION_GAP: Final = 0.4  # seconds
STOP_SECONDS: Final = 20
POLL_SECONDS: Final = 0.05
LOG_LINES_SHOWN: Final = 15

_PYTHON: Final = (sys.executable, "-P", "-m")  # -P keeps the working directory off the import path
_SETTINGS: Final = f"""\
[detection]
baselines = "baselines"  # beside this file, so that the working directory's are not used

[[decode.tools]]
name = "{search.TOOL}"
path = "{search.PATH}"
"""

Found = TypeVar("Found")


class DemoSteps:
    """Enter it, then take the steps in order. Leaving it stops all that they started."""

    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self._log = data_dir / "demo.log"
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._simulated = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(folder.claim(self.data_dir))
            self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolpulse-demo-")))
            self._config = self._scratch / "toolpulse.toml"
            self._config.write_text(_SETTINGS)
            self._log.write_text("")
            self.api = stack.enter_context(search.SearchApi())
            self.pagerduty = stack.enter_context(PagerDutyStandIn())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def backfill(self) -> int:
        """Replays the simulated week. Returns how many searches it held."""
        log = self._scratch / "week.jsonl"
        week.write_week(log, self.api.url, time.time())
        detection = DetectionSettings(baselines=self._scratch / "baselines")
        replay(Settings(data_dir=self.data_dir, detection=detection), [log])
        self._simulated = self._stored_searches()
        return self._simulated

    def start_toolpulse(self) -> None:
        self._start("ToolPulse", "run", "--proxy-port", "0", "--port", "0")
        proxy = self._wait("the proxy to listen", lambda: running_proxy(self.data_dir))
        self._wait("the proxy to answer", lambda: _answers(proxy.url + LIVENESS_PATH))

    def start_agent(self) -> int:
        """Returns how many of its searches the monitor has seen, once there are enough to call it healthy."""
        self._start("the agent", "exec", "--", *_PYTHON, agent.__name__, self.api.url)
        self._wait("the agent's calls", lambda: self._stored_searches() >= self._simulated + HEALTHY_CALLS)
        if self.pagerduty.pages:
            raise ToolPulseError(f"Healthy traffic caused a page: {self.pagerduty.pages[0]['payload']}")
        return self._stored_searches() - self._simulated

    def break_search(self) -> dict[str, Any]:
        """Returns the event that reached the PagerDuty stand-in."""
        self.api.broken = True
        return self._wait("the page", lambda: self.pagerduty.pages)[0]

    def shield(self, incident: str) -> int:
        """Returns how many results the agent gets, once it gets any again."""
        self._run("shield", incident, "--on")
        return self._wait("the agent to get results again", partial(self._results_since, time.time()))

    def poisoned(self, incident: str) -> affected.Totals:
        with Reader(self.data_dir) as reader:
            return affected.totals(reader, incidents.find(reader.db, incident))

    def break_notes(self) -> tuple[int, dict[str, Any]]:
        """Returns how many sessions got the new layout, and the event that they led to."""
        dice, paged = random.Random(1), len(self.pagerduty.pages)
        server = ("--name", notes.SERVER, "--", *_PYTHON, notes.__name__, "--broken")
        for sessions in range(1, MOST_NOTES_SESSIONS + 1):
            self._run("mcp", *server, given=notes.conversation(agent.next_task(dice).queries))
            time.sleep(SESSION_GAP)
            if self.pagerduty.pages[paged:]:
                return sessions, self.pagerduty.pages[paged]
        return MOST_NOTES_SESSIONS, self._wait("the second page", lambda: self.pagerduty.pages[paged:])[0]

    def stay(self) -> None:
        """Until ToolPulse ends, or a signal comes."""
        while self._processes["ToolPulse"].poll() is None:
            time.sleep(POLL_SECONDS)  # once DuckDB has run, a signal no longer ends a plain wait

    def _start(self, name: str, command: str, *arguments: str) -> None:
        self._processes[name] = self._spawn(command, arguments, subprocess.DEVNULL)

    def _run(self, command: str, *arguments: str, given: str = "") -> None:
        process = self._spawn(command, arguments, subprocess.PIPE)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(given.encode(), STEP_SECONDS)
        if process.returncode != 0:
            raise self._failure(f"`toolpulse {command}` failed.")

    def _spawn(self, command: str, arguments: Sequence[str], stdin: int) -> subprocess.Popen[bytes]:
        where = ("--data-dir", str(self.data_dir), "--config", str(self._config))
        variables = {key: value for key, value in os.environ.items() if not _is_users_setting(key)}
        variables |= self.pagerduty.variables | {"TOOLPULSE_DATA_DIR": str(self.data_dir)}
        with self._log.open("a") as log:
            words = [*_PYTHON, "toolpulse", command, *where, *arguments]
            process = subprocess.Popen(words, env=variables, stdin=stdin, stdout=log, stderr=log)
        self._stack.callback(_stop, process)
        return process

    def _wait(self, what: str, look: Callable[[], Found | None]) -> Found:
        deadline = time.monotonic() + STEP_SECONDS
        while not (found := look()):
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise self._failure(f"The demo was waiting for {what} when {name} stopped.")
            if time.monotonic() > deadline:
                raise self._failure(f"The demo waited {STEP_SECONDS} s in vain for {what}.")
            time.sleep(POLL_SECONDS)
        return found

    def _failure(self, problem: str) -> ToolPulseError:
        tail = self._log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
        return ToolPulseError("\n".join([f"{problem} The end of {self._log}:", *tail]))

    def _results_since(self, since: float) -> int | None:
        query = "SELECT max(results) FROM calls WHERE tool = $tool AND time > to_timestamp($since)"
        with Reader(self.data_dir) as reader:
            most: int | None = reader.rows(query, {"tool": agent.WRAPPER, "since": since})[0][0]
        return most

    def _stored_searches(self) -> int:
        with closing(state.connect(self.data_dir)) as db:
            return sum(status.calls for status in tools.load_all(db) if status.tool == search.TOOL)


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def _is_users_setting(variable: str) -> bool:
    """The user's own channels and proxies must have no part in the demo."""
    return variable.upper().startswith(("TOOLPULSE_", "OTEL_")) or variable.upper().endswith("_PROXY")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()  # also on a second Ctrl-C; its own children then end by themselves
        process.wait()
