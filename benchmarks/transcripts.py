"""Agent health: memory on a very large transcript, and the cost of looking over unchanged files."""

import json
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure, Run, at_most, under
from benchmarks.replay import Cost, cost
from benchmarks.simulation import stamp
from toolpulse.config import Settings
from toolpulse.health import saved
from toolpulse.health.follower import Follower
from toolpulse.store.state import connect

LARGE_BYTES = 10**9
GROWTH = 10
MOST_MEMORY_GROWTH = 1.2
FILES = 10_000
AGENTS = 20
REFRESHES = 5
FAILS_EVERY = 10
LONG_AGO = 1.7e9  # so that the follower scores these calls, and sends none to the spool
ANSWER = "The tide turns twice a day, and the tables say when.\n" * 75


def measure(run: Run) -> Iterator[Figure]:
    size, file = run.scaled(LARGE_BYTES, 10**5), run.folder / "large.jsonl"
    tenth, _ = score(file, size // GROWTH)
    full, calls = score(file, size)
    yield Figure(
        "Ten times the transcript: peak memory of `health`",
        full.megabytes / tenth.megabytes,
        "×",
        at_most(MOST_MEMORY_GROWTH),
        f"{full.megabytes:.0f} MB on {size / 1e6:,.0f} MB, against {tenth.megabytes:.0f} MB on a tenth of it",
    )
    detail = f"{calls:,} calls, of which one in {FAILS_EVERY} fails"
    yield Figure("`health` on the larger transcript", size / 1e6 / full.seconds, "MB/s", detail=detail)
    yield from refreshes(run.folder, run.scaled(FILES, AGENTS))


def score(file: Path, size: int) -> tuple[Cost, int]:
    calls = 0
    with file.open("w") as text:
        written = text.write(header(file.stem))
        while written < size:
            written += text.write(exchange(calls))
            calls += 1
    try:
        return cost("-m", "toolpulse", "health", file, "--json"), calls
    finally:
        file.unlink()


def refreshes(folder: Path, files: int) -> Iterator[Figure]:
    for number in range(files):
        file = folder / "agents" / f"agent{number % AGENTS}" / "sessions" / f"{number}.jsonl"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(header(file.stem) + exchange(number))
    settings = Settings.model_validate(
        {"data_dir": folder / "data", "health": {"folders": [folder / "agents"]}}
    )
    with closing(connect(settings.data_dir)) as db, closing(Follower(settings, db)) as follower:

        def refresh(grown_by: str = "") -> float:
            if grown_by:
                with file.open("a") as text:
                    text.write(grown_by)
            began = time.monotonic()
            follower.step()
            return time.monotonic() - began

        first = refresh()
        unchanged = statistics.median(refresh() for _ in range(REFRESHES))
        grown = statistics.median(refresh(exchange(files + number)) for number in range(REFRESHES))
        calls = sum(agent.tool_calls for agent in saved.published(db, settings.health).report.agents)
    if calls != files + REFRESHES:
        raise RuntimeError(f"{calls} calls were counted, of {files + REFRESHES}")
    detail = f"the median of {REFRESHES}; the first reading took {first:.1f} s"
    yield Figure(f"A refresh over {files:,} unchanged transcripts", unchanged, "s", under(1), detail)
    yield Figure("The same, when one of them has grown", grown, "s", detail="all agents are scored anew")


def header(session: str) -> str:
    return json.dumps({"type": "session", "id": session, "timestamp": stamp(LONG_AGO, "seconds")}) + "\n"


def exchange(number: int) -> str:
    """One call and its result, as OpenClaw writes them."""
    path, failed = f"memory/{number}.md", number % FAILS_EVERY == 0
    said = f"ENOENT: no such file or directory, access '{path}'" if failed else ANSWER
    call = {"type": "toolCall", "id": f"call_{number}", "name": "read", "arguments": {"path": path}}
    result = {"toolCallId": call["id"], "content": [{"type": "text", "text": said}], "isError": failed}
    messages: list[dict[str, Any]] = [
        {"role": "assistant", "model": "model-a", "content": [call]},
        {"role": "toolResult"} | result,
    ]
    about = {"type": "message", "timestamp": stamp(LONG_AGO + number, "seconds")}
    return "".join(
        json.dumps(about | {"id": f"{number}-{message['role']}", "message": message}) + "\n"
        for message in messages
    )
