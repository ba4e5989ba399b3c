"""What the real monitor stores about three kinds of tool, when it pages on one of them."""

import random
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks import simulation
from toolpulse.calls import DAY, HOUR
from toolpulse.config import Settings
from toolpulse.decode.files.batches import batches
from toolpulse.demo.search import TOOL
from toolpulse.findings import Incident, ToolStatus
from toolpulse.monitor.monitor import open_monitor
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import incidents, tools

END = simulation.START + 40 * DAY - HOUR  # late in a day, when most waits to be compacted
ONSET = END - 3 * HOUR
WIDTHS = {TOOL: 100, "medium": 30, "small": 10}  # the fields of each kind of answer
SAMPLE_PER_DAY = 300


@dataclass(frozen=True)
class Kind:
    """What the monitor stored about one tool."""

    cells: pa.Table  # of `outcomes`, with the share of calls in each, before the onset and after it
    window: dict[str, Any]
    examples: pa.Table
    status: ToolStatus


def take(folder: Path) -> tuple[dict[str, Kind], Incident]:
    """Each kind by its name, and the page."""
    calls = []
    for name, width in WIDTHS.items():
        answer = partial(_answer, width)
        own = simulation.traffic(
            SAMPLE_PER_DAY, 2, 1, answer=answer, tool=name, start=END - 2 * DAY, cycles=False
        )
        calls += simulation.changed(own, _quote_ranks, ONSET) if name == TOOL else own
    # The demo's pinned baseline, in the working folder, would not fit this tool of the same name.
    settings = Settings(data_dir=folder, detection={"baselines": folder / "baselines"})
    with open_monitor(settings, sends=False) as monitor:
        for batch in batches(sorted(calls, key=lambda call: call.time)):
            monitor.ingest(batch)
        monitor.commit()
    with Reader(folder) as reader:
        [page] = [incident for incident in incidents.load_all(reader.db) if incident.severity == "page"]
        return {status.tool: _kind(reader, status) for status in tools.load_all(reader.db)}, page


def _answer(width: int, rng: random.Random, taste: float, now: float) -> Any:
    values = (
        lambda: round(rng.lognormvariate(3 + taste, 0.6), 2),
        lambda: " ".join(rng.choices(simulation.GOODS, k=rng.randint(3, 9))),
        lambda: rng.choice(simulation.GOODS[:4]),
        lambda: rng.random() < 0.8,
        lambda: simulation.stamp(now - rng.uniform(0, 90 * DAY)),
    )
    items = [
        {"rank": rank} | {f"detail_{n}": values[n % len(values)]() for n in range(width - 3)}
        for rank in range(1, 4)
    ]
    return {"results": items}


def _quote_ranks(call: Any) -> None:
    for item in call.response["results"]:
        item["rank"] = str(item["rank"])


def _kind(reader: Reader, status: ToolStatus) -> Kind:
    def ask(query: str) -> pa.Table:
        return reader.run(lambda duck: pa.table(duck.sql(query, params={"tool": status.tool})))

    shares = ", ".join(
        f"coalesce(sum(calls) FILTER ({when}), 0) "
        f"/ (SELECT sum(calls) FROM windows WHERE tool = $tool AND {when}) AS {name}"
        for name, when in (
            ("before", f"epoch(window_start) < {ONSET}"),
            ("after", f"epoch(window_start) >= {ONSET}"),
        )
    )
    cells = ask(
        f"SELECT side, field, aspect, outcome, {shares} FROM outcomes "
        "WHERE tool = $tool GROUP BY ALL ORDER BY ALL"
    )
    [window] = ask(
        "SELECT profile_version, request_schema, response_schema FROM windows "
        "WHERE tool = $tool ORDER BY calls DESC, window_start LIMIT 1"
    ).to_pylist()
    examples = ask(
        "SELECT shape_hash, request, response FROM examples "
        "WHERE tool = $tool AND shape_hash IS NOT NULL ORDER BY time"
    )
    return Kind(cells, window, examples, status)
