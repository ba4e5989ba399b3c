"""A tool's healthy past: a row of counts for each recent window, and for each hour before those."""

from collections.abc import Callable
from typing import Final

import msgspec
import numpy as np

from toolpulse.calls import DAY, HOUR, WINDOW
from toolpulse.profile.arrays import Array, widened

BASELINE_AGE: Final = 7 * DAY + 2 * HOUR  # the margin keeps this hour of last week
RECENT_WINDOWS: Final = 48
RECENT_AGE: Final = 12 * HOUR
# A tool with little traffic keeps its rows for longer, or it would never have enough to be tested.
RECENT_CALLS: Final = 300
BASELINE_CALLS: Final = 600
LONGEST_BASELINE: Final = 365 * DAY


class Row(msgspec.Struct, array_like=True):
    start: float
    span: float
    calls: float
    shares: bytes


class History:
    """Counts are held as 16-bit shares of a row's calls, which lets 500 large tools fit in memory."""

    def __init__(self, rows: list[Row] | None = None) -> None:
        rows = sorted(rows or [], key=lambda row: row.start)
        self.starts = np.array([row.start for row in rows], float)
        self.spans = np.array([row.span for row in rows], float)
        self.calls = np.array([row.calls for row in rows], float)
        self.shares = np.zeros((len(rows), max((len(row.shares) // 2 for row in rows), default=1)), "<f2")
        for shares, row in zip(self.shares, rows, strict=True):
            shares[: len(row.shares) // 2] = np.frombuffer(row.shares, "<f2")
        self._touched: set[float] = set()

    @property
    def ends(self) -> Array:
        ends: Array = self.starts + self.spans
        return ends

    def counts(self, width: int) -> Array:
        """Rows by cells."""
        self.shares = widened(self.shares, width)
        # The same as `astype`, four times quicker: move each share's bits up, and correct the exponent's bias.
        counts: Array = np.left_shift(self.shares.view("<u2"), 13, dtype=np.uint32).view(np.float32)
        counts *= np.float32(2.0**112)
        counts *= self.calls.astype(np.float32)[:, None]
        return counts

    def columns(self, cells: list[int]) -> Array:
        self.shares = widened(self.shares, max(cells) + 1)
        counts: Array = self.shares[:, cells] * self.calls[:, None]
        return counts

    def add(self, start: float, counts: Array, calls: float, span: float = WINDOW) -> None:
        self.shares = widened(self.shares, len(counts))
        counts = widened(counts, self.shares.shape[1])
        index = int(np.searchsorted(self.starts, start))
        if index < len(self.starts) and self.starts[index] == start:
            counts = counts + self.shares[index].astype(float) * self.calls[index]
            self.calls[index] += calls
            self.spans[index] = max(span, self.spans[index])
            self.shares[index] = counts / self.calls[index]
        else:
            self.starts = _inserted(self.starts, index, start)
            self.spans = _inserted(self.spans, index, span)
            self.calls = _inserted(self.calls, index, calls)
            self.shares = _inserted(self.shares, index, counts / calls)
        self._touched.add(start)

    def age(self, now: float, on_leaving: Callable[[Array], None]) -> None:
        """Merge old windows into hours, and drop what has left the baseline, after showing a mask of it."""
        while len(recent := np.flatnonzero(self.spans == WINDOW)) > 1:
            oldest = int(recent[0])
            start, calls = float(self.starts[oldest]), float(self.calls[oldest])
            stale = now - start > RECENT_AGE and self.calls[recent[1:]].sum() >= RECENT_CALLS
            if not stale and len(recent) <= RECENT_WINDOWS:
                break
            counts = self.shares[oldest].astype(float) * calls
            self._drop(self.starts == start)
            self.add(start - start % HOUR, counts, calls, HOUR)
        if len(self.starts) and now - self.starts[0] > BASELINE_AGE:
            later_calls = self.calls.sum() - self.calls.cumsum()
            leaving = now - self.starts > np.where(
                later_calls < BASELINE_CALLS, LONGEST_BASELINE, BASELINE_AGE
            )
            if leaving.any():
                on_leaving(leaving)
                self._drop(leaving)

    def erase(self, cells: list[int], since: float) -> None:
        """Take a signal's counts out of the rows from `since` on."""
        rows = np.flatnonzero(self.ends > since)
        self.shares = widened(self.shares, max(cells) + 1)
        rows = rows[self.shares[rows[:, None], cells].any(axis=1)]
        self.shares[rows[:, None], cells] = 0
        self._touched.update(self.starts[rows].tolist())

    def forget(self, since: float, until: float) -> None:
        self._drop((self.ends > since) & (self.starts < until))

    def keep_cells(self, cells: Array) -> None:
        self.shares = widened(self.shares, int(cells[-1]) + 1)[:, cells]
        self._touched.update(self.starts.tolist())

    def unsaved_rows(self) -> dict[float, Row | None]:
        """The rows that changed since `mark_saved`, by start. None stands for a dropped one."""
        changes: dict[float, Row | None] = dict.fromkeys(self._touched)
        for index in np.flatnonzero(np.isin(self.starts, list(self._touched))).tolist():
            start, span, calls = (float(column[index]) for column in (self.starts, self.spans, self.calls))
            changes[start] = Row(start, span, calls, self.shares[index].tobytes())
        return changes

    def mark_saved(self) -> None:
        self._touched = set()

    def expected_calls(self, start: float, end: float) -> float:
        """The mean number of calls between these times of day, over the days that the history covers."""
        known_from, known_until = float(self.starts[0]), float(self.ends[-1])
        days = np.arange(np.ceil((end - known_until) / DAY), (start - known_from) // DAY + 1)[:, None] * DAY
        if not len(days):
            return float(self.calls.sum() * (end - start) / (known_until - known_from))
        overlap = np.minimum(self.ends, end - days) - np.maximum(self.starts, start - days)
        return float((np.maximum(overlap, 0) / self.spans @ self.calls).mean())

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

    def _drop(self, mask: Array) -> None:
        if mask.any():
            self._touched.update(self.starts[mask].tolist())
            keep = ~mask
            self.starts, self.spans, self.calls = self.starts[keep], self.spans[keep], self.calls[keep]
            self.shares = self.shares[keep]


def _inserted(array: Array, index: int, row: Array | float) -> Array:
    return np.concatenate([array[:index], np.array([row], array.dtype), array[index:]])
