"""What every decoder shares: settings, counts, naming, and the one way to build a call."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from toolpulse.calls import UNKNOWN, Call
from toolpulse.config.settings import Settings
from toolpulse.decode.content.bodies import Body
from toolpulse.decode.echoes import remove_echoes
from toolpulse.decode.framework_errors import is_framework_error
from toolpulse.decode.labels import CALLER_LABELS, MAX_URL, error_text, label, shorten
from toolpulse.decode.naming.namer import Namer
from toolpulse.redact.fingerprints import META_KEY
from toolpulse.shield import outcomes

MAX_STATUS: Final = 999
MAX_DURATION_MS: Final = 1e12
MASKED_KEY: Final = "masked"  # of a record's meta
NO_BODY: Final = Body()
# "probe" in hex. An agent passes on nothing but its trace, so the trace id is what marks a probe's calls.
PROBE_TRACE_PREFIX: Final = "70726f6265"

_LABELS: Final = frozenset({*CALLER_LABELS, "host", "method"})


@dataclass
class Context:
    settings: Settings
    namer: Namer
    counts: Counter[tuple[str, str]]
    # One for each MCP transport: how it reads the results of a tool, if it has had any.
    result_forms: list[Callable[[str], str | None]] = field(default_factory=list)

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
        if overrides:
            meta = {**meta, **overrides}
        get: Callable[[str], Any] = meta.get
        call_id, time, tool = get("id"), get("time"), label(get("tool"))
        if not (call_id and tool and type(time) in (float, int) and math.isfinite(time)):
            raise ValueError("a call needs an id, a time and a tool")
        if request.skipped:
            self.count("bodies_skipped", request.skipped)
        if response.skipped:
            self.count("bodies_skipped", response.skipped)
        call = Call(
            id=str(call_id),
            source=source,
            time=float(time),
            tool=tool,
            environment=self.settings.environment,
            probe=get("probe") is True,
            request=UNKNOWN if request.skipped else request.value,
            response=UNKNOWN if response.skipped else response.value,
            skipped=response.skipped,
        )
        for key in _LABELS.intersection(meta):
            if (value := meta[key]) is not None and (text := label(value)) is not None:
                setattr(call, key, text)
        mark_probe(call)
        if type(masked := get(MASKED_KEY)) is tuple:  # which only a call log's reader makes
            call.masked = masked
        if outcome := get(outcomes.META_KEY):
            call.shield = outcome if outcome in outcomes.ALTERED else None
            call.shield_skipped = outcome if outcome in outcomes.SKIPPED else None
        if url := get("url"):
            call.url = url
        if type(status := get("status")) is int and 0 < status <= MAX_STATUS:
            call.status = status
            if status // 100 == 3:  # its body is a note for browsers, and no answer
                call.response = UNKNOWN
        if type(duration := get("duration_ms")) in (float, int) and 0 <= duration < MAX_DURATION_MS:
            call.duration_ms = float(duration)
        reports_failure = type(call.response) is str and is_framework_error(call.response)
        error = get("error") or (call.response if reports_failure else None)
        call.error = error_text(remove_echoes(call, error, get(META_KEY)))
        call.url = call.url and shorten(call.url, MAX_URL)
        return call

    def plain_http(self, call: Call, path: str, answer: Body) -> Call:
        """Marks a call as plain HTTP, and holds it against its OpenAPI operation if it has one."""
        call.is_plain_http = True
        if not self.namer.apis.check(call, path, answer.value):
            self.count("dropped", "openapi_schema_unusable")
        return call


def mark_probe(call: Call) -> None:
    if call.trace_id and call.trace_id.startswith(PROBE_TRACE_PREFIX):
        call.probe = True
