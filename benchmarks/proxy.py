"""`toolpulse run` and the addon against stock mitmdump. They take turns, so that noise meets them alike."""

import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from benchmarks.figures import Figure, Run, at_least, at_most, quantity
from benchmarks.load import Load, Tool, accepts, free_ports, nginx, started, wrk
from benchmarks.machine import cpu_seconds
from tests.support import service
from tests.support.demo import rows
from tests.support.programs import ROOT
from tests.support.waiting import wait_for
from toolpulse.config.spool import SpoolSettings
from toolpulse.spool.reader import SpoolReader
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import tools

CONNECTIONS = 16
ROUNDS = 31  # many short ones, since a shared machine's speed drifts within seconds
ROUND_SECONDS = 1
PACED_CONNECTIONS = 32
PACED_ROUNDS = 3
PACED_SECONDS = 4
HTTPS_ROUNDS = 7
HTTPS_SECONDS = 2
MOST_WORKERS = 8
PATIENCE = 120


@dataclass
class Proxy:
    url: str  # what the callers ask for
    through: str | None  # the proxy's own address, unless it stands in for the tool
    pid: int
    answered: int = field(default=0, init=False)
    cpu_seconds: float = field(default=0.0, init=False)  # of all its processes, under load

    def load(self, **options: float) -> Load:
        before = cpu_seconds(self.pid)
        result = wrk(self.url, through=self.through, **options)
        self.answered += result.requests
        self.catch_up()  # or its work would slow the next in turn
        self.cpu_seconds += cpu_seconds(self.pid) - before
        return result

    def catch_up(self) -> None:
        """Stock mitmdump has nothing left to do once it has answered."""

    def warm_up(self) -> Self:
        """Leaves out the costs of the first calls, such as imports and a certificate."""
        self.load(connections=2, seconds=1)
        self.cpu_seconds = 0.0
        return self


@dataclass
class Monitored(Proxy):
    data_dir: Path

    def catch_up(self) -> None:
        """Raises unless every call that was answered gets stored, with the shape of its body."""
        with Reader(self.data_dir) as reader, suppress(AssertionError):
            wait_for(lambda: sum(tool.calls for tool in tools.load_all(reader.db)) >= self.answered, PATIENCE)
            # That quick count includes the calls that wrk abandoned at the end of each round.
            wait_for(lambda: self._analysed() >= self.answered, PATIENCE)
        if (analysed := self._analysed()) < self.answered:
            raise RuntimeError(f"{self.answered:,} calls were answered, and only {analysed:,} were analysed")

    def _analysed(self) -> int:
        [(count,)] = rows(self.data_dir, "SELECT count(DISTINCT id) FROM calls WHERE shape_hash IS NOT NULL")
        return int(count)


def measure(run: Run) -> Iterator[Figure]:
    with nginx(run.folder / "nginx") as tool:
        yield from _http(run, tool)
        yield from _https(run, tool)


def _http(run: Run, tool: Tool) -> Iterator[Figure]:
    workers = min(max(os.cpu_count() or 2, 2), MOST_WORKERS)
    addon = ["-s", ROOT / "addons/toolpulse_capture.py", "--set", f"toolpulse_data_dir={run.folder}/addon"]
    with ExitStack() as stack:
        stock = stack.enter_context(_mitmdump(run, tool))
        ours = stack.enter_context(_toolpulse(run.folder / "run", tool))
        with (
            _mitmdump(run, tool, *addon) as with_addon,
            _toolpulse(run.folder / "workers", tool, "--workers", workers) as several,
        ):
            proxies = [with_addon, stock, ours, several]
            loads = _in_turn(proxies, run.scaled(ROUNDS), run.scaled(ROUND_SECONDS), CONNECTIONS)
        addon_loads, stock_loads, our_loads, worker_loads = loads
        cpu = [
            1000 * proxy.cpu_seconds / sum(load.requests for load in own)
            for proxy, own in zip(proxies, loads, strict=True)
        ]
        _check_spool(run.folder / "addon" / "spool", with_addon.answered)
        yield _faster("`toolpulse run` against stock `mitmdump`", our_loads, stock_loads, 1.3)
        yield _faster("The addon in stock `mitmdump`, against none", addon_loads, stock_loads, 0.9)
        yield _faster(f"`--workers {workers}` against one", worker_loads, our_loads)
        yield Figure(
            "CPU per call of `toolpulse run`, monitor included, against stock `mitmdump`",
            cpu[2] / cpu[1],
            "×",
            detail=f"{_against(cpu[2], cpu[1], 'ms')}; {quantity(cpu[0], 'ms')} with the addon",
        )
        yield _tail_at_half_load(run, ours, stock, _rate(stock_loads) / 2)
        yield _added_latency(tool, ours, stock)


