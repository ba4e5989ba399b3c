"""Tools that agents call in sessions, now and then."""

import math
import random

from benchmarks.simulation import START
from toolpulse.calls import HOUR, Call

WORDS = [
    "amber",
    "birch",
    "cedar",
    "delta",
    "ember",
    "fjord",
    "grove",
    "heron",
    "inlet",
    "juniper",
    "kelp",
    "lagoon",
    "moss",
    "north",
    "osprey",
    "pine",
]


def words(rng, low, high=None):
    return " ".join(rng.choices(WORDS, k=rng.randint(low, high or low)))


def listing(rng, request):
    return "\n\n".join(
        f"{words(rng, 4, 9)}\nSource: {words(rng, 2)}\n{words(rng, 30, 50)}" for _ in range(rng.randint(3, 5))
    )


def article(rng, request):
    return words(rng, 20, 200)


def record(rng, request):
    return {
        "id": rng.randrange(10**6),
        "owner": {"name": words(rng, 1), "age": rng.randint(20, 60)},
        "rows": [1],
    }


def sessions(answer, count, changes=None, *, every=HOUR, seed=1, labelled=True, request=None, agent="helper"):
    """`changes` maps the number of a session to the `answer` that holds from it on."""
    rng, calls = random.Random(seed), []
    for number in range(count):
        answer = (changes or {}).get(number, answer)
        for step in range(rng.randint(1, 3)):
            asked = {"query": words(rng, 3)} if request is None else request(rng, number)
            time = at(number, every) + 40 * step
            call = Call(id=f"{time}", source="log", time=time, tool="tool", agent=agent, request=asked)
            call.session, call.response = f"s{number}" if labelled else None, answer(rng, asked)
            if isinstance(call.response, Exception):
                call.error, call.response = str(call.response), None
            calls.append(call)
    return calls


def at(number, every=HOUR):
    return START + number * every


def sessions_until(finding, first, every=HOUR):
    return math.floor((finding.detected_at - at(first, every)) / every) + 1


def only_finding(bench):
    [incident] = bench.incidents()
    [finding] = [finding for finding in incident.findings if finding.severity != "notice"]
    return finding


def status(bench):
    [tool] = bench.pipeline.tools.values()
    return tool.status()
