"""Positional rows: arrays of one width within an array, in which each column is a field."""

from operator import itemgetter
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from toolpulse.answers.formats import shared_format
from toolpulse.paths import FIRST_COLUMN, is_column
from toolpulse.profile.arrays import Array
from toolpulse.profile.tally import Owners
from toolpulse.profile.vocabulary import NO_ROW, Aspect, Field
from toolpulse.redact import names_secret

if TYPE_CHECKING:
    from toolpulse.profile.walk import Walk

MOST_COLUMNS: Final = 64
ROW_TRIAL: Final = 20  # calls in which arrays can turn out to be lists, of any length

ABOVE: Final = "above"
BELOW: Final = "below"
OVERLAP: Final = "overlap"  # the two columns' ranges in one answer do, so their order is no matter of scale


def walk_columns(walk: "Walk", row: Field, rows: list[list[Any]], sizes: Array, owners: Owners) -> None:
    end = _trial(walk, row, rows, sizes, owners) if row.row_calls < ROW_TRIAL else len(rows)
    if end:
        _columns(walk, row, rows[:end], sizes[:end], owners.where(slice(end)))
    if end < len(rows):
        row.row_width = NO_ROW
        for segment, column in list(row.children.items()):
            if is_column(segment):
                walk.vocabulary.drop(column, float(walk.times[owners.calls[end]]))


def _trial(walk: "Walk", row: Field, rows: list[list[Any]], sizes: Array, owners: Owners) -> int:
    """How many of the arrays come before the call that shows them not to be rows."""
    walk.vocabulary.version += 1
    if not row.row_width:
        containers = sum(type(value) in (list, dict) for value in rows[0])
        if not 2 <= len(rows[0]) <= MOST_COLUMNS or 2 * containers > len(rows[0]):
            return 0
        row.row_width = len(rows[0])
    on_trial = np.unique(owners.calls)[: ROW_TRIAL - row.row_calls]
    row.row_calls += len(on_trial)
    odd = (sizes != row.row_width) & (owners.calls <= on_trial[-1])
    return int(np.searchsorted(owners.calls, owners.calls[odd.argmax()])) if odd.any() else len(rows)


def _columns(walk: "Walk", row: Field, rows: list[list[Any]], sizes: Array, owners: Owners) -> None:
    vocabulary, tally = walk.vocabulary, walk.tally
    known = max((int(s) - FIRST_COLUMN + 1 for s in row.children if is_column(s)), default=0)
    before: list[Any] = []
    numbers_before = None
    for index in range(max(known, min(int(sizes.max()), MOST_COLUMNS))):
        holds = sizes > index
        values, holders = _column(rows, index, holds, owners)
        absent = owners.per_call - holders.per_call
        if (column := row.children.get(FIRST_COLUMN + index)) is None:
            if not values:
                continue
            if vocabulary.live_fields >= walk.max_fields:
                walk.dropped += len(values)
                return
            born = row.born if index < row.row_width else float(walk.times[holders.calls[0]])
            column = vocabulary.add_field(row, FIRST_COLUMN + index, born)
            absent[: holders.calls[0]] = 0  # presence counts from first sight
        presence = vocabulary.signal(column, Aspect.PRESENCE)
        tally.add_row(presence, "present", holders.per_call)
        if absent.any():
            tally.add_row(presence, "absent", absent)
        if not column.masked and not column.free_text and _names_a_secret(before):
            column.masked = True
            vocabulary.version += 1
        walk.column(column, values, holders)
        numbers = _numbers(column, values, holds)
        if numbers is not None and numbers_before is not None:
            _tally_order(walk, column, numbers_before, numbers, owners)
        before, numbers_before = values, numbers


def _column(rows: list[list[Any]], index: int, holds: Array, owners: Owners) -> tuple[list[Any], Owners]:
    if holds.all():
        return list(map(itemgetter(index), rows)), owners
    return [row[index] for row in rows if len(row) > index], owners.where(holds)


def _names_a_secret(values: list[Any]) -> bool:
    """As in ["X-Api-Key", "…"]."""
    return str in set(map(type, values)) and any(map(names_secret, {v for v in values if type(v) is str}))


def _numbers(column: Field, values: list[Any], holds: Array) -> Array | None:
    """For each row, with NaN where it has no number. Prices often come as numbers in strings."""
    signals = (column.signals.get(aspect) for aspect in (Aspect.TYPE, Aspect.FORMAT))
    if column.secret or not any(signal and "number" in signal.cells for signal in signals):
        return None
    numbers = np.full(len(holds), np.nan)
    types = set(map(type, values))
    if not types <= {int, float} and not (types == {str} and shared_format(values) == "number"):
        values = [value if _is_number(value) else np.nan for value in values]
    try:
        numbers[holds] = np.fromiter(values, float, len(values))
    except OverflowError:
        numbers[holds] = [float(str(value)) for value in values]  # which makes it infinite
    return numbers


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (type(value) is str and shared_format([value]) == "number")


def _tally_order(walk: "Walk", column: Field, before: Array, numbers: Array, owners: Owners) -> None:
    starts = np.flatnonzero(np.diff(owners.calls, prepend=-1))
    low_before, low = np.fmin.reduceat([before, numbers], starts, axis=1)
    high_before, high = np.fmax.reduceat([before, numbers], starts, axis=1)
    outcomes = {
        ABOVE: numbers > before,
        BELOW: numbers < before,
        OVERLAP: starts[(low < high_before) & (low_before < high)],
    }
    for outcome, chosen in outcomes.items():
        if len((found := owners.where(chosen)).calls):
            walk.tally.add_row(walk.vocabulary.signal(column, Aspect.ORDER), outcome, found.per_call)
