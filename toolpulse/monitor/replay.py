"""Runs recorded traffic through the monitor, in the traffic's own time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from toolpulse.calls import Call, Condition
from toolpulse.config import Settings
from toolpulse.decode.files.batches import batches, rare_collections
from toolpulse.decode.files.reader import recorded
from toolpulse.errors import ToolPulseError
from toolpulse.findings import Incident
from toolpulse.incidents.lifecycle import Subject
from toolpulse.monitor.monitor import Monitor, open_monitor
from toolpulse.store.sqlite import counters, incidents

COMMIT_EVERY_CALLS: Final = 100_000
COMMIT_EVERY_OUTCOMES: Final = 300_000  # rows, which sparse traffic makes by the hundred for each call


@dataclass
class Replayed:
    calls: int = 0
    already_stored: int = 0
    tools: set[str] = field(default_factory=set)
    counts: dict[str, dict[str, float]] = field(default_factory=dict)  # of what was dropped, skipped or late
    incidents: list[Incident] = field(default_factory=list)  # that it opened or changed


def replay(
    settings: Settings,
    files: Sequence[Path],
    *,
    sends: bool = False,
    on_problem: Callable[[str], None] = lambda problem: None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Replayed:
    result = Replayed()
    with open_monitor(settings, sends=sends, defers_views=True) as monitor, rare_collections():
        if monitor.pipeline.rules.refusals:
            raise ToolPulseError("Nothing was replayed. Mend or remove that contract.")
        db, pipeline, called = monitor.store.db, monitor.pipeline, set[Subject]()
        counts_before, incidents_before = counters.read(db), {i.id: i for i in incidents.load_all(db)}
        monitor.follow_actions()
        for batch in batches(recorded(files, monitor.decoder, on_problem, on_progress)):
            called |= _take_in(monitor, batch, result)
            batch.clear()  # or its bodies would stay while the next ones are read
            rows = monitor.changes.rows
            if rows.calls >= COMMIT_EVERY_CALLS or rows.outcomes >= COMMIT_EVERY_OUTCOMES:
                monitor.commit()
        monitor.changes.add(pipeline.finish(sorted(called)))
        result.tools = {tool for tool, _ in called}
        monitor.commit()
        while monitor.store.maintain(time.time()):
            pass
        for name, amounts in counters.read(db).items():
            risen = {label: n - counts_before.get(name, {}).get(label, 0) for label, n in amounts.items()}
            if any(risen.values()):
                result.counts[name] = {label: amount for label, amount in risen.items() if amount}
        result.incidents = [i for i in reversed(incidents.load_all(db)) if i != incidents_before.get(i.id)]
    return result


def _take_in(monitor: Monitor, batch: list[Call | Condition], result: Replayed) -> set[Subject]:
    """Returns the tools of the calls that were not stored already."""
    calls = [item for item in batch if isinstance(item, Call)]
    if calls:
        times = [call.time for call in calls]
        # A call from the future was stored under the time of its replay, which may be any time past.
        earliest = 0.0 if max(times) > time.time() else min(times)
        if stored := monitor.store.known_ids([call.id for call in calls], earliest, max(times)):
            batch = [item for item in batch if not isinstance(item, Call) or item.id not in stored]
        result.already_stored += len(stored)
        result.calls += len(calls) - len(stored)
    if batch:
        if not monitor.pipeline.clock:
            monitor.changes.add(monitor.pipeline.resume(min(batch[0].time, time.time())))
        monitor.ingest(batch)
    return {(item.tool, item.environment) for item in batch}
