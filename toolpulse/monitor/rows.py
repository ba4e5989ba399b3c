"""Collects the rows that the next commit will store."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from toolpulse.calls import UNKNOWN, WINDOW, Call
from toolpulse.profile import bins
from toolpulse.profile.arrays import Array
from toolpulse.profile.layout import Layout
from toolpulse.profile.profiler import PROFILE_VERSION, Profile
from toolpulse.profile.replies import ERROR_TEXT
from toolpulse.profile.vocabulary import STORED_AS
from toolpulse.readers.secrets import example, without_named_secrets
from toolpulse.redact import without_echoes
from toolpulse.redact.people import error_kind
from toolpulse.store.parquet.tables import MICROSECONDS, TABLES, TIME

# Calls. Their values take five times the memory as objects, and a replay commits only every 100,000.
PACKED_FROM: Final = 1000

_COPIED: Final = [name for name in TABLES["calls"].schema.names if name in Call.__struct_fields__]


class Outcomes(NamedTuple):
    """Some counts of one tool, each with its window and its cell."""

    windows: Array  # numbered from the epoch
    cells: Array
    counts: Array


class Rows:
    def __init__(self) -> None:
        self._columns: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        # By vocabulary, which numbers the cells: its tool, its latest layout, and its counts.
        self._outcomes: dict[int, tuple[tuple[str, str], Layout, list[Outcomes]]] = {}
        self.outcomes = 0  # how many rows they may make
        self._packed_calls: list[pa.Table] = []

    @property
    def calls(self) -> int:
        return self._loose_calls + sum(map(len, self._packed_calls))

    @property
    def _loose_calls(self) -> int:
        return len(self._columns["calls"]["id"]) if "calls" in self._columns else 0

    def add_calls(self, calls: Sequence[Call], profile: Profile | None, keep_urls: bool) -> None:
        """Without a profile, the calls were not analysed."""
        columns = self._columns["calls"]
        nothing = [None] * len(calls)
        for name in _COPIED:
            columns[name] += nothing if name == "url" and not keep_urls else map(attrgetter(name), calls)
        if not keep_urls:
            columns["error"][-len(calls) :] = [call.error and error_kind(call.error) for call in calls]
        columns["shape_hash"] += map(_hex, profile.shapes.tolist()) if profile else nothing
        columns["empty"] += [content.empty for content in profile.contents] if profile else nothing
        for back, reply in enumerate(profile.replies if profile else (), -len(calls)):
            if reply and reply.means == "error":
                columns["error"][back] = ERROR_TEXT
        columns["results"] += [content.results for content in profile.contents] if profile else nothing
        columns["retry"] += [membership.retry for membership in profile.memberships] if profile else nothing

    def add_window(self, **values: Any) -> None:
        self._append("windows", values | {"profile_version": PROFILE_VERSION})

    def add_example(self, call: Call, shape: int) -> None:
        bodies = {
            "request": _example(call.request),
            "response": _example(without_echoes(_answer(call), call.request)),
        }
        about = {"time": call.time, "tool": call.tool, "environment": call.environment}
        self._append("examples", about | bodies | {"shape_hash": _hex(shape), "call_id": call.id})

    def add_outcomes(self, key: tuple[str, str], layout: Layout, windows: Array, counts: Array) -> None:
        """`counts` has a row for each of the windows, by cell."""
        rows, cells = np.nonzero((counts > 0) & layout.derived(_stored_cells))
        numbers = (windows // WINDOW).astype(np.int32)
        self._hold(key, layout, [Outcomes(numbers[rows], cells.astype(np.int32), counts[rows, cells])])

    def extend(self, later: "Rows") -> None:
        for table, columns in later._columns.items():
            for name, values in columns.items():
                self._columns[table][name] += values
        for outcomes in later._outcomes.values():
            self._hold(*outcomes)
        self._packed_calls += later._packed_calls
        if self._loose_calls >= PACKED_FROM:
            self._packed_calls.append(_frame("calls", self._columns.pop("calls")))

    def frames(self) -> dict[str, pa.Table]:
        outcomes = [_outcomes(*each) for each in sorted(self._outcomes.values(), key=itemgetter(0))]
        frames = {"outcomes": pa.concat_tables(outcomes)} if outcomes else {}
        frames |= {table: _frame(table, columns) for table, columns in self._columns.items()}
        if self._packed_calls:
            frames["calls"] = pa.concat_tables([*self._packed_calls, *filter(None, [frames.get("calls")])])
        return frames

    def _hold(self, key: tuple[str, str], layout: Layout, parts: list[Outcomes]) -> None:
        _, _, held = self._outcomes.get(id(layout.vocabulary), (key, layout, []))
        held += parts
        self._outcomes[id(layout.vocabulary)] = key, layout, held
        self.outcomes += sum(len(part.cells) for part in parts)

    def _append(self, table: str, values: dict[str, Any]) -> None:
        for name, value in values.items():
            self._columns[table][name].append(value)


def _stored_cells(layout: Layout) -> Array:
    mask: Array = (layout.signals_with(*STORED_AS) & ~layout.signals_under("carrier"))[layout.signal_of]
    return mask


def _outcomes(key: tuple[str, str], layout: Layout, parts: list[Outcomes]) -> pa.Table:
    windows, cells, counts = map(np.concatenate, zip(*parts, strict=True))
    # Each part is in order, which a stable sort finds at once.
    places = windows.astype(np.int64) * layout.width + cells
    order = places.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(places[order], prepend=-1))
    counts = np.add.reduceat(counts[order], firsts, dtype=float) if len(firsts) else counts.astype(float)
    windows, cells = windows[order[firsts]], cells[order[firsts]]
    columns = _labels(layout, cells) | {"calls": counts, "window_start": _times(windows * float(WINDOW))}
    zeros = np.zeros(len(cells), np.int32)
    columns |= {"tool": _picked([key[0]], zeros), "environment": _picked([key[1]], zeros)}
    return pa.table(columns | {"profile_version": zeros + PROFILE_VERSION})


def _labels(layout: Layout, cells: Array) -> dict[str, pa.Array]:
    """How the cells are named in the table `outcomes`."""
    used, places = _distinct(cells, layout.width)
    numbers, owners = _distinct(layout.signal_of[used], len(layout.signals))
    signals = [layout.signals[number] for number in numbers.tolist()]
    fields = list(map(layout.field, signals))
    by_signal: dict[str, list[str | None]] = {
        "side": [field.root for field in fields],
        "field": [field.name for field in fields],
        "aspect": [STORED_AS[signal.aspect] for signal in signals],
    }
    outcomes = [bins.label(name) if type(name) is int else name for name in layout.outcomes[used].tolist()]
    owners = owners[places]
    columns = {name: _picked(names, owners) for name, names in by_signal.items()}
    return columns | {"outcome": _picked(outcomes, places)}


def _picked(names: Sequence[str | None], places: Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places, pa.array(names, pa.string()), safe=False)


def _distinct(numbers: Array, limit: int) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, without the sort."""
    is_used = np.bincount(numbers, minlength=limit) > 0
    return np.flatnonzero(is_used), (is_used.cumsum(dtype=np.int32) - 1)[numbers]


@lru_cache(maxsize=1024)
def _hex(shape: int) -> str | None:
    return f"{shape:016x}" if shape else None


def _answer(call: Call) -> Any:
    """Its fields if they were read, so that each is redacted and can be pointed at."""
    return without_named_secrets(call.answer) if type(call.answer) is str else call.answer


def _example(body: Any) -> str | None:
    return None if body is UNKNOWN else msgspec.json.encode(example(body)).decode()


def _times(seconds: Array) -> pa.Array:
    return pa.array(np.round(seconds * MICROSECONDS).astype(np.int64), TIME)


def _frame(table: str, columns: dict[str, list[Any]]) -> pa.Table:
    types = TABLES[table].schema
    return pa.table({name: _column(values, types.field(name).type) for name, values in columns.items()})


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    return _times(np.array(values, float)) if kind == TIME else pa.array(values, kind)
