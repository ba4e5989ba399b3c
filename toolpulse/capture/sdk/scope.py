"""Who is calling: the labels of the enclosing `context`, and the decorated call that is under way."""

import string
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Final
from urllib.parse import quote

from toolpulse.capture.local import process_labels
from toolpulse.capture.sdk import clients

MAX_LABEL: Final = 500
HEADER_PREFIX: Final = "X-ToolPulse-"


@dataclass(slots=True)
class RunContext:
    """What `context` yields. `stopped` is the reason, once middleware has raised `Stopped` within it."""

    labels: dict[str, str]
    stopped: str | None = None


@dataclass(slots=True)
class Parent:
    """A decorated call. `id` is cleared at its end, since tasks that it started may live on."""

    id: str | None


current_run: ContextVar[RunContext | None] = ContextVar("toolpulse_run", default=None)
current_parent: ContextVar[Parent | None] = ContextVar("toolpulse_parent", default=None)
_process_labels: Final = cache(process_labels)  # read at the first call, after any `.env` has been loaded


@contextmanager
def context(
    *,
    agent: object = None,
    session: object = None,
    release: object = None,
    environment: object = None,
) -> Iterator[RunContext]:
    """Labels the calls made within it. What is left out is kept from any enclosing context."""
    given = {"agent": agent, "session": session, "release": release, "environment": environment}
    outer = current_run.get()
    own = {label: str(value)[:MAX_LABEL] for label, value in given.items() if value is not None}
    run = RunContext((outer.labels if outer else _process_labels()) | own, outer.stopped if outer else None)
    with suppress(Exception):
        clients.hook_imported(raw_headers)
    token = current_run.set(run)
    try:
        yield run
    finally:
        with suppress(ValueError):  # an abandoned generator is closed from some other context
            current_run.reset(token)


def labels() -> dict[str, str]:
    """The meta of a call that begins now."""
    run, parent = current_run.get(), current_parent.get()
    found = dict(run.labels if run else _process_labels())
    if parent and parent.id:
        found["parent_id"] = parent.id
    return found


def trace_labels() -> dict[str, str]:
    """The current OpenTelemetry span, if the agent uses that package."""
    if (trace := sys.modules.get("opentelemetry.trace")) is not None:
        with suppress(Exception):
            span = trace.get_current_span().get_span_context()
            if span.is_valid:
                return {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"}
    return {}


def headers() -> dict[str, str]:
    """Headers that link a request to the current decorated call. Send them only through ToolPulse's proxy."""
    return {name: quote(value, f"{string.punctuation} ") for name, value in raw_headers().items()}


def raw_headers() -> dict[str, str]:
    """The same with values that are one line, but may not be ASCII."""
    lines = {label: "".join(filter(str.isprintable, value)).strip() for label, value in labels().items()}
    return {HEADER_PREFIX + label.removesuffix("_id").title(): line for label, line in lines.items() if line}
