"""A data folder with millions of calls, in a fraction of the time that analysing them would take.

The real monitor's sample is multiplied over all tools and windows, and goes through the store's own commits
and compaction.
"""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import simulation, store_sample
from benchmarks.store_sample import END, ONSET, Kind
from toolpulse.calls import DAY, HOUR, WINDOW
from toolpulse.config import Settings
from toolpulse.demo.agent import WRAPPER
from toolpulse.demo.search import TOOL
from toolpulse.findings import Incident
from toolpulse.store.parquet.compaction import QUIET_AFTER
from toolpulse.store.parquet.tables import MICROSECONDS, TIME
from toolpulse.store.sqlite import aliases, incidents, tools
from toolpulse.store.store import Store

COMMIT_SPAN = 3 * HOUR
# The kinds of answer that tools take in turn. The busiest is of the widest.
KINDS = (TOOL, "small", "medium", "small", "medium", "small", "medium", "small", "medium", "small")
CALLS_PER_SESSION = 20
RELEASES = pa.array(["1.4.1", "1.4.2"])


def build(folder: Path, calls: int, tool_count: int, days: int) -> Path:
    """Volumes follow Zipf's law. The busiest tool is the demo's by name, so the cookbook asks about it."""
    kinds, page = store_sample.take(folder / "sample")
    fleet = _Fleet(kinds, tool_count, calls, days, " ".join(page.findings[0].signs))
    with Store(Settings(data_dir=folder / "data")) as store:
        for since, until in fleet.spans():
            store.commit(fleet.frames(since, until))
            day_is_over = until % DAY == 0
            while store.maintain(time.time() + (2 * QUIET_AFTER if day_is_over else 0)):
                pass
        store.commit({}, partial(fleet.write_state, page=page))
    return store.layout.root


