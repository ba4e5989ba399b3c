"""Picks the two stored examples that show a finding best: one from before it, and one from after."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final, NamedTuple

from toolpulse import paths
from toolpulse.findings import Finding
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject

CANDIDATES: Final = 40
SAME_CALL_SECONDS: Final = 0.002


class Example(NamedTuple):
    time: float
    call_id: str
    body: Any  # redacted


def around(
    reader: Reader, subject: Subject, finding: Finding, baseline: Period
) -> tuple[Example | None, Example | None]:
    """Bodies of the finding's side. The monitor keeps the call that raised it, and that one is preferred."""
    wanted = paths_of(finding)
    since_onset = Period(
        finding.onset, finding.ended_at + SAME_CALL_SECONDS if finding.ended_at else math.inf
    )
    before = _nearest(reader, subject, finding, baseline, baseline.until)
    after = _nearest(reader, subject, finding, since_onset, finding.detected_at)

    def fullness(example: Example) -> tuple[bool, bool]:
        found = [value for path in wanted for value in values_at(example.body, path)]
        return bool(found), any(value not in (None, "", [], {}) for value in found or [example.body])

    raised = (example for example in after if abs(example.time - finding.detected_at) < SAME_CALL_SECONDS)
    return max(before, key=fullness, default=None), next(raised, max(after, key=fullness, default=None))


def latest(reader: Reader, subject: Subject, period: Period) -> dict[str, Any]:
    """For each side, the body of the period's last example of a successful call, or None."""
    rows = reader.rows(
        "SELECT request, response FROM examples WHERE tool = $tool AND environment = $environment "
        "AND time >= to_timestamp($since) AND time < to_timestamp($until) AND shape_hash IS NOT NULL "
        "ORDER BY time DESC LIMIT 1",
        subject._asdict() | {"since": period.since, "until": period.until},
    )
    request, response = (text and json.loads(text) for text in (rows[0] if rows else (None, None)))
    return {"request": request, "response": response}


def paths_of(finding: Finding) -> list[paths.Path]:
    """The fields that a finding is about, with the new name of one that was renamed."""
    fields = finding.covers if "gathers" in finding.evidence else [finding.field, *finding.covers]
    new_name = [finding.after] if finding.kind in ("renamed", "moved") else []
    found = []
    for field in filter(None, [*fields, *new_name]):
        with suppress(ValueError):  # a condition may name its field in its own way
            found.append(paths.parse(field))
    return found


def _nearest(reader: Reader, subject: Subject, finding: Finding, period: Period, to: float) -> list[Example]:
    body = "request" if finding.side == "request" else "response"
    gaps = "".join(f" AND epoch(time) NOT BETWEEN {float(a)} AND {float(b)}" for a, b in period.gaps)
    rows = reader.rows(
        f"SELECT epoch(time), call_id, {body} FROM examples "
        "WHERE tool = $tool AND environment = $environment "
        f"AND time >= to_timestamp($since) AND epoch(time) < $until AND {body} IS NOT NULL{gaps} "
        f"ORDER BY shape_hash IS NULL AND $healthy, abs(epoch(time) - $to) LIMIT {CANDIDATES}",
        subject._asdict()
        | {"since": period.since, "until": period.until, "to": to}
        # A failed call has no shape, and makes a poor picture of anything but failure.
        | {"healthy": to <= finding.onset or finding.kind != "error_rate"},
    )
    return [Example(time, call_id, json.loads(text)) for time, call_id, text in rows]


def values_at(value: Any, path: paths.Path) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, list) and path[0] == paths.ITEM:
        for item in value:
            yield from values_at(item, path[1:])
    elif isinstance(value, list) and paths.is_column(path[0]):
        for item in value[int(path[0]) - paths.FIRST_COLUMN :][:1]:
            yield from values_at(item, path[1:])
    elif isinstance(value, dict):
        for key, child in value.items():
            if path[0] in (key, paths.ANY_KEY):
                yield from values_at(child, path[1:])
