"""Delay and false alarms against calls per day: `python -m benchmarks.detection` prints a Markdown table.

A simulated tool runs healthy for weeks, and whatever it raises is false. At random moments after its first
week the monitor is copied, and each copy gets the same traffic with one break in it.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, dropwhile, islice, takewhile
from statistics import median

from benchmarks.simulation import START, Bench, Change, changed, fail, set_field, traffic
from toolpulse.calls import DAY, Call
from toolpulse.detect import reach
from toolpulse.wording import duration

WEEK = 7 * DAY
WARM_UP = 8 * DAY
STRETCH_DAYS = 2  # traffic is made this much at a time
CALLS_PER_STEP = 64
# Calls a day, and how many tools and weeks to run at that volume.
VOLUMES = {50: (10, 4), 200: (10, 4), 1000: (8, 2), 5000: (4, 2), 40_000: (1, 2)}
BREAKS_OF_EACH_KIND = 40

# By the name under which `toolpulse tools` states its delay: the change, its share of calls, the finding due.
BREAKS: dict[str, tuple[Change, float, str]] = {
    reach.EVERY_CALL: (set_field("position", str), 1.0, "type"),
    reach.SOME_CALLS: (set_field("position", str), 0.1, "type"),
    reach.ERRORS: (fail, 0.3, "error_rate"),
    reach.VALUES: (set_field("price", lambda price: price / 3), 1.0, "distribution"),
}


@dataclass
class Results:
    """Delays are in seconds. One past the horizon is infinite."""

    measured: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    stated: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    false_pages: int = 0
    false_warnings: int = 0


def simulate(per_day: int, tools: int, weeks: float, breaks: int) -> Results:
    results, end = Results(), START + WARM_UP + weeks * WEEK
    for seed in range(tools):
        rng, bench, done = random.Random(seed), Bench(), START
        for onset in sorted(rng.uniform(START + WARM_UP, end) for _ in range(math.ceil(breaks / tools))):
            bench.run(calls_between(per_day, seed, done, onset))
            done = onset
            [tool] = bench.pipeline.tools.values()
            for claim in tool.status().reach:
                results.stated[claim.change].append(claim.seconds or math.inf)
            for name in BREAKS:
                later = calls_between(per_day, seed, onset, onset + reach.HORIZON)
                results.measured[name].append(delay(deepcopy(bench), later, onset, *BREAKS[name]))
        bench.run(calls_between(per_day, seed, done, end))
        results.false_pages += len(bench.incidents("page"))
        results.false_warnings += len(bench.incidents("warning"))
    return results


def delay(
    bench: Bench, calls: Iterator[Call], onset: float, change: Change, share: float, kind: str
) -> float:
    while step := list(islice(calls, CALLS_PER_STEP)):
        bench.run(changed(step, change, step[0].time, share=share))
        findings = [finding for incident in bench.incidents() for finding in incident.findings]
        if times := [f.detected_at for f in findings if f.kind == kind and f.detected_at >= onset]:
            return min(times) - onset
    return math.inf


def calls_between(per_day: int, seed: int, start: float, end: float) -> Iterator[Call]:
    first = int((start - START) // (STRETCH_DAYS * DAY))
    calls = (call for number in count(first) for call in _stretch(per_day, seed, number))
    return takewhile(lambda call: call.time < end, dropwhile(lambda call: call.time < start, calls))


@lru_cache(maxsize=2)
def _stretch(per_day: int, seed: int, number: int) -> list[Call]:
    start = START + number * STRETCH_DAYS * DAY
    return traffic(per_day, STRETCH_DAYS, seed * 1000 + number, sessions=seed % 2 == 0, start=start)


def _cell(results: Results, name: str) -> str:
    measured, stated = (
        "over a week" if math.isinf(seconds) else duration(seconds)
        for seconds in (median(results.measured[name]), median(results.stated[name] or [math.inf]))
    )
    missed = sum(map(math.isinf, results.measured[name]))
    return f"{measured} ({stated})" + f", {missed} missed" * bool(missed)


def main() -> None:
    heads = ["Calls a day", *map(str.capitalize, BREAKS), "Tool-weeks", "False pages", "False warnings"]
    print("| " + " | ".join(heads) + " |\n|" + "---|" * len(heads))
    for per_day, (tools, weeks) in VOLUMES.items():
        results = simulate(per_day, tools, weeks, BREAKS_OF_EACH_KIND)
        cells = [f"{per_day:,}", *(_cell(results, name) for name in BREAKS), tools * weeks]
        cells += [results.false_pages, results.false_warnings]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
