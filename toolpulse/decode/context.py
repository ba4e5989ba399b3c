"""What every decoder shares: settings, counts, naming, and the one way to build a call."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

from toolpulse.calls import UNKNOWN, Call
from toolpulse.config.settings import Settings
from toolpulse.decode.bodies import Body
from toolpulse.decode.labels import MAX_URL, error_text, label, shorten
from toolpulse.decode.naming import Namer

MAX_STATUS: Final = 999
NO_BODY: Final = Body()


@dataclass
class Context:
    settings: Settings
    namer: Namer
    counts: Counter[tuple[str, str]]

    def count(self, group: str, reason: str) -> None:
        """Count under `dropped` or `bodies_skipped`. A reason becomes a metric's label, so use a constant."""
        self.counts[group, reason] += 1

    def call(
        self,
        meta: Mapping[str, Any],
        *,
        source: str,
        request: Body = NO_BODY,
        response: Body = NO_BODY,
        **overrides: Any,
    ) -> Call:
        """A call with safe labels, from a record's meta. Skipped bodies are counted.

        `overrides` replace keys of the meta: any of `Labels`, and `host`, `method`, `url` (scrubbed) and
        `status`. Between them they must give `id`, `time` and `tool`.
        """
        get = {**meta, **overrides}.get if overrides else meta.get
        call_id, time, tool = get("id"), get("time"), label(get("tool"))
        if not (call_id and tool and isinstance(time, int | float) and math.isfinite(time)):
            raise ValueError("a call needs an id, a time and a tool")
        for body in (request, response):
            if body.skipped:
                self.count("bodies_skipped", body.skipped)
        status, duration, url = get("status"), get("duration_ms"), get("url")
        return Call(
            id=str(call_id),
            source=source,
            time=float(time),
            tool=tool,
            environment=label(get("environment")) or self.settings.environment,
            host=label(get("host")),
            agent=label(get("agent")),
            session=label(get("session")),
            release=label(get("release")),
            trace_id=label(get("trace_id")),
            parent_id=label(get("parent_id")),
            probe=get("probe") is True,
            method=label(get("method")),
            url=shorten(url, MAX_URL) if url else None,
            status=status if type(status) is int and 0 < status <= MAX_STATUS else None,
            error=error_text(get("error")),
            duration_ms=float(duration)
            if isinstance(duration, int | float) and 0 <= duration < 1e12
            else None,
            request=UNKNOWN if request.skipped else request.value,
            response=UNKNOWN if response.skipped else response.value,
            skipped=response.skipped,
        )
