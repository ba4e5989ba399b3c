"""A tool that is learned and then broken, and the rule that the monitor derives for it."""

import json
import random
import time
from copy import deepcopy
from functools import cache

from benchmarks.simulation import START
from tests.support.histories import run
from tests.support.sessions import words
from toolpulse.calls import DAY, MINUTE, Call
from toolpulse.shield import book

BREAKS_AT = START + 1.5 * DAY
GAP = 10 * MINUTE
URL = "https://shop.example/orders"


def order(rng):
    return {
        "id": rng.randrange(10**20, 10**21),
        "state": rng.choice(["open", "paid"]),
        "gift": rng.random() < 0.5,
        "due": f"2031-{rng.randint(1, 12):02}-{rng.randint(13, 28)}",
        "buyer": {"name": words(rng, 2), "age": rng.randint(18, 90)},
        "lines": [
            {"sku": words(rng, 2), "price": rng.randrange(100, 9999) / 100} for _ in range(rng.randint(1, 3))
        ],
    }


def calls(answer, since, count, gap=GAP, method="GET"):
    rng = random.Random(since)
    for number in range(count):
        about = {"id": f"{since}.{number}", "session": f"{since}.{number}", "request": {"q": words(rng, 4)}}
        where = {"tool": "orders", "source": "proxy", "method": method, "url": URL, "status": 200}
        yield Call(time=since + number * gap, response=answer(rng), **about, **where)


@cache
def _learned(answer, rule):
    return run(calls(answer, START, int((BREAKS_AT - START) / GAP)), tools={"orders": json.loads(rule)})


def broken(change, answer=order, count=30, method="GET", **rule):
    bench = deepcopy(_learned(answer, json.dumps({"shield": "block"} | rule)))
    bench.run(calls(lambda rng: change(answer(rng)), BREAKS_AT, count, 3 * MINUTE, method))
    return bench.keep(bench.pipeline.refresh(list(bench.pipeline.tools)))


def rule_of(bench):
    guard = bench.pipeline.tools["orders", "default"].guard
    assert not guard.review()  # as each commit does
    return guard.rule


def book_of(bench, tool="orders", age=0, **more):
    """As capture would read it."""
    return book.encode([rule_of(bench) | {"tool": tool} | more], time.time() - age)


def quoted_prices(body):
    return body | {"lines": [line | {"price": str(line["price"])} for line in body["lines"]]}


def without_buyer(body):
    return {key: value for key, value in body.items() if key != "buyer"}
