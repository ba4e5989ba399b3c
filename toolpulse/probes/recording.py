"""Spools a run, with the conditions that now hold. Every run states them afresh, so a lost record heals."""

import sqlite3
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

import msgspec

from toolpulse.calls import Condition
from toolpulse.capture.local import spool_writer
from toolpulse.decode import probe_runs
from toolpulse.probe_runs import ProbeRun
from toolpulse.probes import failures
from toolpulse.probes.definitions.probe import Probe
from toolpulse.spool import folder as spool
from toolpulse.spool.frames import read_frames
from toolpulse.spool.records import Record
from toolpulse.store.sqlite import probes
from toolpulse.store.sqlite.probes import ProbeState
from toolpulse.store.state import transaction

FAILED: Final = "probe_failed"
UNREACHABLE: Final = "probe_unreachable"
UNDECIDED: Final = "probe_undecided"
BAD_FILE: Final = "probe_file"
UNDECIDED_RUNS: Final = 3
# On their own these only warn, unless the probe names a severity: they vary while nothing is broken.
SOFT_CHECKS: Final = frozenset({"judge", "faster_than"})
MOST_SEEN_TOOLS: Final = 100


def record(db: sqlite3.Connection, data_dir: Path, probe: Probe, run: ProbeRun) -> None:
    with transaction(db):
        state = describe(probes.load_state(db, *probe.key), probe)
        state.totals[run.outcome] = state.totals.get(run.outcome, 0) + 1
        spent = Counter(input=run.judge_input_tokens, output=run.judge_output_tokens)
        state.judge_tokens = dict(Counter(state.judge_tokens) + spent)
        state.undecided = state.undecided + 1 if run.outcome in ("unknown", "rate_limited") else 0
        if run.outcome == "failed":
            state.failure = failures.failure_after(probe, run, state.failure)
        elif run.outcome == "passed":
            state.failure = None
        if not probe.definition.tools:
            state.seen_tools = list(dict.fromkeys(run.tools + state.seen_tools))[:MOST_SEEN_TOOLS]
        probes.save_state(db, state)
    spool_writer(data_dir).append(probe_runs.as_record(run))
    state_conditions(data_dir, _conditions(probe, run, state))


def unstored_runs(data_dir: Path) -> Iterator[ProbeRun]:
    """Those that still wait in the spool, as they do while no monitor runs."""
    folder = data_dir / "spool"
    stored = spool.read_note(folder).cursors or {}
    for name, stat in spool.list_segments(folder).items():
        with suppress(FileNotFoundError):  # the monitor has stored it meanwhile
            for frame in read_frames(folder / name, stored.get(name, 0), stat.st_size, sealed=False):
                if frame.record and frame.record.kind == probe_runs.KIND:
                    with suppress(ValueError, TypeError, KeyError):  # the monitor will count it
                        yield probe_runs.from_record(frame.record)


def describe(state: ProbeState, probe: Probe) -> ProbeState:
    state.file, state.tools = str(probe.file), [probe.hide(tool) for tool in probe.tools]
    state.question, state.every = probe.safe(probe.definition.ask or ""), probe.definition.every
    return state


def cleared(name: str, environment: str, kinds: Iterable[str]) -> list[Condition]:
    now = time.time()
    return [Condition(time=now, tool=name, environment=environment, kind=kind, holds=False) for kind in kinds]


def state_conditions(data_dir: Path, conditions: Iterable[Condition]) -> None:
    writer = spool_writer(data_dir)
    for condition in conditions:
        writer.append(Record("condition", msgspec.to_builtins(condition) | {"id": uuid.uuid4().hex}))
    writer.flush()


def _conditions(probe: Probe, run: ProbeRun, state: ProbeState) -> Iterator[Condition]:
    """What holds comes before what is cleared, so that an incident never closes only to open again."""
    spec = probe.definition
    about: dict[str, Any] = {
        "time": time.time(),
        "tool": run.probe,
        "environment": run.environment,
        "host": probe.host and probe.hide(probe.host).lower(),
        "agents": (run.agent,) if run.agent else (),
        "evidence": {"run": run.id, "file": probe.file.name, "sql": _query(run)}
        | ({"example": run.answer} if run.answer else {}),
        "before": "passed" if state.totals.get("passed") else "",
    }
    who = probe.hide(f"the agent `{spec.agent}`" if spec.agent else f"the tool `{spec.tool}`")
    name = probe.hide(spec.name)
    if run.outcome == "failed" and state.failure:
        failing, after = state.failure.checks, failures.described(state.failure)
        severity = spec.severity or ("warning" if failing and SOFT_CHECKS.issuperset(failing) else "page")
        summary = f"{who} failed the probe `{name}`: {run.summary}"
        yield Condition(kind=FAILED, severity=severity, summary=summary, after=after, **about)
    elif run.outcome in ("timeout", "error"):
        summary = f"{who} gave the probe `{name}` no answer, twice: {run.summary}"
        severity = spec.severity or "warning"
        yield Condition(kind=UNREACHABLE, severity=severity, summary=summary, after="no answer", **about)
    elif state.undecided >= UNDECIDED_RUNS:
        summary = f"the probe `{name}` could not check {who} in {state.undecided} runs: {run.summary}"
        severity = "notice" if spec.severity == "notice" else "warning"
        yield Condition(kind=UNDECIDED, severity=severity, summary=summary, after="undecided", **about)
    ended = {
        "passed": (FAILED, UNREACHABLE, UNDECIDED),
        "failed": (UNREACHABLE, UNDECIDED),
        "unknown": (UNREACHABLE,),
    }
    yield from cleared(*probe.key, ended.get(run.outcome, ()))


def _query(run: ProbeRun) -> str:
    from toolpulse.store.views.database import literal

    return (
        "SELECT time, outcome, summary, tools, answer, trace_id FROM probe_runs\n"
        f"WHERE probe = {literal(run.probe)} AND environment = {literal(run.environment)}\n"
        "ORDER BY time DESC LIMIT 50"
    )
