"""The agent: a script in place of a model, with a tool wrapper that swallows an error, as real ones do.

The demo runs it as `toolpulse exec -- python -m toolpulse.demo.agent SEARCH_URL`.
"""

import json
import random
import signal
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from typing import Any, Final, NamedTuple
from urllib.parse import urlencode

import toolpulse

WRAPPER: Final = "demo_find_sources"
RELEASE: Final = "1.4.2"
BEST: Final = 8
THINKING_SECONDS: Final = 0.1
TIMEOUT_SECONDS: Final = 60
WORKING_SECONDS: Final = 15 * 60

_AGENTS: Final = ("researcher", "fact-checker", "support")
_ENERGY: Final = ("tidal power", "heat pumps", "grid batteries", "offshore wind", "solar roofs", "geothermal")
_CITIES: Final = ("night trains", "cycle lanes", "timber towers", "flood walls", "tram lines", "street trees")
_NATURE: Final = ("coral reefs", "peat bogs", "wild bees", "seed banks", "kelp farms", "river dams")
_PLACES: Final = ("Norway", "Chile", "Japan", "Kenya", "Canada", "Spain", "India", "Peru", "Ghana", "Poland")
_ASPECTS: Final = ("cost", "history", "risks", "funding", "regulation", "statistics", "outlook", "criticism")

Sources = list[dict[str, Any]]


class Task(NamedTuple):
    agent: str
    session: str
    queries: list[str]


def next_task(dice: random.Random) -> Task:
    subject = f"{dice.choice(_ENERGY + _CITIES + _NATURE)} in {dice.choice(_PLACES)}"
    queries = [f"{subject} {aspect}" for aspect in dice.sample(_ASPECTS, dice.randint(1, 3))]
    return Task(dice.choice(_AGENTS), f"s-{dice.randrange(10**6):06d}", queries)


def work_on(task: Task, find_sources: Callable[[str], Sources]) -> None:
    for query in task.queries:
        if not find_sources(query):
            find_sources(query)  # a model that gets nothing tends to ask again


def search_url(base: str, query: str) -> str:
    return f"{base}?{urlencode({'q': query})}"


def best_sources(answer: dict[str, Any]) -> Sources:
    try:
        return [
            {"title": hit["title"], "url": hit["url"]} for hit in answer["results"] if hit["rank"] <= BEST
        ]
    except (KeyError, TypeError):
        return []  # the line that turns a vendor's change into a silent failure


def main(base: str) -> None:
    stop = threading.Event()  # between calls: one that is cut off would be stored as the vendor's timeout
    signal.signal(signal.SIGINT, lambda *_: stop.set())

    @toolpulse.tool(name=WRAPPER)
    def find_sources(query: str) -> Sources:
        with urllib.request.urlopen(search_url(base, query), timeout=TIMEOUT_SECONDS) as response:
            return best_sources(json.load(response))

    def think_and_find(query: str) -> Sources:
        time.sleep(THINKING_SECONDS)
        if stop.is_set():
            sys.exit(0)
        return find_sources(query)

    dice, deadline = random.Random(0), time.monotonic() + WORKING_SECONDS
    while time.monotonic() < deadline:
        task = next_task(dice)
        with toolpulse.context(agent=task.agent, session=task.session, release=RELEASE):
            work_on(task, think_and_find)


if __name__ == "__main__":
    main(sys.argv[1])
