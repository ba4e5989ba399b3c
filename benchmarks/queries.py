"""The cookbook's queries and the dashboard's pages, over ten million calls. And what those take on disk."""

import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import httpx

from benchmarks import large_store
from benchmarks.figures import Figure, Run, quantity, under
from tests.support.programs import ROOT
from tests.support.web import served
from toolpulse.config import Settings
from toolpulse.demo.search import TOOL
from toolpulse.store.parquet import catalog
from toolpulse.store.queries.adhoc import ask
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import incidents

CALLS = 10_000_000
TOOLS = 100
DAYS = 30
REPEATS = 3
SHOWN = 3

Work = dict[str, Callable[[], object]]


def measure(run: Run) -> Iterator[Figure]:
    calls = run.scaled(CALLS, 5000)
    folder = large_store.build(run.folder, calls, run.scaled(TOOLS, 3), run.scaled(DAYS))
    repeats = run.scaled(REPEATS)
    yield slowest(f"The slowest cookbook query over {calls:,} calls", cookbook(folder), repeats)
    with served(Settings(data_dir=folder)) as client:
        yield slowest(f"The slowest dashboard page over {calls:,} calls", pages(folder, client), repeats)
    yield stored_bytes(folder, calls)


def cookbook(folder: Path) -> Work:
    def answer(query: str) -> None:
        with Reader(folder) as reader:
            if not list(ask(reader, query).rows):
                raise RuntimeError(f"No rows came from {query}")

    found = re.findall(r"(?ms)^## (.*?)\n.*?```sql\n(.*?)```", (ROOT / "docs/cookbook.md").read_text("utf-8"))
    return {f'"{question}"': partial(answer, query) for question, query in found}


def pages(folder: Path, client: httpx.Client) -> Work:
    def get(path: str) -> None:
        client.get(path).raise_for_status()

    with Reader(folder) as reader:
        [page] = [incident for incident in incidents.load_all(reader.db) if incident.resolved_at is None]
    paths = {
        "the overview": "/",
        "the list of incidents": "/incidents",
        "the open incident": f"/incidents/{page.id}",
        "activity": "/activity",
        "the busiest tool's week": "/tool?" + urlencode({"name": TOOL}),
        "the busiest tool's month": "/tool?" + urlencode({"name": TOOL, "hours": 24 * DAYS}),
    }
    return {name: partial(get, path) for name, path in paths.items()}


def slowest(measure: str, work: Work, repeats: int) -> Figure:
    def seconds(action: Callable[[], object]) -> float:
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    times = Counter(
        {name: statistics.median(seconds(do) for _ in range(repeats)) for name, do in work.items()}
    )
    ranked = ", ".join(f"{name} {quantity(taken, 's')}" for name, taken in times.most_common(SHOWN))
    middle = quantity(statistics.median(times.values()), "s")
    return Figure(
        measure, max(times.values()), "s", under(1), f"{ranked}; the median of {len(work)} is {middle}"
    )


def stored_bytes(folder: Path, calls: int) -> Figure:
    sizes: Counter[str] = Counter()
    with Reader(folder) as reader:
        for file in catalog.live(reader.db):
            sizes[file.table] += file.bytes
    detail = ", ".join(f"`{table}` {quantity(size / calls)}" for table, size in sizes.most_common())
    return Figure("Stored per call", sizes.total() / calls, "bytes", detail=detail)
