"""Tools whose answers keep their shape and turn wrong.

Each takes a generator, the time, and whether it is broken.
"""

import random
from datetime import UTC, datetime

from benchmarks.simulation import START
from tests.support.sessions import words
from toolpulse.calls import DAY, HOUR, MINUTE, Call

BREAKS_AT = START + 2.5 * DAY


def stamp(time):
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")


def history(tool, *, until=6 * HOUR, heals=None, every=12 * MINUTE, seed=1):
    """Healthy until `BREAKS_AT`, and `until` more.

    A tool gives a request and an answer, or a list of those.
    """
    rng, calls = random.Random(seed), []
    for number in range(int((BREAKS_AT + until - START) / every)):
        time = START + number * every
        made = tool(rng, time, BREAKS_AT <= time < BREAKS_AT + (until if heals is None else heals))
        for step, (request, answer) in enumerate(made if type(made) is list else [made]):
            call = Call(id=f"{number}.{step}", source="log", time=time + 3 * step, tool="tool", status=200)
            call.session, call.request, call.response = f"s{number}", request, answer
            calls.append(call)
    return calls


def echo(rng, time, broken):
    day = rng.randint(5, 28)
    return {"day": f"2024-03-{day:02}"}, {"for": f"2024-03-{day - 4 * broken:02}", "rain": rng.randrange(40)}


def echo_in_text(rng, time, broken):
    city, other = words(rng, 2).title(), words(rng, 2).title()
    return {
        "city": city
    }, f"Place: {other if broken else city}\nWind: {rng.randrange(9)}\nSky: {words(rng, 2)}"


def filtered(rng, time, broken):
    colour = rng.choice(colours := ["red", "green", "blue"])
    items = [{"colour": rng.choice(colours) if broken else colour, "name": words(rng, 2)} for _ in range(6)]
    return {"only": colour}, {"items": items}


def paged(rng, time, broken):
    topic = words(rng, 3)

    def page(skip):
        return {"rows": [{"text": words(random.Random(f"{topic}{skip + n}"), 4)} for n in range(5)]}

    return [({"topic": topic, "skip": skip}, page(0 if broken else skip)) for skip in (0, 5, 10)]


def limited(rng, time, broken):
    wanted = rng.choice([8, 12, 16])
    return {"per_page": wanted, "q": words(rng, 3)}, {
        "hits": [words(rng, 3) for _ in range(7 if broken else wanted)]
    }


def counted(rng, time, broken):
    hits = [words(rng, 3) for _ in range(rng.randint(2, 9))]
    return {"q": words(rng, 3)}, {"hits": hits, "found": rng.randint(2, 9) if broken else len(hits)}


def ordered(rng, time, broken):
    scores = sorted(rng.sample(range(1000), 6), reverse=not broken)
    return {"q": words(rng, 3)}, {"hits": [{"score": score, "name": words(rng, 2)} for score in scores]}


def unique(rng, time, broken):
    numbers = rng.sample(range(10**5), 6)
    return {"q": words(rng, 3)}, [
        {"id": n, "name": words(rng, 2)} for n in numbers[: 6 - broken] + numbers[:broken]
    ]


def bounded(rng, time, broken):
    least = rng.randrange(100, 900)
    ends = [least, least + rng.randint(1, 20)]
    return {"q": words(rng, 3)}, dict(zip(("floor", "ceiling"), ends[:: -1 if broken else 1], strict=True))


def equal(rng, time, broken):
    amount = rng.randrange(100, 900)
    return {"q": words(rng, 3)}, {"billed": amount, "paid": rng.randrange(100, 900) if broken else amount}


def shifted_clock(rng, time, broken):
    return {"q": words(rng, 3)}, {
        "read_at": stamp(time - rng.randrange(60) - 2 * HOUR * broken),
        "n": rng.randrange(9),
    }


def rounded(rng, time, broken):
    return {"q": words(rng, 3)}, {"total": round(rng.uniform(500, 3000), 1 if broken else 3)}


def long_ids(rng, time, broken):
    number = rng.randrange(10**18, 2 * 10**18)
    return {"q": words(rng, 3)}, {"post": int(float(number)) if broken else number}


def polled(rng, time, broken):
    return [({"job": rng.randrange(10**6)}, {"done": True})] * (40 if broken else rng.randint(1, 3))
