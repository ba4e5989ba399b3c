"""A simulated week of healthy traffic, as a call log: the demo's own agent and search, without HTTP."""

import json
import math
import random
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any, Final

from toolpulse.calls import DAY, MINUTE
from toolpulse.demo import agent, notes, search

DAYS: Final = 7
TASKS_PER_DAY: Final = 250
DAILY_SWING: Final = 0.6  # how far the busiest and the quietest hour are from the mean
BUSIEST_AT: Final = 14 / 24  # of the day, in UTC
ERROR_SHARE: Final = 0.004
THINKING_SECONDS: Final = (2, 15)
LAST_TASK_BEFORE: Final = 3 * MINUTE  # so that no call is in the future
WRAPPER_SECONDS: Final = 0.002
NOTES_SHARE: Final = 0.1  # of the tasks, which also search the notes
SEED: Final = 7

Entry = dict[str, Any]


def write_week(file: Path, url: str, until: float) -> None:
    """The calls of the search at `url`, its wrapper and the notes, in order of time."""
    dice = random.Random(SEED)
    entries = [entry for start in _task_starts(dice, until) for entry in _task_calls(dice, url, start)]
    entries.sort(key=lambda entry: entry["time"])
    with file.open("w", encoding="utf-8") as log:
        log.writelines(f"{json.dumps(entry)}\n" for entry in entries)


def _task_starts(dice: random.Random, until: float) -> Iterator[float]:
    """Random arrivals at the peak rate, thinned out to follow the time of day."""
    peak = 1 + DAILY_SWING
    time = until - DAYS * DAY
    while (time := time + dice.expovariate(peak * TASKS_PER_DAY / DAY)) < until - LAST_TASK_BEFORE:
        if dice.random() * peak < 1 + DAILY_SWING * math.cos(math.tau * (time / DAY - BUSIEST_AT)):
            yield time


def _task_calls(dice: random.Random, url: str, time: float) -> list[Entry]:
    task = agent.next_task(dice)
    entries: list[Entry] = []

    def find_sources(query: str) -> agent.Sources:
        nonlocal time
        time += dice.uniform(*THINKING_SECONDS)
        duration_ms = search.latency_ms(dice)
        caller = {"agent": task.agent, "session": task.session, "release": agent.RELEASE}
        http_call = caller | {"tool": search.TOOL, "method": "GET", "url": agent.search_url(url, query)}
        wrapper = caller | {"tool": agent.WRAPPER, "request": {"query": query}}
        sources: agent.Sources = []
        if dice.random() < ERROR_SHARE:
            http_answer: Entry = {
                "status": HTTPStatus.SERVICE_UNAVAILABLE,
                "response": {"error": "overloaded"},
            }
            in_agent: Entry = {"error": "HTTPError: HTTP Error 503: Service Unavailable"}
        else:
            http_answer = {"status": HTTPStatus.OK, "response": search.search(query)}
            sources = agent.best_sources(http_answer["response"])
            in_agent = {"response": sources}
        entries.append(
            wrapper | in_agent | {"time": time, "duration_ms": duration_ms + 1000 * WRAPPER_SECONDS}
        )
        entries.append(http_call | http_answer | {"time": time + WRAPPER_SECONDS, "duration_ms": duration_ms})
        return sources

    agent.work_on(task, find_sources)
    for query in task.queries if dice.random() < NOTES_SHARE else ():
        time += dice.uniform(*THINKING_SECONDS)
        asked = {
            "tool": notes.TOOL,
            "session": task.session,
            "request": {"query": query},
        }
        entries.append(asked | {"time": time, "response": notes.search_notes(query)})
    return entries
