"""`toolpulse replay` against the least that a schema watcher could do, and at ten times the size."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import agent_traffic, load, simulation
from benchmarks.figures import Figure, Run, at_least, at_most, under
from toolpulse.calls import Call

CALLS = 300_000
AGENT_CALLS = 14_000
DAYS = 8
ROUNDS = 3
GROWTH = 10
MEGABYTES_PER_KIBIBYTE = 1024 / 1e6  # which /proc calls kB
MOST_TIME_GROWTH = 12
FEW_TOOLS, FEW_FIELDS, CALLS_PER_TOOL = 3, 20, 1500

GENSON_ALONE = """
import collections, json, sys, genson
builders = collections.defaultdict(genson.SchemaBuilder)
for line in open(sys.argv[1]):
    call = json.loads(line)
    builders[call["tool"]].add_object(call["response"])
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(run: Run) -> Iterator[Figure]:
    pages = [json.loads(load.page(random.Random(number))) for number in range(10 * load.PAGES)]
    calls, log = run.scaled(CALLS, 100), run.folder / "calls.jsonl"

    count = write(log, traffic(calls, lambda rng, *_: rng.choice(pages)))
    full = replay(log)
    yield against_genson("2.3 KB", log, count, run.scaled(ROUNDS))

    write(log, traffic(calls // GROWTH, lambda rng, *_: rng.choice(pages)))
    tenth = replay(log)
    yield growth("calls", tenth, full)
    detail = f"{full.megabytes:.0f} against {tenth.megabytes:.0f} MB"
    yield Figure("Ten times the calls: peak memory", full.megabytes / tenth.megabytes, "×", detail=detail)

    count = write(log, traffic(calls // 2, simulation.catalogue))
    yield against_genson("0.8 KB", log, count, run.scaled(ROUNDS))

    count = write(log, agent_traffic.traffic(run.scaled(AGENT_CALLS, 30)))
    yield against_genson("agents'", log, count, 1, target=0.3)
    yield Figure("`replay` of agents' answers: peak memory", replay(log).megabytes, "MB", under(400))

    def wide(tools: int, fields: int) -> Cost:
        each, answer = run.scaled(CALLS_PER_TOOL, 20), simulation.record_of(fields)
        many = [call for number in range(tools) for call in traffic(each, answer, f"tool{number}", days=2)]
        write(log, sorted(many, key=lambda call: call.time))
        return replay(log)

    few = wide(FEW_TOOLS, FEW_FIELDS)
    yield growth("tools", few, wide(GROWTH * FEW_TOOLS, FEW_FIELDS))
    yield growth("fields", few, wide(FEW_TOOLS, GROWTH * FEW_FIELDS))


def traffic(calls: int, answer: simulation.Answer, tool: str = "search", days: int = DAYS) -> list[Call]:
    return simulation.traffic(calls / days, days, seed=1, answer=answer, tool=tool)


def write(log: Path, calls: Iterable[Call]) -> int:
    count = 0
    with log.open("w") as file:
        for call in calls:
            names = ("tool", "agent", "session", "request", "status", "duration_ms", "response")
            entry: dict[str, Any] = {"time": simulation.stamp(call.time, "milliseconds")}
            print(json.dumps(entry | {name: getattr(call, name) for name in names}), file=file)
            count += 1
    return count


def replay(log: Path) -> Cost:
    folder = log.with_name("data")
    shutil.rmtree(folder, ignore_errors=True)
    return cost("-m", "toolpulse", "replay", log, "--data-dir", folder)


def cost(*arguments: str | Path) -> Cost:
    """From start to exit. Its memory is the sum of its own peak and its children's.

    Those are read from /proc, since a child's rusage starts at its parent's size.
    """
    began, peaks = time.monotonic(), dict[int, int]()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(FileNotFoundError, ProcessLookupError):  # a child has just ended
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                for pid in (process.pid, *map(int, children)):
                    peaks[pid] = peak_kilobytes(pid) or peaks.get(pid, 0)
            time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"{arguments} exited with {process.returncode}")
    return Cost(time.monotonic() - began, sum(peaks.values()) * MEGABYTES_PER_KIBIBYTE)


def peak_kilobytes(pid: int = os.getpid()) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0)


def against_genson(size: str, log: Path, calls: int, rounds: int, target: float = 1) -> Figure:
    turns = [(replay(log).seconds, cost("-c", GENSON_ALONE, log).seconds) for _ in range(rounds)]
    ours, theirs = (calls / statistics.median(seconds) for seconds in zip(*turns, strict=True))
    return Figure(
        f"`replay` against `json.loads` and genson alone, {size} answers",
        statistics.median(genson / own for own, genson in turns),
        "×",
        at_least(target),
        f"{ours:,.0f} against {theirs:,.0f} calls/s, over {calls:,} calls",
    )


def growth(what: str, small: Cost, large: Cost) -> Figure:
    detail = f"{large.seconds:.1f} against {small.seconds:.1f} s"
    ratio = large.seconds / small.seconds
    return Figure(f"Ten times the {what}: time to replay", ratio, "×", at_most(MOST_TIME_GROWTH), detail)
