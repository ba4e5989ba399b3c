"""Seeded traffic of a made-up shop API, with the harmless noise that real traffic has."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import count, islice
from typing import Any

from toolpulse.calls import DAY, HOUR, Call
from toolpulse.config import Settings
from toolpulse.decode.files.batches import MOST_CALLS
from toolpulse.findings import Incident
from toolpulse.monitor.changes import Changes
from toolpulse.monitor.pipeline import Pipeline
from toolpulse.monitor.rules import load_rules

START = datetime(2025, 3, 3, tzinfo=UTC).timestamp()  # a Monday
CALLS_PER_TASK = 3
AGENTS = ("planner", "buyer", "auditor")
GOODS = ("anvil", "bolt", "clamp", "drill", "easel", "file", "gauge", "hinge", "ink", "jig", "knob", "lathe")

Answer = Callable[[random.Random, float, float], Any]  # of the random source, the task's taste and the time
Change = Callable[[Call], None]


def stamp(time: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec=precision)


def catalogue(rng: random.Random, taste: float, time: float) -> Any:
    """A page of products. It has optional fields, rare nulls, whole floats, data keys and a clock."""
    items = []
    for position in range(0 if rng.random() < 0.03 else 5 if rng.random() < 0.75 else rng.randint(1, 4)):
        price = round(rng.lognormvariate(2.5 + taste, 0.45), 1)
        item = {
            "position": position + 1,
            "name": None if rng.random() < 0.0003 else " ".join(rng.choices(GOODS, k=rng.randint(4, 9))),
            "price": int(price) if price.is_integer() else price,
            "state": "new" if rng.random() < 0.5 + 0.4 * taste else rng.choice(["used", "refurbished"]),
            "listed": stamp(time - rng.uniform(0, 90 * DAY)),
            "seller": {"id": rng.randrange(10**5), "trusted": rng.random() < 0.85},
        }
        if taste < 0.25:
            item["discount"] = rng.randint(5, 40)
        items.append(item)
    stock = {"".join(rng.choices("bcdfghklmnprstvz", k=6)): rng.randint(1, 300) for _ in range(2)}
    return {
        "items": items,
        "served_at": int(time),
        "meta": {"stock": stock, "api": f"3.{int(time // (4 * DAY)) % 50}.0"},
    }


def record_of(fields: int) -> Answer:
    """One object with so many fields, which are numbers, text, enums and flags in turn."""
    kinds: tuple[Callable[[random.Random], Any], ...] = (
        lambda rng: round(rng.lognormvariate(3, 0.5), 2),
        lambda rng: " ".join(rng.choices(GOODS, k=rng.randint(2, 6))),
        lambda rng: rng.choice(GOODS[:4]),
        lambda rng: rng.random() < 0.7,
    )
    return lambda rng, *_: {f"field_{number}": kinds[number % len(kinds)](rng) for number in range(fields)}


def traffic(
    per_day: float,
    days: float,
    seed: int,
    *,
    answer: Answer = catalogue,
    tool: str = "catalogue",
    sessions: bool = True,
    cycles: bool = True,
    start: float = START,
) -> list[Call]:
    """Tasks of a few calls each, with errors, retries and outages of a minute or so. Oldest first."""
    rng, numbers = random.Random(f"{tool} {seed}"), count()
    end = start + days * DAY
    outages = [rng.uniform(start, end) for _ in range(int(days / 2))]
    calls = []
    for task, (time, nightly) in enumerate(_tasks(rng, per_day, start, end, cycles)):
        agent, taste = ("indexer", rng.uniform(0.85, 1)) if nightly else (rng.choice(AGENTS), rng.random())
        while time < end:
            request, response = {"q": f"{rng.choice(GOODS)} {rng.getrandbits(30)}"}, answer(rng, taste, time)
            for _attempt in range(3):
                failed = rng.random() < (0.6 if any(0 < time - at < 70 for at in outages) else 0.008)
                call = Call(
                    id=f"{tool}-{seed}-{next(numbers)}", source="log", time=time, tool=tool, agent=agent
                )
                call.session = f"task-{task}" if sessions else None
                call.request, call.duration_ms = dict(request), rng.lognormvariate(4.5, 0.4)
                call.status, call.response = (503, "busy") if failed else (200, response)
                calls.append(call)
                time += rng.uniform(1, 4)
                if rng.random() > (0.6 if failed else 0.03):
                    break
            if rng.random() < 1 / CALLS_PER_TASK:
                break
            time += rng.expovariate(1 / 15)
    return sorted((call for call in calls if call.time < end), key=lambda call: call.time)


def _tasks(
    rng: random.Random, per_day: float, start: float, end: float, cycles: bool
) -> Iterator[tuple[float, bool]]:
    """When each task starts, and whether it is part of the batch job that runs from 02:00 to 03:00."""
    time, peak = start, 1.7 if cycles else 1.0
    while (time := time + rng.expovariate(peak * per_day / CALLS_PER_TASK / DAY)) < end:
        weekend = datetime.fromtimestamp(time, UTC).weekday() >= 5
        load = (1 - 0.5 * math.cos(2 * math.pi * time / DAY)) * (0.65 if weekend else 1.13) if cycles else 1.0
        if rng.random() < load / peak:
            yield time, cycles and 2 * HOUR <= time % DAY < 3 * HOUR and rng.random() < 0.8


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value


def changed(
    calls: Iterable[Call], change: Change, since: float, until: float = math.inf, share: float = 1.0
) -> list[Call]:
    """The calls, with a share of the successful ones between two times changed. The originals stay whole."""
    rng, result = random.Random(since), []
    for call in calls:
        if since <= call.time < until and not call.failed and rng.random() < share:
            call = call.__copy__()
            call.request, call.response = _copied(call.request), _copied(call.response)
            change(call)
        result.append(call)
    return result


def each_item(edit: Callable[[dict[str, Any]], object]) -> Change:
    def change(call: Call) -> None:
        for item in call.response["items"]:
            edit(item)

    return change


def set_field(name: str, new: Callable[[Any], Any]) -> Change:
    return each_item(lambda item: item.update({name: new(item[name])}))


def fail(call: Call) -> None:
    call.status, call.response = 500, "oops"


class Bench:
    """The monitor's pipeline without a store."""

    def __init__(self, settings: Settings | None = None, pipeline: Pipeline | None = None) -> None:
        self.pipeline = pipeline or Pipeline(load_rules(settings or Settings()))
        self.counts: Counter[tuple[str, str]] = Counter()
        self.stored_calls = 0
        self._incidents: dict[str, Incident] = {}

    def run(self, calls: Iterable[Call]) -> "Bench":
        remaining = iter(calls)  # cut by count alone, so that a slow machine gets the same result
        while batch := list(islice(remaining, MOST_CALLS)):
            self.keep(self.pipeline.ingest(batch, math.inf))
        if faults := [stage for (name, stage) in self.counts if name == "monitor_errors"]:
            raise RuntimeError(f"the monitor failed in {faults}")
        return self

    def keep(self, changes: Changes) -> "Bench":
        """Stands in for a commit."""
        self.counts += changes.counts
        self.stored_calls += changes.rows.calls
        self._incidents |= changes.incidents
        return self

    def incidents(self, *severities: str) -> list[Incident]:
        """By default, the pages and warnings."""
        return [i for i in self._incidents.values() if i.severity in (severities or ("page", "warning"))]