def _https(run: Run, tool: Tool) -> Iterator[Figure]:
    """In reverse mode, since wrk cannot open a tunnel. Both legs are encrypted."""
    with (
        _mitmdump(run, tool, secure=True) as stock,
        _toolpulse(run.folder / "https", tool, secure=True) as ours,
    ):
        loads = _in_turn([ours, stock], run.scaled(HTTPS_ROUNDS), run.scaled(HTTPS_SECONDS), CONNECTIONS)
    yield _faster("`toolpulse run` against stock `mitmdump` over HTTPS", *loads)


def _tail_at_half_load(run: Run, ours: Proxy, stock: Proxy, rate: float) -> Figure:
    pause_ms = 1000 * PACED_CONNECTIONS / rate
    rounds, seconds = run.scaled(PACED_ROUNDS), run.scaled(PACED_SECONDS)
    loads = _in_turn([ours, stock], rounds, seconds, PACED_CONNECTIONS, pause_ms)
    our_p99, stock_p99 = (statistics.median(load.p99_ms for load in own) for own in loads)
    return Figure(
        "p99 latency of `toolpulse run` against stock `mitmdump`, at half of what the latter can carry",
        our_p99 / stock_p99,
        "×",
        at_most(1),
        f"{_against(our_p99, stock_p99, 'ms')}, at {_against(*map(_rate, loads), 'calls/s')}",
    )


def _added_latency(tool: Tool, ours: Proxy, stock: Proxy) -> Figure:
    alone = {"connections": 1, "seconds": 1}
    direct = wrk(tool.url, **alone).median_ms
    our_ms, stock_ms = (proxy.load(**alone).median_ms - direct for proxy in (ours, stock))
    detail = f"median, one call at a time; stock `mitmdump` adds {quantity(stock_ms, 'ms')}"
    return Figure("Latency that `toolpulse run` adds", our_ms, "ms", detail=detail)


def _in_turn(
    proxies: Sequence[Proxy], rounds: int, seconds: int, connections: int, pause_ms: float = 0
) -> list[list[Load]]:
    """Each proxy's rounds."""
    turns = [
        [proxy.load(connections=connections, seconds=seconds, pause_ms=pause_ms) for proxy in proxies]
        for _ in range(rounds)
    ]
    return [list(own) for own in zip(*turns, strict=True)]


def _faster(what: str, loads: list[Load], others: list[Load], target: float | None = None) -> Figure:
    ratios = sorted(_rate([load]) / _rate([other]) for load, other in zip(loads, others, strict=True))
    spread = f"rounds from {quantity(ratios[0], '×')} to {quantity(ratios[-1], '×')}"
    return Figure(
        f"{what}: calls per second",
        statistics.median(ratios),
        "×",
        at_least(target) if target else None,
        f"{_against(_rate(loads), _rate(others), 'calls/s')}; {spread}",
    )


def _rate(loads: list[Load]) -> float:
    return sum(load.requests for load in loads) / sum(load.seconds for load in loads)


def _against(ours: float, theirs: float, unit: str) -> str:
    return f"{quantity(ours)} against {quantity(theirs, unit)}"


@contextmanager
def _mitmdump(run: Run, tool: Tool, *arguments: str | Path, secure: bool = False) -> Iterator[Proxy]:
    [port] = free_ports(1)
    command = [Path(sys.executable).with_name("mitmdump"), "--quiet", "--listen-host=127.0.0.1"]
    command += [f"--listen-port={port}", "--set", f"confdir={run.folder}/mitmproxy", *arguments]
    if secure:
        command += ["--mode", f"reverse:{tool.secure_url}"]
        command += ["--set", f"ssl_verify_upstream_trusted_ca={tool.root_certificate}"]
    with started(command, env=service.clean_environment(), cwd=run.folder) as process:
        wait_for(lambda: accepts(port), PATIENCE)
        yield Proxy(*_addresses(tool, port, secure), process.pid).warm_up()


@contextmanager
def _toolpulse(folder: Path, tool: Tool, *arguments: object, secure: bool = False) -> Iterator[Monitored]:
    config = f'[proxy]\nmode = "reverse:{tool.secure_url}"\nupstream_roots = ["{tool.root_certificate}"]'
    with service.Run(folder, *arguments, config=config if secure else "") as running:
        addresses = _addresses(tool, running.proxy_port, secure)
        yield Monitored(*addresses, running.process.pid, running.data_dir).warm_up()


def _addresses(tool: Tool, port: int, secure: bool) -> tuple[str, str | None]:
    return (f"https://127.0.0.1:{port}", None) if secure else (tool.url, f"http://127.0.0.1:{port}")


def _check_spool(folder: Path, answered: int) -> None:
    records = SpoolReader(folder, {}, SpoolSettings()).read(2**40)
    if (kept := sum(bool(record.response) for record in records)) < answered:
        raise RuntimeError(f"Of {answered} calls, the addon recorded only {kept}.")
