"""A small history for the dashboard to show, made by replaying calls through the real monitor."""

import json
import random
import shutil
from datetime import UTC, datetime
from functools import cache

import pytest

from tests.support.web import served
from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.config import Settings
from toolpulse.monitor.replay import replay

ONSET = datetime(2026, 5, 26, 3, 17, tzinfo=UTC).timestamp()
END = ONSET + 80 * MINUTE
SEARCH = "external_search"  # its ranks become strings at the onset
CUSTOMERS = "GET crm.example/v1/../customers/{id}?x=1#y"  # it fails for two hours, and heals
MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>'"
MARKED_UP = f"notes {MARKUP}"  # the same markup is in its agent, its field and its values
NEWCOMER = "weather"  # too new to be watched, which makes a notice
READ, WRITE, SCRAPE, INGEST = (f"{scope}-0123456789abcdef" for scope in ("read", "write", "scrape", "ingest"))
TOKENS = {"read": READ, "write": WRITE, "scrape": SCRAPE, "ingest": INGEST}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """For tests that only read."""
    with served(copy_of_history(tmp_path_factory)) as client:
        yield client


@pytest.fixture
def own_settings(tmp_path_factory):
    return copy_of_history(tmp_path_factory)


@pytest.fixture
def own_client(own_settings):
    with served(own_settings) as client:
        yield client


def copy_of_history(tmp_path_factory, **settings):
    """Settings whose data folder a test may change."""
    folder = tmp_path_factory.mktemp("dashboard") / "data"
    shutil.copytree(_history(tmp_path_factory.getbasetemp()), folder)
    return Settings(data_dir=folder, **settings)


def incident_of(client, tool):
    [incident] = client.get("/api/v1/incidents", params={"tool": tool, "state": "all"}).json()["items"]
    return incident


@cache
def _history(base):
    (folder := base / "dashboard-history").mkdir()
    calls = sorted(_calls(random.Random(7)), key=lambda call: call["time"])
    lines = (call | {"time": datetime.fromtimestamp(call["time"], UTC).isoformat()} for call in calls)
    (folder / "calls.jsonl").write_text("\n".join(map(json.dumps, lines)))
    replay(Settings(data_dir=folder / "data"), [folder / "calls.jsonl"])
    return folder / "data"


def _calls(rng):
    def usual(tool, time, agent):
        who = {"agent": agent, "session": f"s{time}", "trace_id": f"{rng.getrandbits(128):032x}"}
        return who | {"tool": tool, "time": time, "status": 200, "duration_ms": rng.uniform(100, 300)}

    start = int(ONSET - 2 * DAY)
    for n, time in enumerate(range(start, int(END), 2 * MINUTE)):
        rank = str if time >= ONSET else int
        results = [{"url": f"https://example.com/{n}/{i}", "rank": rank(i + 1)} for i in range(3)]
        bodies = {"request": {"query": f"tides {n}"}, "response": {"results": results}}
        yield usual(SEARCH, time, ("researcher", "support")[n % 2]) | bodies
    for n, time in enumerate(range(start, int(END), 4 * MINUTE)):
        down = ONSET - 12 * HOUR <= time < ONSET - 10 * HOUR
        result = (
            {"status": 503, "response": {"error": "down"}}
            if down
            else {"response": {"age": rng.randint(20, 70)}}
        )
        yield usual(CUSTOMERS, time, "support") | {"request": {"id": n}} | result
        note = f"{MARKUP}\u202e{n}" if time >= ONSET else rng.randint(1, 9)
        yield usual(MARKED_UP, time, MARKUP) | {"request": {"n": n}, "response": {"<b>note</b>": note}}
    for time in range(int(END - 10 * MINUTE), int(END), MINUTE):
        yield usual(NEWCOMER, time, "support") | {"response": {"celsius": 12}}