class _Fleet:
    def __init__(self, kinds: dict[str, Kind], tool_count: int, calls: int, days: int, signs: str) -> None:
        self._dice, self._signs = np.random.default_rng(1), signs
        self._names = [
            TOOL,
            WRAPPER,
            *(f"GET api-{n % 40}.example/v1/goods-{n}/{{id}}" for n in range(2, tool_count)),
        ]
        self._kinds = [kinds[KINDS[n % len(KINDS)]] for n in range(tool_count)]
        self._starts = np.arange(END - days * DAY, END, WINDOW)
        volumes = 1 / np.maximum(np.arange(tool_count), 1)  # the wrapper has as many calls as its tool
        chances = np.outer(volumes, 1 - 0.5 * np.cos(2 * np.pi * self._starts / DAY))
        self._calls = self._dice.multinomial(calls, (chances / chances.sum()).ravel()).reshape(chances.shape)
        # No two tools have the same fields, or Parquet would compress them better than real ones.
        self._cells = pa.concat_tables(
            _renamed(kind.cells, "field", n) for n, kind in enumerate(self._kinds)
        ).combine_chunks()
        self._owners = np.repeat(np.arange(tool_count), [kind.cells.num_rows for kind in self._kinds])
        self._windows = pa.concat_tables(
            _renamed(pa.Table.from_pylist([kind.window]), "response_schema", n)
            for n, kind in enumerate(self._kinds)
        ).combine_chunks()

    def spans(self) -> Iterator[tuple[float, float]]:
        since = self._starts[0]
        while since < END:
            until = min((since // COMMIT_SPAN + 1) * COMMIT_SPAN, ONSET if since < ONSET else END)
            yield since, until
            since = until

    def frames(self, since: float, until: float) -> dict[str, pa.Table]:
        within = (self._starts >= since) & (self._starts < until)
        starts, calls = self._starts[within], self._calls[:, within]
        broken = since >= ONSET
        examples = self._example_rows(since, broken)
        return {
            "calls": self._call_rows(starts, calls, examples["shape_hash"]),
            "windows": self._window_rows(starts, calls),
            "outcomes": self._outcome_rows(starts, calls, broken),
            "examples": examples,
        }

    def write_state(self, db: Any, page: Incident) -> None:
        """Every tool, the page, a past incident for each other tool, and an earlier name for every tenth."""
        incidents.save(db, msgspec.structs.replace(page, onset=ONSET))  # the sample's first call came later
        for number, (name, kind) in enumerate(zip(self._names, self._kinds, strict=True)):
            calls = int(self._calls[number].sum())
            volume = {"calls": calls, "calls_per_day": calls * DAY / (END - self._starts[0])}
            tools.save(
                db,
                [
                    msgspec.structs.replace(
                        kind.status, tool=name, first_seen=float(self._starts[0]), **volume
                    )
                ],
            )
            if name != TOOL:
                incidents.save(db, _earlier(page, name, self._dice.uniform(HOUR, ONSET - self._starts[0])))
            if number % 10 == 2:
                aliases.add_tool(db, name.format(id=17), name)
                aliases.add_field(db, name, page.environment, "response", "stock.anvil", "stock.*")

    def _about(self, owners: np.ndarray) -> dict[str, pa.Array]:
        environment = self._kinds[0].status.environment
        return {
            "tool": pa.array(self._names).take(owners),
            "environment": pa.repeat(environment, len(owners)),
        }

    def _call_rows(self, starts: np.ndarray, calls: np.ndarray, shapes: pa.ChunkedArray) -> pa.Table:
        dice = self._dice
        owners, windows = np.divmod(np.repeat(np.arange(calls.size), calls.ravel()), len(starts))
        count = len(owners)
        times = starts[windows] + dice.uniform(0, WINDOW, count)
        ids, about = self._hex(count), self._about(owners)
        sessions = ((times - starts[0]) / (len(starts) * WINDOW) * count / CALLS_PER_SESSION).astype(int)
        session_ids = self._hex(count // CALLS_PER_SESSION + 1).take(sessions)
        failed, empty, retry = (dice.random(count) < share for share in (0.008, 0.03, 0.02))
        wrappers = np.arange(count) + calls[0].sum()
        return pa.table(
            about
            | {
                "id": ids,
                "source": pa.repeat("proxy", count),
                "time": _times(times),
                "host": pa.array([f"api-{n}.example" for n in range(40)]).take(owners % 40),
                "agent": pa.array(simulation.AGENTS).take(sessions % len(simulation.AGENTS)),
                "session": session_ids,
                "release": RELEASES.take((times > END - 2 * DAY).astype(int)),
                "trace_id": session_ids,
                "parent_id": ids.take(pa.array(wrappers, mask=(owners != 0) | (wrappers >= calls[:2].sum()))),
                "probe": pa.repeat(False, count),
                "method": pa.repeat("GET", count),
                "url": pc.binary_join_element_wise(
                    "https://api.example/v1/goods?q=",
                    pa.array(dice.integers(10**9, size=count)).cast(pa.string()),
                    "",
                ),
                "status": np.where(failed, 503, 200),
                "duration_ms": dice.lognormal(4.5, 0.4, count).round(3),
                "shape_hash": shapes.take(pa.array(owners, mask=failed)),
                "empty": empty & ~failed,
                "retry": retry,
                "results": pa.array(np.where(empty, 0, 3), mask=failed),
                "signs": np.where((owners == 0) & (times >= ONSET) & ~failed & ~empty, self._signs, ""),
            }
        )

    def _window_rows(self, starts: np.ndarray, calls: np.ndarray) -> pa.Table:
        owners, windows = np.nonzero(calls)
        counts = calls[owners, windows]
        rates = {"errors": 0.008, "empties": 0.03, "retries": 0.02, "skipped": 0}
        return pa.table(
            self._about(owners)
            | {name: self._windows[name].take(owners) for name in self._windows.column_names}
            | {name: self._dice.binomial(counts, share) for name, share in rates.items()}
            | {"window_start": _times(starts[windows]), "calls": counts, "schema_calls": counts}
            | {"duration_ms_sum": counts * self._dice.uniform(80, 120, len(counts)), "timed": counts}
        )

    def _outcome_rows(self, starts: np.ndarray, calls: np.ndarray, broken: bool) -> pa.Table:
        """A call holds three items and weighs one, so counts come in thirds."""
        due = 3 * calls[self._owners] * self._cells["after" if broken else "before"].to_numpy()[:, None]
        counts = np.floor(due + self._dice.random(due.shape)) / 3
        cells, windows = np.nonzero(counts)
        return pa.table(
            self._about(self._owners[cells])
            | {name: self._cells[name].take(cells) for name in ("side", "field", "aspect", "outcome")}
            | {"window_start": _times(starts[windows]), "calls": counts[cells, windows]}
            | {"profile_version": pa.repeat(self._windows["profile_version"][0], len(cells))}
        )

    def _example_rows(self, since: float, broken: bool) -> pa.Table:
        count = len(self._names)
        bodies = pa.concat_tables(
            _renamed(kind.examples.slice(kind.examples.num_rows - 1 if broken else 0, 1), "response", n)
            for n, kind in enumerate(self._kinds)
        )
        times = _times(since + self._dice.uniform(0, WINDOW, count))
        about = self._about(np.arange(count)) | {"time": times, "call_id": self._hex(count)}
        return pa.table(about | {name: bodies[name] for name in bodies.column_names})

    def _hex(self, count: int) -> pa.Array:
        digits = pa.py_buffer(self._dice.bytes(16 * count).hex().encode())
        return pa.Array.from_buffers(pa.binary(32), count, [None, digits]).cast(pa.binary()).cast(pa.string())


def _renamed(frame: pa.Table, column: str, number: int) -> pa.Table:
    renamed = pc.replace_substring(frame[column], "detail_", f"detail{number}_")
    return frame.set_column(frame.column_names.index(column), column, renamed)


def _earlier(page: Incident, tool: str, seconds: float) -> Incident:
    onset, identity = page.onset - seconds, f"{int(seconds * 1000):012x}"
    findings = [
        msgspec.structs.replace(
            f,
            id=f"{identity}-{n}",
            tool=tool,
            onset=onset,
            detected_at=onset + 60,
            ended_at=onset + HOUR,
            ending="healed",
        )
        for n, f in enumerate(page.findings)
    ]
    times = {"onset": onset, "opened_at": onset + 60, "paged_at": onset + 60, "resolved_at": onset + HOUR}
    return msgspec.structs.replace(
        page, id=identity, tool=tool, resolution="healed", findings=findings, **times
    )


def _times(seconds: np.ndarray) -> pa.Array:
    return pa.array((seconds * MICROSECONDS).astype(np.int64), TIME)
