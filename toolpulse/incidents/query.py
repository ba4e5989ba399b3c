"""The SQL that on-call can start digging with."""

from datetime import UTC, datetime

from toolpulse.calls import HOUR, WINDOW
from toolpulse.findings import Finding


def query_for(finding: Finding) -> str:
    since = datetime.fromtimestamp(finding.onset // WINDOW * WINDOW - HOUR, UTC)
    start = f"TIMESTAMPTZ '{since:%Y-%m-%d %H:%M}:00+00'"
    tool = f"tool = {_literal(finding.tool)} AND environment = {_literal(finding.environment)}"
    if finding.kind == "agent_health" and finding.agents:  # its subject is an agent, and no tool
        tool = f"agent = {_literal(finding.agents[0])}"
    aspect = finding.aspect
    if aspect and "gathers" not in finding.evidence:
        field = "field IS NULL" if finding.field is None else f"field = {_literal(finding.field)}"
        return (
            "SELECT window_start, outcome, calls FROM outcomes\n"
            f"WHERE {tool}\n"
            f"  AND side = '{finding.side}' AND {field} AND aspect = '{aspect}'\n"
            f"  AND outcome IS NOT NULL AND window_start >= {start}\n"
            "ORDER BY window_start, calls DESC LIMIT 200"
        )
    return (
        "SELECT time_bucket(INTERVAL 5 MINUTE, time) AS since, count(*) AS calls,\n"
        "  count_if(failed) AS errors, count_if(empty) AS empties, count_if(retry) AS retries,\n"
        "  median(duration_ms) AS median_ms\n"
        f"FROM calls WHERE {tool}\n"
        f"  AND probe IS NOT TRUE AND time >= {start}\n"
        "GROUP BY since ORDER BY since LIMIT 200"
    )


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
