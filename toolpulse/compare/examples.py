"""Takes the calls to send from the examples that a monitor has stored."""

import json
from typing import Final

from toolpulse.compare.call_file import Candidate, candidate
from toolpulse.decode.context import Context
from toolpulse.decode.files.entries import EntryError
from toolpulse.probes.definitions.suggest import CUT, MCP_SOURCES
from toolpulse.redact import REDACTED, URL_REDACTED
from toolpulse.redact.stand_ins import FILLER
from toolpulse.store.layout import Layout
from toolpulse.store.queries.reader import Reader

PER_TOOL: Final = 10

_CHANGED: Final = (CUT, REDACTED, URL_REDACTED, FILLER, "[email]")
# The latest call of each shape of answer first, so that a few calls show much of the tool.
_EXAMPLES: Final = f"""
    WITH found AS (
        SELECT c.tool, c.source IN {MCP_SOURCES} AS is_mcp, c.method, c.url, e.request, max(c.time) AS time,
            arg_max(e.shape_hash, c.time) AS shape, bool_and(c.empty) AS empty
        FROM examples e JOIN calls c ON c.id = e.call_id AND c.tool = e.tool
        WHERE NOT c.failed AND c.probe IS NOT TRUE AND c.source <> 'model_api'
        GROUP BY ALL
    ), ranked AS (
        SELECT *, row_number() OVER (PARTITION BY tool, shape ORDER BY time DESC) AS place FROM found
    )
    SELECT tool, is_mcp, method, url, request FROM ranked
    QUALIFY row_number() OVER (PARTITION BY tool ORDER BY place, empty, time DESC) <= {PER_TOOL}
    ORDER BY tool, time"""


def stored_calls(context: Context) -> list[Candidate]:
    """Of every server. Without a data folder there are none, and none is made."""
    data_dir = context.settings.data_dir
    if not Layout(data_dir).exists:
        return []
    with Reader(data_dir) as reader:
        rows = reader.rows(_EXAMPLES)
    found = []
    for tool, is_mcp, method, url, request in rows:
        entry = {"tool": tool, "request": json.loads(request) if request else None}
        try:
            call = candidate(entry if is_mcp else entry | {"method": method, "url": url}, context)
        except EntryError:
            continue
        was_changed = any(mark in str(call.request) for mark in _CHANGED)
        found.append(call._replace(redacted=was_changed, may_be_mcp=not call.request.method))
    return found
