"""Short simulated histories for tests of detection."""

import json
import math
import operator
from copy import deepcopy
from functools import cache

from benchmarks.simulation import START, Bench, changed, traffic
from toolpulse.calls import DAY, HOUR, UNKNOWN, Call
from toolpulse.config import Settings

ONSET = START + 2 * DAY + 11 * HOUR + 200


def healthy(days=2.75, per_day=1800, seed=1, **options):
    return _healthy(days, per_day, seed, **options)


@cache
def _healthy(days, per_day, seed, **options):
    return tuple(traffic(per_day, days, seed, **options))


def broken(change, *, share=1.0, lasting=3 * HOUR, days=2.75, **options):
    return changed(healthy(days, **options), change, ONSET, ONSET + lasting, share)


def settings(**values):
    """With no pinned baselines, whatever the working directory holds."""
    detection = {"baselines": "/nonexistent"} | values.pop("detection", {})
    return Settings.model_validate(values | {"detection": detection})


def run(calls, **values):
    """Most histories begin with the same healthy days, which are learned only once."""
    calls, usual = list(calls), before(healthy(), ONSET)
    if not values and len(calls) >= len(usual) and all(map(operator.is_, calls, usual)):
        bench, calls = deepcopy(_bench_at_onset()), calls[len(usual) :]
    else:
        bench = Bench(settings(**values))
    return bench.run(call.__copy__() for call in calls)


@cache
def _bench_at_onset():
    return Bench(settings()).run(call.__copy__() for call in before(healthy(), ONSET))


def before(calls, time):
    return [call for call in calls if call.time < time]


def after(calls, time, until=math.inf):
    return [call for call in calls if time <= call.time < until]


def loud(incident):
    return [(f.kind, f.field, f.severity) for f in incident.findings if f.severity != "notice"]


def steady(answer, *, days=3.0, every=120, start=START, tool="steady", **labels):
    """One call every so often, each in a session of its own. `answer` takes the call's number and time."""
    calls = []
    for number in range(int(days * DAY / every)):
        time = start + number * every
        fields = {"session": f"s{number}", "request": {"id": f"r{number}"}, "status": 200} | labels
        calls.append(
            Call(
                id=f"{tool}{time}",
                source="log",
                time=time,
                tool=tool,
                response=answer(number, time),
                **fields,
            )
        )
    return calls


def write_log(path, calls):
    names = ("tool", "agent", "session", "release", "status", "duration_ms", "request", "response")
    with path.open("w") as log:
        for call in calls:
            fields = {name: value for name in names if (value := getattr(call, name)) is not UNKNOWN}
            fields = {
                name: value for name, value in fields.items() if value is not None or name == "response"
            }
            log.write(json.dumps({"time": round(call.time, 3), **fields}) + "\n")
    return path
