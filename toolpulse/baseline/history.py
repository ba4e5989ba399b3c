"""A tool's healthy past: a row of counts for each recent window, and for each hour before those."""

from collections.abc import Callable
from math import ceil
from typing import Final

import msgspec
import numpy as np

from toolpulse.baseline.counts import SEEN, Counts
from toolpulse.baseline.shares import Shares
from toolpulse.calls import DAY, HOUR, WINDOW
from toolpulse.profile.arrays import Array, widened
from toolpulse.profile.vocabulary import Signal

BASELINE_AGE: Final = 7 * DAY + 2 * HOUR  # the margin keeps this hour of last week
RECENT_WINDOWS: Final = 48
RECENT_AGE: Final = 12 * HOUR
# A tool with little traffic keeps its rows for longer, or it would never have enough to be tested.
RECENT_CALLS: Final = 300
BASELINE_CALLS: Final = 600
LONGEST_BASELINE: Final = 365 * DAY
SPARE_ROWS: Final = 8
EVERY_ROW: Final = slice(None)


class Row(msgspec.Struct, array_like=True):
    start: float
    span: float
    calls: float
    shares: bytes


class History:
    """Counts are held as 16-bit shares of a row's calls, which lets 500 large tools fit in memory.

    Rows are numbered in order of time. Each has a slot in the matrix of shares, so none moves when others
    come and go. Their totals are running sums, which are exact, and so the same after a restart.
    """

    def __init__(self, rows: list[Row] | None = None) -> None:
        rows = sorted(rows or [], key=lambda row: row.start)
        self.starts = np.array([row.start for row in rows], float)
        self.spans = np.array([row.span for row in rows], float)
        self.calls = np.array([row.calls for row in rows], float)
        self._slots = np.arange(len(rows))
        self._free_slots = list(range(len(rows), len(rows) + SPARE_ROWS))
        self._shares = Shares([row.shares for row in rows], SPARE_ROWS)
        self._totals: Array = self.rows(EVERY_ROW, 1).sum(axis=0)  # replaced, never changed in place
        self._touched: set[float] = set()

    @property
    def ends(self) -> Array:
        ends: Array = self.starts + self.spans
        return ends

    def totals(self, width: int) -> Array:
        """By cell, over all rows."""
        self._widen(width)
        return self._totals

    def rows(self, rows: Array | slice, width: int) -> Array:
        """The counts of these rows, by all cells."""
        self._widen(width)
        return _counts(self._shares.rows(self._slots[rows]), self.calls[rows])

    def columns(self, cells: Array | list[int], rows: Array | slice = EVERY_ROW) -> Array:
        """The counts of these rows, by these cells."""
        cells = np.asarray(cells)
        self._widen(int(cells.max()) + 1)
        return _counts(self._shares.columns(self._slots[rows], cells), self.calls[rows])

    def counts_of(self, signal: Signal, rows: Array | slice) -> Counts:
        """Summed over these rows."""
        sums = self.columns([*signal.cells.values(), signal.seen], rows).sum(axis=0).tolist()
        return {name: count for name, count in zip((*signal.cells, SEEN), sums, strict=True) if count}

    def add(self, start: float, counts: Array, calls: float, span: float = WINDOW) -> None:
        self._widen(len(counts))
        counts, totals = widened(counts, len(self._totals)), self._totals
        index = int(self.starts.searchsorted(start))
        if index < len(self.starts) and self.starts[index] == start:
            earlier = self._row(index)
            counts, totals = counts + earlier, totals - earlier
            self.calls[index] += calls
            self.spans[index] = max(span, self.spans[index])
        else:
            self._slots = _inserted(self._slots, index, self._free_slot())
            self.starts = _inserted(self.starts, index, start)
            self.spans = _inserted(self.spans, index, span)
            self.calls = _inserted(self.calls, index, calls)
        self._shares.write(self._slots[index], counts / self.calls[index])
        self._totals = totals + self._row(index)
        self._touched.add(start)

    def age(self, now: float, on_leaving: Callable[[Array], None]) -> None:
        """Merge old windows into hours, and drop what has left the baseline, after showing a mask of it."""
        while len(recent := (self.spans == WINDOW).nonzero()[0]) > 1:
            oldest = int(recent[0])
            if len(recent) <= RECENT_WINDOWS and not (
                now - self.starts[oldest] > RECENT_AGE and self.calls[recent[1:]].sum() >= RECENT_CALLS
            ):
                break
            self._merge_into_hour(oldest)
        if len(self.starts) and now - self.starts[0] > BASELINE_AGE:
            running = self.calls.cumsum()
            leaving = now - self.starts > np.where(
                running[-1] - running < BASELINE_CALLS, LONGEST_BASELINE, BASELINE_AGE
            )
            if leaving.any():
                on_leaving(leaving)
                self._drop(leaving)

    def erase(self, cells: list[int], since: float) -> None:
        """Take a signal's counts out of the rows from `since` on."""
        rows = np.flatnonzero(self.ends > since)
        counts = self.columns(cells, rows)
        rows = rows[counts.any(axis=1)]
        self._shares.erase(self._slots[rows], np.array(cells))
        self._totals = self._totals.copy()
        self._totals[cells] -= counts.sum(axis=0)
        self._touched.update(self.starts[rows].tolist())

    def forget(self, since: float, until: float) -> None:
        self._drop((self.ends > since) & (self.starts < until))

    def keep_cells(self, cells: Array) -> None:
        self._widen(int(cells[-1]) + 1)
        self._shares.keep_cells(cells)
        self._totals = self._totals[cells]
        self._touched.update(self.starts.tolist())

    def unsaved_rows(self) -> dict[float, Row | None]:
        """The rows that changed since `mark_saved`, by start. None stands for a dropped one."""
        changes: dict[float, Row | None] = dict.fromkeys(self._touched)
        for index in np.flatnonzero(np.isin(self.starts, list(self._touched))).tolist():
            start, span, calls = (float(column[index]) for column in (self.starts, self.spans, self.calls))
            changes[start] = Row(start, span, calls, self._shares.encoded(self._slots[index]))
        return changes

    def mark_saved(self) -> None:
        self._touched = set()

    def seen_over(self, cells: Array, seconds: float) -> Array:
        """For each cell: whether so long lies between the start of its first row and the end of its last."""
        running = np.concatenate([[0], self.calls.cumsum()])
        most_calls = (running[self.starts.searchsorted(self.starts + seconds)] - running[:-1]).max(initial=0)
        lasting: Array = self._totals[cells] > most_calls  # which spares most cells a look at their rows
        if len(unsure := (~lasting).nonzero()[0]):
            seen = self.columns(cells[unsure]) > 0
            first, last = seen.argmax(axis=0), len(seen) - 1 - seen[::-1].argmax(axis=0)
            lasting[unsure] = self.ends[last] - self.starts[first] >= seconds
        return lasting

    def expected_calls(self, start: float, end: float) -> float:
        """The mean number of calls between these times of day, over the days that the history covers."""
        known_from, known_until = float(self.starts[0]), float(self.starts[-1] + self.spans[-1])
        days = np.arange(ceil((end - known_until) / DAY), (start - known_from) // DAY + 1) * DAY
        if not len(days):
            return float(self.calls.sum() * (end - start) / (known_until - known_from))
        times = np.concatenate([end - days, start - days])
        rows = self.starts.searchsorted(times, "right") - 1
        to_come = np.maximum(1 - (times - self.starts[rows]) / self.spans[rows], 0)
        earlier = self.calls.cumsum()[rows] - to_come * self.calls[rows]
        return float(earlier[: len(days)].sum() - earlier[len(days) :].sum()) / len(days)

    def idle_since(self, time: float) -> float | None:
        """Where the window before that of `time` had no call: the end of the last one that had."""
        window = time // WINDOW * WINDOW
        earlier = self.ends[self.starts < window]
        return float(earlier.max()) if len(earlier) and earlier.max() < window else None

    def same_time_of_day(self, windows: Array) -> Array:
        """A mask over the rows of earlier days that lie within a window's length of those windows' times."""
        hours = np.zeros(24, bool)
        hours[(np.concatenate([windows - WINDOW, windows + WINDOW]) // HOUR % 24).astype(int)] = True
        earlier = self.ends <= min(windows.min(), windows.max() - DAY + 3 * HOUR)
        mask: Array = earlier & hours[(self.starts // HOUR % 24).astype(int)]
        return mask

    def same_time_last_week(self, windows: Array) -> Array:
        earliest, latest = windows.min() - 7 * DAY - HOUR, windows.max() - 7 * DAY + HOUR
        mask: Array = (self.ends > earliest) & (self.starts <= latest) & (self.ends <= windows.min())
        return mask

    def _row(self, index: int) -> Array:
        counts: Array = self._shares.rows(self._slots[index]) * self.calls[index]
        return counts

    def _widen(self, width: int) -> None:
        if width > self._shares.width:
            self._shares.widen(width)
            self._totals = widened(self._totals, width)

    def _free_slot(self) -> int:
        if not self._free_slots:
            used = self._shares.slots
            self._shares.add_slots(SPARE_ROWS)
            self._free_slots += range(used, used + SPARE_ROWS)
        return self._free_slots.pop()

    def _merge_into_hour(self, index: int) -> None:
        start = float(self.starts[index])
        hour = start - start % HOUR
        if index and self.starts[index - 1] == hour:
            counts, calls = self._row(index), float(self.calls[index])
            self._drop(self.starts == start)
            self.add(hour, counts, calls, HOUR)
        else:
            self.starts[index], self.spans[index] = hour, HOUR
            self._touched.update((start, hour))

    def _drop(self, mask: Array) -> None:
        for index in mask.nonzero()[0].tolist():
            self._totals = self._totals - self._row(index)
            self._touched.add(float(self.starts[index]))
            self._free_slots.append(int(self._slots[index]))
        keep = ~mask
        self.starts, self.spans, self.calls = self.starts[keep], self.spans[keep], self.calls[keep]
        self._slots = self._slots[keep]


def _counts(shares: Array, calls: Array) -> Array:
    shares *= calls[:, None]
    return shares


def _inserted(array: Array, index: int, row: Array | float) -> Array:
    return np.concatenate([array[:index], np.array([row], array.dtype), array[index:]])
