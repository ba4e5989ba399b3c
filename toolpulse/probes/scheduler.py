"""Runs each probe when it is due, or when an incident opens on one of its tools, in a process of its own."""

import asyncio
import fcntl
import logging
import random
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Final

from toolpulse.calls import MINUTE, Condition
from toolpulse.config import Settings
from toolpulse.findings import Incident
from toolpulse.probes import recording
from toolpulse.probes.definitions.files import LOCK_FILE, configured_paths, find_files
from toolpulse.probes.definitions.loading import Loaded, load
from toolpulse.probes.definitions.probe import Probe
from toolpulse.probes.review import concerns
from toolpulse.probes.runner import Runner
from toolpulse.store.sqlite import counters, incidents, probes
from toolpulse.store.state import connect, transaction

TICK_SECONDS: Final = 1.0
JITTER: Final = 0.1  # of the interval, either way
FIRST_RUN_SPREAD_SECONDS: Final = 10.0
MONITOR_START_SECONDS: Final = MINUTE
# An editor may replace a file in two steps, and a deployment a whole folder.
RETIRE_AFTER_SECONDS: Final = MINUTE

Key = tuple[str, str]

log = logging.getLogger(__name__)


def serve(settings: Settings, stop: threading.Event) -> None:
    with closing(connect(settings.data_dir)) as db, (settings.data_dir / LOCK_FILE).open("a") as lock:
        while not stop.is_set():
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:  # an earlier scheduler is still on its way out
                stop.wait(TICK_SECONDS)
            else:
                _wait_for_monitor(db, stop)
                asyncio.run(Scheduler(settings, db).run(stop))


def _wait_for_monitor(db: sqlite3.Connection, stop: threading.Event) -> None:
    """Tool use cannot be seen until it is up."""
    began, deadline = time.time(), time.monotonic() + MONITOR_START_SECONDS
    while counters.read_gauges(db).get("heartbeat", {}).get("", 0) < began and time.monotonic() < deadline:
        if stop.wait(TICK_SECONDS / 4):
            return


class Scheduler:
    def __init__(self, settings: Settings, db: sqlite3.Connection) -> None:
        self._settings, self._db, self._runner = settings, db, Runner(settings)
        self._loaded = Loaded()
        self._stamps: object = None
        self._missing_since: dict[Key, float] = {}
        self.running: dict[Key, asyncio.Task[None]] = {}

    async def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self.tick(time.time())
            except (sqlite3.OperationalError, OSError) as error:
                log.warning("cannot schedule probes: %s", error)
            await asyncio.to_thread(stop.wait, TICK_SECONDS)

    def tick(self, now: float) -> None:
        self._reload(now)
        alarms = [each for each in incidents.load_open(self._db) if each.severity != "notice"]
        current = {probe.key: probe for probe in self._loaded.probes}
        for state in probes.load_states(self._db):
            key = (state.probe, state.environment)
            if key in self.running:
                continue
            if (probe := current.get(key)) is None:
                self._retire(state, now)
                continue
            self._missing_since.pop(key, None)
            related = [each for each in alarms if concerns(each, state)]
            news = next((each for each in related if each.id not in state.answered), None)
            # A run further off than its interval allows means that the clock was set back.
            if news or not now < (state.due or 0) <= now + state.every * (1 + JITTER):
                self._start(probe, now, related, news)

    def _start(self, probe: Probe, now: float, related: list[Incident], cause: Incident | None) -> None:
        """The next time is stored first, so that a crash loop cannot flood the agent."""
        with transaction(self._db):
            state = probes.load_state(self._db, *probe.key)
            state.due = now + probe.definition.every * random.uniform(1 - JITTER, 1 + JITTER)
            state.answered = [each.id for each in related]
            probes.save_state(self._db, state)
        self.running[probe.key] = asyncio.create_task(self._run(probe, cause))

    async def _run(self, probe: Probe, cause: Incident | None) -> None:
        try:
            run = await self._runner.run(probe)
            run.incident_id = cause.id if cause else None
            recording.record(self._db, self._settings.data_dir, probe, run)
        except sqlite3.OperationalError as error:
            log.warning("cannot store the result of %s: %s", probe.name, error)
        except asyncio.CancelledError:  # by a shutdown, after which it should not wait a whole interval
            with suppress(sqlite3.OperationalError), transaction(self._db):
                state = probes.load_state(self._db, *probe.key)
                state.due = time.time()
                probes.save_state(self._db, state)
            raise
        finally:
            del self.running[probe.key]

    def _reload(self, now: float) -> None:
        files = find_files(configured_paths(self._settings))
        stamps = _stamps(files)
        if (stamps, _stamps(self._loaded.attachments)) == self._stamps:
            return
        loaded = load(files, self._settings)
        # A file that has been broken goes on as it last was.
        taken = {probe.key for probe in loaded.probes}
        loaded.probes += [p for p in self._loaded.probes if p.file in loaded.problems and p.key not in taken]
        with transaction(self._db):
            for probe in loaded.probes:
                state = recording.describe(probes.load_state(self._db, *probe.key), probe)
                if state.fingerprint != probe.fingerprint:
                    state.fingerprint, state.seen_tools = probe.fingerprint, []
                    state.due = now + random.uniform(0, min(state.every * JITTER, FIRST_RUN_SPREAD_SECONDS))
                probes.save_state(self._db, state)
        self._report({str(file): problem for file, problem in loaded.problems.items()}, now)
        self._loaded, self._stamps = loaded, (stamps, _stamps(loaded.attachments))

    def _report(self, problems: dict[str, str], now: float) -> None:
        """Nobody reads the log of a probe that has stopped running, so a bad file is an incident too."""
        conditions = []
        for file in sorted(
            problems.keys() | probes.load_problems(self._db).keys(), key=problems.__contains__
        ):
            problem = problems.get(file, "")
            if problem:
                log.error("%s", problem)
            first = problem.partition("\n")[0].replace(file, Path(file).name)
            conditions.append(
                Condition(
                    time=now,
                    tool=probes.PREFIX + "/".join(Path(file).parts[-2:]),
                    environment=self._settings.environment,
                    kind=recording.BAD_FILE,
                    holds=bool(problem),
                    summary=f"a probe file does not load: {first}",
                )
            )
        recording.state_conditions(self._settings.data_dir, conditions)
        probes.save_problems(self._db, problems)

    def _retire(self, state: probes.ProbeState, now: float) -> None:
        key = (state.probe, state.environment)
        if state.due is None or Path(state.file) in self._loaded.problems:
            return  # it is run from outside, or its file may yet be mended
        if now - self._missing_since.setdefault(key, now) >= RETIRE_AFTER_SECONDS:
            kinds = (recording.FAILED, recording.UNREACHABLE, recording.UNDECIDED)
            recording.state_conditions(self._settings.data_dir, recording.cleared(*key, kinds))
            probes.delete_state(self._db, state)
            del self._missing_since[key]


def _stamps(files: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for file in files:
        with suppress(OSError):
            stat = file.stat()
            stamps[file] = (stat.st_mtime_ns, stat.st_size)
    return stamps
