"""The stored calls around an incident, summed up for its report."""

import time
from typing import Any, Final, NamedTuple

from toolpulse.calls import DAY
from toolpulse.findings import Incident
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import aliases

BEFORE_SECONDS: Final = 7 * DAY

_OF_TOOL: Final = "tool = $tool AND environment = $environment"
_AROUND: Final = f"""
    WITH around AS (
        SELECT *, time >= to_timestamp($onset) AS during FROM calls
        WHERE {_OF_TOOL} AND time BETWEEN to_timestamp($onset - {BEFORE_SECONDS}) AND to_timestamp($end)
    )"""
_TRAFFIC: Final = f"""{_AROUND}
    SELECT during, count(*), count(*) FILTER (error IS NOT NULL OR status >= 400), median(duration_ms)
    FROM around GROUP BY during"""
# Before the onset, the commonest shape. After it, the shape whose share rose most.
_EXAMPLES: Final = f"""{_AROUND},
    shares AS (
        SELECT shape_hash,
               count(*) FILTER (NOT during) / (SELECT 1 + count(*) FROM around WHERE NOT during) AS before,
               count(*) FILTER (during) / (SELECT 1 + count(*) FROM around WHERE during) AS after
        FROM around GROUP BY shape_hash
    )
    SELECT time >= to_timestamp($onset) AS during, epoch(time), response
    FROM examples JOIN shares USING (shape_hash)
    WHERE {_OF_TOOL} AND response IS NOT NULL AND time <= to_timestamp($end) AND if(during, after, before) > 0
    QUALIFY row_number() OVER (
        PARTITION BY during ORDER BY if(during, after - before, before) DESC, time
    ) = 1"""


class Traffic(NamedTuple):
    calls: int = 0
    errors: int = 0
    latency_ms: float | None = None


class Example(NamedTuple):
    time: float
    response: str  # JSON


class Evidence(NamedTuple):
    before: Traffic
    during: Traffic
    usual: Example | None
    changed: Example | None


def gather(reader: Reader, incident: Incident) -> Evidence:
    values: dict[str, Any] = {
        "tool": aliases.names_of(reader.db, incident.tool)[0],
        "environment": incident.environment,
        "onset": incident.onset,
        "end": incident.resolved_at or time.time(),
    }
    traffic = {during: Traffic(*row) for during, *row in reader.rows(_TRAFFIC, values)}
    examples = {during: Example(*row) for during, *row in reader.rows(_EXAMPLES, values)}
    return Evidence(
        traffic.get(False, Traffic()), traffic.get(True, Traffic()), examples.get(False), examples.get(True)
    )
