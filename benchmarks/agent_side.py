"""What ToolPulse costs on the agent's side: the decorator, the stdio wrapper, and starting up."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import toolpulse
from benchmarks import simulation
from benchmarks.figures import Figure, Run, quantity, table, under
from toolpulse.config import Settings
from toolpulse.config.spool import SpoolSettings
from toolpulse.shield import book
from toolpulse.shield.http import Request
from toolpulse.spool.reader import SpoolReader

ROUNDS = 61  # a few seconds in all, so that a brief slowdown of the machine does not set the median
CALLS_PER_ROUND = 1000
MESSAGES = 2000
STARTS = 9
RESULT = {
    "results": [
        {
            "url": f"https://tides.example/ports/{rank}",
            "title": f"Tide tables for port {rank}",
            "snippet": "High and low water for the coming week, with heights above chart datum. " * 2,
            "rank": rank,
            "score": round(1 / rank, 4),
        }
        for rank in range(1, 9)
    ]
}
TOOLPULSE = [sys.executable, "-m", "toolpulse"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("TOOLPULSE_")}


def measure(run: Run) -> Iterator[Figure]:
    yield decorator(run.folder / "decorator", run.scaled(CALLS_PER_ROUND))
    yield wrapper(run.folder / "wrapper", run.scaled(MESSAGES))
    yield shield(run.scaled(CALLS_PER_ROUND))
    starts = run.scaled(STARTS)
    timed = "import time; t = time.perf_counter(); import toolpulse; {}print(time.perf_counter() - t)"
    alone, used = (
        1000 * statistics.median(float(output([sys.executable, "-c", code])) for _ in range(starts))
        for code in (timed.format(""), timed.format("toolpulse.tool; "))
    )
    detail = f"{quantity(used, 'ms')} with the decorator, which loads on first use"
    yield Figure("`import toolpulse`", alone, "ms", under(50), detail)
    helped = statistics.median(seconds(lambda: output([*TOOLPULSE, "--help"])) for _ in range(starts))
    yield Figure("`toolpulse --help`", 1000 * helped, "ms", under(300), "with the interpreter's start")


def shield(calls: int) -> Figure:
    """With the rule that the monitor derives, from the request's address to the repaired bytes."""
    broken = {"results": [hit | {"rank": str(hit["rank"])} for hit in RESULT["results"]]}
    history = simulation.traffic(300, 2, seed=1, answer=lambda *_: RESULT, tool="search")
    for call in history[-30:]:
        call.response = broken
    bench = simulation.Bench(Settings.model_validate({"tools": {"search": {"shield": "repair"}}})).run(
        history
    )
    rules = book.Book(book.encode([tool.guard.rule for tool in bench.pipeline.tools.values()], time.time()))

    def milliseconds(answer: object, expected: str | None) -> float:
        content, started = json.dumps(answer).encode(), time.perf_counter()
        for _ in range(calls):
            request = Request("GET", "https://tides.example/search", "search", None, rules)
            judged = request.judge(content, "application/json")
        if (judged and judged.outcome) != expected:
            raise RuntimeError(f"The shield gave {judged}")
        return 1000 * (time.perf_counter() - started) / calls

    detail = f"to repair it; {quantity(milliseconds(RESULT, None), 'ms')} for a healthy one"
    return Figure(
        "Time that the shield adds to a 2 KB answer", milliseconds(broken, "repaired"), "ms", under(1), detail
    )


def decorator(data_dir: Path, calls: int) -> Figure:
    """Each round ends with a flush, so the writer thread's share is paid for too."""

    def search(query: str) -> object:
        return RESULT

    def microseconds(function: Callable[[str], object]) -> float:
        started = time.perf_counter()
        for number in range(calls):
            function(f"port {number}")
        called = time.perf_counter() - started
        flushing = time.process_time()  # it mostly sleeps, so only its work counts
        toolpulse.flush()
        return 1e6 * (called + time.process_time() - flushing) / calls

    toolpulse.configure(data_dir=data_dir, record=True)
    decorated = toolpulse.tool(search)
    with toolpulse.context(agent="researcher", session="s-41"):
        added = statistics.median(microseconds(decorated) - microseconds(search) for _ in range(ROUNDS))
    require_records(data_dir, ROUNDS * calls)
    detail = f"{len(json.dumps(RESULT)):,} bytes of JSON; the median of {ROUNDS} rounds of {calls:,} calls"
    return Figure("Time that the decorator adds to a call", added, "µs", under(100), detail)


def wrapper(data_dir: Path, messages: int) -> Figure:
    """`cat` is the server, so a round trip is two messages."""
    wrapped = round_trip([*TOOLPULSE, "mcp", "--data-dir", str(data_dir), "--", "cat"], messages)
    direct = round_trip(["cat"], messages)
    require_records(data_dir, 2 * messages)
    detail = f"median round trip {quantity(wrapped, 'ms')} wrapped, {quantity(direct, 'ms')} direct"
    return Figure(
        "Time that the stdio wrapper adds to a message", (wrapped - direct) / 2, "ms", under(1), detail
    )


def round_trip(command: list[str], messages: int) -> float:
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"structuredContent": RESULT}}).encode() + b"\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=ENVIRONMENT, **pipes) as server:

        def exchange() -> None:
            server.stdin.write(line)
            server.stdin.flush()
            if server.stdout.readline() != line:
                raise RuntimeError("a message came back changed")

        return 1000 * statistics.median(seconds(exchange) for _ in range(messages))


def require_records(data_dir: Path, count: int) -> None:
    """Being fast by recording nothing would not count. The relay may still be writing."""
    reader, deadline = SpoolReader(data_dir / "spool", {}, SpoolSettings()), time.monotonic() + 30
    while (count := count - len(reader.read(2**30))) > 0:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{count} records did not reach the spool")
        time.sleep(0.05)


def output(command: list[str]) -> bytes:
    return subprocess.check_output(command, env=ENVIRONMENT)


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(table(measure(Run(Path(folder)))))
