"""Counts the classes of HTTP status that callers were left with."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from toolpulse.calls import Call
from toolpulse.profile.tally import Tally
from toolpulse.profile.vocabulary import Aspect

SUCCESS: Final = "2xx"
NO_CONTENT: Final = "204"
REDIRECT: Final = "3xx"
FAILURES: Final = ("4xx", "5xx")

_CLASSES: Final = dict(enumerate((SUCCESS, REDIRECT, *FAILURES), 2))
_EXCEPTIONS: Final = {204: NO_CONTENT, 205: NO_CONTENT, 304: SUCCESS}  # the last confirms the caller's copy


def tally_statuses(tally: Tally, calls: Sequence[Call]) -> None:
    statuses = np.array([call.status or 0 for call in calls])
    # One that was followed, and yet is the call's own status, could not be joined to its answer.
    for position in np.flatnonzero(statuses // 100 == 3).tolist():
        statuses[position] *= not calls[position].followed
    rows: dict[str, np.ndarray] = {}
    for status in sorted(set(statuses.tolist())):
        if name := _EXCEPTIONS.get(status) or _CLASSES.get(status // 100):
            rows[name] = rows.get(name, False) | (statuses == status)
    for name, row in rows.items():
        tally.add_row(tally.vocabulary.call_signal(Aspect.STATUS), name, row)
