"""One monitor with 500 tools of 100 fields, each with a full week of baseline.

One tool's week is simulated, and its saved state is stored under every tool's name. A fresh process then
restarts from that folder, takes in a window of calls for every tool, and closes it.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.figures import Figure, Run, under
from benchmarks.replay import MEGABYTES_PER_KIBIBYTE, peak_kilobytes
from benchmarks.simulation import START, record_of, traffic
from toolpulse.calls import DAY, WINDOW
from toolpulse.config import Settings
from toolpulse.decode.files.batches import batches
from toolpulse.monitor import checkpoint
from toolpulse.monitor.monitor import open_monitor
from toolpulse.store.sqlite import checkpoints

TOOLS, FIELDS, CALLS_PER_DAY, DAYS = 500, 100, 3000, 8
WINDOWS = 3


def measure(run: Run) -> Iterator[Figure]:
    tools = run.scaled(TOOLS, 2)
    fill(run.folder, tools, run.scaled(CALLS_PER_DAY, 30))
    began = time.time()
    command = [sys.executable, "-m", __spec__.name, str(run.folder)]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    name = f"{tools} tools of {FIELDS} fields with a week of baseline"
    detail = f"the slowest of {WINDOWS}; storing it then takes {max(found['commits']):.1f} s"
    yield Figure(f"{name}: window close", max(found["closes"]), "s", under(5), detail)
    yield Figure(f"{name}: restart", found["ready_at"] - began, "s", under(10), "from process start")
    yield Figure(f"{name}: peak memory", found["kilobytes"] * MEGABYTES_PER_KIBIBYTE, "MB", under(1000))


def settings(folder: Path) -> Settings:
    return Settings.model_validate({"data_dir": folder, "detection": {"baselines": folder / "none"}})


def fill(folder: Path, tools: int, per_day: int) -> None:
    with open_monitor(settings(folder), sends=False) as monitor:
        for batch in batches(traffic(per_day, DAYS, seed=1, answer=record_of(FIELDS), tool="tool0")):
            monitor.ingest(batch)
        monitor.commit()
        [first] = monitor.pipeline.tools.values()
        blobs = dict(checkpoints.items(monitor.store.db, checkpoint.namespace("tool0", first.environment)))
        for number in range(1, tools):
            first.detection.state = msgspec.structs.replace(first.detection.state, tool=f"tool{number}")
            renamed = blobs | checkpoint.of(first)
            space = checkpoint.namespace(f"tool{number}", first.environment)
            monitor.store.commit({}, lambda db, s=space, b=renamed: checkpoint.write(db, s, b))


def restart(folder: Path) -> dict[str, object]:
    closes, commits = [], []
    with open_monitor(settings(folder), sends=False) as monitor:
        ready_at = time.time()
        for window in range(WINDOWS):
            start = START + DAYS * DAY + window * WINDOW
            calls = traffic(
                CALLS_PER_DAY, WINDOW / DAY, window, answer=record_of(FIELDS), cycles=False, start=start
            )
            for tool, _ in list(monitor.pipeline.tools):
                renamed = [msgspec.structs.replace(call, tool=tool, id=tool + call.id) for call in calls]
                monitor.ingest(renamed)
            began = time.monotonic()
            monitor.changes.add(monitor.pipeline.advance(start + WINDOW))
            closes.append(time.monotonic() - began)
            monitor.commit()
            commits.append(time.monotonic() - began - closes[-1])
    return {"ready_at": ready_at, "closes": closes, "commits": commits, "kilobytes": peak_kilobytes()}


if __name__ == "__main__":
    print(json.dumps(restart(Path(sys.argv[1]))))
