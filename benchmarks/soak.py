"""Half an hour of mixed traffic through `toolpulse run`, watching each process's memory and file handles.

It reads `/proc`, so it needs Linux.
"""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from benchmarks.figures import Figure, Run, at_most
from tests.support import service
from tests.support.demo import ask, learn_search, rows
from tests.support.processes import children_of
from tests.support.upstream import PrivateCa, Upstream
from toolpulse.demo import search

SECONDS = 30 * 60
CALLS_A_SECOND = 40
CALLS_A_CONNECTION = 100
SCRAPE_EVERY = 15 * CALLS_A_SECOND  # calls
STAGES = 6
SETTLED_STAGE = 3  # bounded caches hold up to 20 minutes of calls, so they grow until this stage
ROLES = ("proxy", "monitor", "web server")  # in the order that they start

Readings = dict[tuple[str, str], dict[int, list[float]]]  # by role and resource, then by stage


def measure(run: Run) -> Iterator[Figure]:
    calls = run.scaled(SECONDS * CALLS_A_SECOND, least=STAGES * CALLS_A_SECOND)
    root = PrivateCa(run.folder)
    with Upstream(tls=root.server_context()) as tool:
        tool.default = answer
        learned = learn_search(run.folder, tool.url + search.PATH)
        with service.Run(run.folder, config=f'[proxy]\nupstream_roots = ["{root.file}"]') as toolpulse:
            readings = soak(toolpulse, tool, calls)
    if "restarting" in toolpulse.output or "Traceback" in toolpulse.output:
        raise RuntimeError(toolpulse.output)
    [(stored,)] = rows(toolpulse.data_dir, "SELECT count(DISTINCT id) FROM calls")
    yield Figure("Soak: calls not stored", calls + learned - stored, "", at_most(0), f"of {calls:,}")
    for (role, resource), stages in readings.items():
        medians = [statistics.median(values) for values in stages.values()]
        course = ", ".join(f"{median:.0f}" for median in medians)
        settled, last = medians[SETTLED_STAGE], medians[-1]
        if resource == "memory":
            yield Figure(
                f"Soak: growth of the {role}'s memory", last / settled, "×", at_most(1.05), course + " MB"
            )
        else:
            yield Figure(f"Soak: file handles that the {role} gained", last - settled, "", at_most(2), course)


def soak(toolpulse: service.Run, tool: Upstream, calls: int) -> Readings:
    readings: Readings = defaultdict(lambda: defaultdict(list))
    pids = {"supervisor": toolpulse.process.pid} | dict(zip(ROLES, children_of(toolpulse), strict=False))
    began = time.monotonic()
    with toolpulse.client() as agent, httpx.Client(trust_env=False, timeout=60) as browser:
        for number in range(calls):
            time.sleep(max(0, began + number / CALLS_A_SECOND - time.monotonic()))
            call(agent, tool.url, number)
            if number % SCRAPE_EVERY == SCRAPE_EVERY - 1:
                for page in ("/metrics", "/"):
                    browser.get(toolpulse.web_url + page).raise_for_status()
            if number % CALLS_A_SECOND == 0:
                tool.calls.clear()
                for role, pid in pids.items():
                    for resource, amount in usage(pid).items():
                        readings[role, resource][number * STAGES // calls].append(amount)
    return readings


def call(agent: httpx.Client, url: str, number: int) -> None:
    """Mostly searches, with new ids in URLs, event streams, failures and new connections among them."""
    kind = number % 10
    if kind == 0:
        closing = {"Connection": "close"} if number % CALLS_A_CONNECTION == 0 else {}
        response = agent.get(f"{url}/orders/{number}", headers=closing)
    elif kind == 1:
        response = agent.post(f"{url}/progress", json={"job": number})
    else:
        response = ask(agent, url + search.PATH, number)
    if response.status_code not in (200, 404):
        raise RuntimeError(f"call {number} got status {response.status_code}")


def answer(request: Any) -> None:
    if request.path.startswith(search.PATH):
        request.reply(search.search(request.path))
    elif request.path == "/progress":
        request.start_stream()
        for event in (b'data: {"done": 0.5}\n\n', b'data: {"done": 1}\n\n', b""):
            request.chunk(event)
    elif request.path.endswith("70"):
        request.reply({"error": "no such order"}, 404)
    else:
        request.reply({"stock": {f"sku{request.path[-5:]}": 3}})


def usage(pid: int) -> dict[str, float]:
    [resident] = re.findall(r"VmRSS:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return {"memory": int(resident) * 1024 / 1e6, "handles": len(list(Path(f"/proc/{pid}/fd").iterdir()))}
