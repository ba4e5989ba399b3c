"""A call log like real agents': many quiet tools, text as often as JSON, and shapes that follow the
arguments."""

import json
import random
from collections.abc import Callable
from typing import Any

from benchmarks.simulation import START
from toolpulse.calls import DAY, Call

TOOLS = 75
DAYS = 14
CALLS_PER_SESSION = 14
TOOLS_PER_SERVER = 15
WORDS = [
    first + last
    for first in ("ba", "ko", "mi", "su", "te", "lo", "ra")
    for last in ("nor", "vik", "dal", "sen", "tum")
]


def words(rng: random.Random, least: int, most: int) -> str:
    return " ".join(rng.choices(WORDS, k=rng.randint(least, most)))


def records(rng: random.Random) -> Any:
    """Their properties are whatever the workspace has defined."""

    def record() -> dict[str, Any]:
        properties = {name: {"type": "text", "text": words(rng, 1, 8)} for name in rng.sample(WORDS, 5)}
        return {"id": f"{rng.getrandbits(64):x}", "size": rng.randrange(9999), "properties": properties}

    return {"results": [record() for _ in range(rng.randint(1, 20))], "has_more": rng.random() < 0.2}


def rows(rng: random.Random) -> str:
    columns = rng.sample(WORDS, rng.randint(1, 6))
    return repr([{name: rng.randrange(9999) for name in columns} for _ in range(rng.randint(1, 40))])


def json_in_prose(rng: random.Random) -> str:
    return f"Here is what was found:\n```json\n{json.dumps(records(rng), indent=2)}\n```"


def page(rng: random.Random) -> str:
    lines = (f"- link {words(rng, 2, 12)}" for _ in range(rng.randint(10, 150)))
    return f"### Page state\nTitle: {words(rng, 2, 5)}\n" + "\n".join(lines)


def file(rng: random.Random) -> str:
    return "\n".join(words(rng, 0, 14) for _ in range(rng.randint(1, 200)))


ANSWERS: list[Callable[[random.Random], Any]] = [records, rows, records, json_in_prose, page, file]


def traffic(calls: int, seed: int = 1) -> list[Call]:
    """A session keeps to one server, whose tools are popular by Zipf's law."""
    rng, made = random.Random(seed), list[Call]()
    weights = [1 / rank for rank in range(1, TOOLS_PER_SERVER + 1)]
    for session in range(max(calls // CALLS_PER_SESSION, 1)):
        time, server = START + rng.uniform(0, DAYS * DAY), rng.randrange(TOOLS // TOOLS_PER_SERVER)
        for tool in rng.choices(range(TOOLS_PER_SERVER), weights, k=CALLS_PER_SESSION):
            time += rng.uniform(3, 15)
            call = Call(
                id="", source="log", time=time, tool=f"server{server}/tool{tool}", session=f"s{session}"
            )
            call.request = {"query": words(rng, 1, 6), "limit": rng.choice([10, 20, 50])}
            call.response = ANSWERS[(server + tool) % len(ANSWERS)](rng)
            made.append(call)
    return sorted(made, key=lambda call: call.time)
