"""One monitor of a fleet against two, working off the same backlog. And what each part spends on a call."""

import itertools
import random
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from benchmarks import load
from benchmarks.cluster import Cluster, Node, as_variables, until
from benchmarks.figures import Figure, Run, quantity, under
from benchmarks.machine import cpu_seconds
from toolpulse.config import Settings
from toolpulse.config.fleet import FleetSettings
from toolpulse.fleet.jetstream.connection import Connection
from toolpulse.fleet.sending.routing import partition_of
from toolpulse.fleet.sending.sender import Sender
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter
from toolpulse.store import state
from toolpulse.store.sqlite import counters, tools

CALLS = 40_000
PARTITIONS = FleetSettings().partitions


class Costs(NamedTuple):
    """For the whole backlog."""

    seconds: float
    sender_cpu: float
    nats_cpu: float
    monitor_cpu: float
    stream_bytes: float


def measure(run: Run) -> Iterator[Figure]:
    calls = run.scaled(CALLS, 100)
    one, two = (work_off(run.folder / str(monitors), monitors, calls) for monitors in (1, 2))
    rates = f"{calls / two.seconds:,.0f} against {calls / one.seconds:,.0f} calls/s, over {calls:,} calls"
    yield Figure("Fleet: two monitors against one", one.seconds / two.seconds, "×", detail=rates)
    for part, seconds in (("its sender", one.sender_cpu), ("three NATS servers", one.nats_cpu)):
        yield Figure(f"Fleet: CPU per call in {part}", 1000 * seconds / calls, "ms")
    detail = f"{quantity(1000 * two.monitor_cpu / calls, 'ms')} with two"
    yield Figure("Fleet: CPU per call in one monitor", 1000 * one.monitor_cpu / calls, "ms", detail=detail)
    yield Figure("Fleet: stream per call, on each server", one.stream_bytes / calls, "bytes")
    yield Figure("Fleet: takeover after `kill -9`", takeover(run.folder / "takeover"), "s", under(60))


def start(
    stack: ExitStack, folder: Path, monitors: int, **fleet: float
) -> tuple[Cluster, list[Node], Settings]:
    cluster = stack.enter_context(Cluster(load.program("nats-server", "nats-server"), folder / "nats"))
    values = {"fleet": cluster.settings() | fleet | {"folder": folder}, "probes": {"scheduled": False}}
    nodes = [stack.enter_context(Node(folder / f"node-{n}", as_variables(values))) for n in range(monitors)]
    until(lambda: all(len(node.holds()) == PARTITIONS // monitors for node in nodes), "equal shares")
    return cluster, nodes, Settings.model_validate(values | {"data_dir": folder / "sender"})


def work_off(folder: Path, monitors: int, calls: int) -> Costs:
    """The monitors are paused while the backlog is sent, so that the sender takes no processor from them."""
    with ExitStack() as stack:
        cluster, nodes, settings = start(stack, folder, monitors, lease_seconds=600, commit_seconds=2)
        spool(settings.data_dir / "spool", calls)
        sender = stack.enter_context(
            closing(Sender(settings, stack.enter_context(closing(Connection(settings.fleet)))))
        )

        def spent() -> list[float]:
            groups = (
                sum(cpu_seconds(each.process.pid) for each in group) for group in (cluster.servers, nodes)
            )
            return [time.process_time(), *groups]

        for node in nodes:
            node.process.send_signal(signal.SIGSTOP)
        before = spent()
        sender.ship()
        sender_cpu = time.process_time() - before[0]
        stream_bytes = sum(file.stat().st_size for file in cluster.folder.glob("0/**/*_calls_*/msgs/*.blk"))
        began = time.monotonic()
        for node in nodes:
            node.process.send_signal(signal.SIGCONT)
        until(lambda: analysed(nodes[0]) == calls, "every call")
        seconds = time.monotonic() - began
        _, nats_cpu, monitor_cpu = (end - start for start, end in zip(before, spent(), strict=True))
    return Costs(seconds, sender_cpu, nats_cpu, monitor_cpu, stream_bytes)


def takeover(folder: Path) -> float:
    with ExitStack() as stack:
        _, (doomed, heir), _ = start(stack, folder, 2)
        doomed.kill()
        killed_at = time.time()
        until(lambda: (status := heir.status()) and status.stored_until > killed_at + 1, "the takeover")
        return time.time() - killed_at


def spool(folder: Path, calls: int) -> None:
    """HTTP exchanges of one tool for each partition."""
    names = (f"tool{number}" for number in itertools.count())
    spread = [next(n for n in names if partition_of(n, PARTITIONS) == part) for part in range(PARTITIONS)]
    json = {"content-type": "application/json"}
    with closing(SpoolWriter(folder)) as writer:
        for number in range(calls):
            meta = {"id": str(number), "time": time.time(), "tool": spread[number % PARTITIONS]}
            meta |= {"method": "GET", "url": f"https://shop.example/search?page={number}", "status": 200}
            meta |= {"request_headers": {}, "response_headers": json, "duration_ms": 120.0}
            writer.append(Record("http", meta, response=load.page(random.Random(number)).encode()))
        writer.flush(60)


def analysed(node: Node) -> int:
    with closing(state.connect(node.data_dir)) as db:
        if skipped := counters.read(db).get("bodies_skipped"):
            raise RuntimeError(f"Some answers were not profiled: {skipped}")
        return sum(tool.calls for tool in tools.load_all(db))
