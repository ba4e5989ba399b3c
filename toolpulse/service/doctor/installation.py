"""What the checks look at, and what they conclude."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

from toolpulse import wording
from toolpulse.capture.proxy_setup.address import ProxyAddress, running_proxy
from toolpulse.config import Settings
from toolpulse.findings import ToolStatus
from toolpulse.store import state
from toolpulse.store.layout import Layout
from toolpulse.store.sqlite import counters, tools

Status = Literal["ok", "skipped", "warning", "problem"]
Stored = TypeVar("Stored")


class Diagnosis(NamedTuple):
    status: Status
    summary: str
    fix: str | None = None


Diagnoses = Iterator[Diagnosis]


@dataclass
class Installation:
    settings: Settings
    variables: Mapping[str, str]

    @cached_property
    def proxy(self) -> ProxyAddress | None:
        return running_proxy(self.settings.data_dir)

    @cached_property
    def tools(self) -> list[ToolStatus]:
        return self.read(tools.load_all) or []

    @cached_property
    def counts(self) -> dict[str, dict[str, float]]:
        return self.read(counters.read) or {}

    @property
    def has_store(self) -> bool:
        return Layout(self.settings.data_dir).exists

    @property
    def ships_its_calls(self) -> bool:
        """Capture runs here alone, and the monitor elsewhere."""
        return self.proxy is not None and self.proxy.web_url is None and not self.has_store

    def gauge(self, name: str) -> float | None:
        return (self.read(counters.read_gauges) or {}).get(name, {}).get("")

    def read(self, load: Callable[[sqlite3.Connection], Stored]) -> Stored | None:
        """None where there is no store, since looking must not create one."""
        if not self.has_store:
            return None
        with closing(state.connect(self.settings.data_dir)) as db:
            return load(db)


def ago(moment: float) -> str:
    return f"{wording.duration(max(time.time() - moment, 0))} ago"
