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
        self._arrange(
            np.array([(row.start, row.span, row.calls) for row in rows], float).reshape(-1, 3).T.copy(),
            np.arange(len(rows)),
        )
        self._free_slots = list(range(len(rows), len(rows) + SPARE_ROWS))
        self._shares = Shares([row.shares for row in rows], SPARE_ROWS)
        self._totals: Array = self.rows(EVERY_ROW, 1).sum(axis=0)  # replaced, never changed in place
        self._touched: set[float] = set()
        self._busiest = (0.0, 0.0)  # a length of time, and no fewer calls than any stretch that long has had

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
            table, slots = self._table, self._slots
            self._arrange(
                np.concatenate([table[:, :index], [[start], [span], [calls]], table[:, index:]], axis=1),
                np.concatenate([slots[:index], [self._free_slot()], slots[index:]]),
            )
        self._shares.write(self._slots[index], counts / self.calls[index])
        self._totals = totals + self._row(index)
        self._touched.add(start)
        self._note_calls(calls)

    def age(self, now: float, on_leaving: Callable[[int], None]) -> None:
        """Merge old windows into hours, and drop what has left the baseline, after saying how many rows."""
        recent = (self.spans == WINDOW).nonzero()[0]
        calls, rows = self.calls[recent].tolist(), len(self.calls)
        for merged, oldest in enumerate(recent[:-1].tolist()):
            oldest -= rows - len(self.calls)
            if len(recent) - merged <= RECENT_WINDOWS and not (
                sum(calls[merged + 1 :]) >= RECENT_CALLS and now - self.starts[oldest] > RECENT_AGE
            ):
                break
            self._merge_into_hour(oldest)
        leaving, later_calls = 0, np.add.reduce(self.calls)
        while leaving < len(self.starts):
            later_calls -= self.calls[leaving]
            if now - self.starts[leaving] <= (
                LONGEST_BASELINE if later_calls < BASELINE_CALLS else BASELINE_AGE
            ):
                break
            leaving += 1
        if leaving:
            on_leaving(leaving)
            self._drop(0, leaving)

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
        for index in reversed(np.flatnonzero((self.ends > since) & (self.starts < until)).tolist()):
            self._drop(index, index + 1)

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
        # More calls than any such time has had, which spares most cells a look at their rows.
        totals, (known_for, most_calls) = self._totals[cells], self._busiest
        lasting: Array = totals > most_calls
        if known_for == seconds and np.count_nonzero(lasting) == len(lasting):
            return lasting
        self._busiest = seconds, self._most_calls_within(seconds)
        lasting = totals > self._busiest[1]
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
        times = np.subtract.outer((end, start), days)
        rows = self.starts.searchsorted(times, "right") - 1
        starts, spans, calls = self._table.take(rows, axis=1)
        earlier = self.calls.cumsum()[rows] - np.maximum(1 - (times - starts) / spans, 0) * calls
        until_end, until_start = np.add.reduce(earlier, axis=1).tolist()
        return float(until_end - until_start) / len(days)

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

    def _most_calls_within(self, seconds: float) -> float:
        """An upper bound, since any such time lies within two of the stretches that are summed here."""
        if not len(self.starts):
            return 0.0
        calls = np.bincount(((self.starts - self.starts[0]) * (1 / seconds)).astype(np.intp), self.calls)
        return 2 * float(calls.max())

    def _arrange(self, table: Array, slots: Array) -> None:
        """One table is quicker to add a row to than its three columns."""
        self._table, self._slots = table, slots
        self.starts: Array = table[0]
        self.spans: Array = table[1]
        self.calls: Array = table[2]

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
            self._drop(index, index + 1)
            self.add(hour, counts, calls, HOUR)
        else:
            self.starts[index], self.spans[index] = hour, HOUR
            self._touched.update((start, hour))
            self._note_calls(float(self.calls[index]))

    def _note_calls(self, calls: float) -> None:
        """They have come or moved, perhaps into the busiest stretch."""
        self._busiest = self._busiest[0], self._busiest[1] + calls

    def _drop(self, first: int, stop: int) -> None:
        for index in range(first, stop):
            self._totals = self._totals - self._row(index)
            self._touched.add(float(self.starts[index]))
            self._free_slots.append(int(self._slots[index]))
        table, slots = self._table, self._slots
        self._arrange(
            np.concatenate([table[:, :first], table[:, stop:]], axis=1),
            np.concatenate([slots[:first], slots[stop:]]),
        )


def _counts(shares: Array, calls: Array) -> Array:
    shares *= calls[:, None]
    return shares
