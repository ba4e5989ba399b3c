"""Real NATS servers and real monitors on loopback, for the benchmark and for tests."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, Self, TypeVar

from benchmarks.load import accepts, free_ports
from toolpulse.store import state
from toolpulse.store.sqlite import fleet

PATIENCE_SECONDS = 120
MASK_KEY = "mask-0123456789abcdef"

T = TypeVar("T")


def until(condition: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(0.2)
    return value


class Process:
    """It can be killed and started again. Its output goes to `log`."""

    def __init__(self, command: list[Any], log: Path, variables: dict[str, str] | None = None) -> None:
        self._command, self._log = list(map(str, command)), log
        steering = re.compile(r"toolpulse_|aws_|\w+_proxy$", re.IGNORECASE)
        self._variables = {k: v for k, v in os.environ.items() if not steering.match(k)} | (variables or {})
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def output(self) -> str:
        return self._log.read_text()

    def start(self) -> None:
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, env=self._variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def stop(self) -> int:
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Cluster:
    """`config` is more of each server's configuration, such as for TLS."""

    def __init__(self, program: str, folder: Path, size: int = 3, config: str = "") -> None:
        folder.mkdir(parents=True)
        ports = free_ports(2 * size)
        self.folder, self.ports, self.servers = folder, ports[:size], []
        routes = json.dumps([f"nats://127.0.0.1:{port}" for port in ports[size:]])
        for number in range(size):
            peers = f'cluster {{ name: fleet, listen: "127.0.0.1:{ports[size + number]}", routes: {routes} }}'
            (file := folder / f"{number}.conf").write_text(
                f'server_name: nats-{number}\nlisten: "127.0.0.1:{ports[number]}"\n'
                f'jetstream {{ store_dir: "{folder / str(number)}" }}\n'
                + "\n".join([peers if size > 1 else "", config])
            )
            self.servers.append(Process([program, "--config", file], folder / f"{number}.log"))

    def __enter__(self) -> Self:
        try:
            until(lambda: all(map(accepts, self.ports)), "the NATS servers")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for server in self.servers:
            server.kill()

    def settings(self, scheme: str = "nats") -> dict[str, Any]:
        """The least that the `fleet` section needs."""
        servers = [f"{scheme}://127.0.0.1:{port}" for port in self.ports]
        return {"servers": servers, "replicas": len(servers), "mask_key": MASK_KEY}


class Node(Process):
    """`toolpulse monitor` on a free port. `variables` are its settings."""

    def __init__(self, data_dir: Path, variables: dict[str, str]) -> None:
        self.data_dir = data_dir
        command = [sys.executable, "-m", "toolpulse", "monitor", "--port", 0, "--data-dir", data_dir]
        super().__init__(command, data_dir.with_suffix(".log"), variables)

    @property
    def url(self) -> str:
        return until(lambda: re.findall(r"Dashboard +(\S+)", self.output), "the monitor's address")[-1]

    def status(self) -> fleet.FleetStatus | None:
        if self.process.poll() is not None:
            raise RuntimeError(f"the monitor has ended:\n{self.output}")
        if not (self.data_dir / "fleet").exists():
            return None
        with closing(state.connect(self.data_dir)) as db:
            return fleet.load(db)

    def holds(self) -> set[int]:
        """The partitions that it has taken, and has begun to read."""
        partitions = status.partitions if (status := self.status()) else []
        return {number for number, each in enumerate(partitions) if each.is_mine and each.stored_until}


def as_variables(settings: dict[str, Any], prefix: str = "TOOLPULSE_") -> dict[str, str]:
    variables = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            variables |= as_variables(value, f"{prefix}{key.upper()}__")
        else:
            variables[prefix + key.upper()] = json.dumps(value) if isinstance(value, list) else str(value)
    return variables
