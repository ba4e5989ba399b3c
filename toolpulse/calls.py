"""What every source produces: calls, and conditions that a source can see for itself."""

from enum import Enum
from typing import Any, Final, Literal

import msgspec

Severity = Literal["page", "warning", "notice"]
Side = Literal["request", "response"]

DEFAULT_ENVIRONMENT: Final = "default"
ANY_SITE: Final = "GET {any site}"  # the one tool of all that a crawler fetches

MINUTE: Final = 60
HOUR: Final = 60 * MINUTE
DAY: Final = 24 * HOUR
WINDOW: Final = 15 * MINUTE
RETRY_WITHIN: Final = 30  # seconds from the start of the call before


class Unknown(Enum):
    """A body that nobody saw. Not the same as `None`, which is the answer `null`."""

    UNKNOWN = "unknown"


UNKNOWN: Final = Unknown.UNKNOWN


class Breach(msgspec.Struct, frozen=True):
    """One way in which a body broke a declared contract. `rule` never quotes the body's values."""

    field: str | None
    rule: str
    side: Side = "response"


class Deprecation(msgspec.Struct, frozen=True):
    """A server's word that an address is on its way out. It need not give either time."""

    since: float | None = None
    sunset: float | None = None  # when it will stop answering


class Parsed(msgspec.Struct, frozen=True, gc=False):
    """What one reader makes of a text."""

    value: Any
    sure: bool = True  # if not, it counts only for a tool that is known to use the format
    refused: str | None = None  # why it was not safe to read


class Reading(msgspec.Struct, frozen=True, gc=False):
    """How an answer stands to the format that was learned for its tool."""

    format: str | None  # None for a blank answer, or one that was refused
    tool_format: str
    value: Any = None  # the structure of a text in the tool's format
    relearned: bool = False  # the tool's format was another until this call
    declared: bool = False  # it was given by a setting or a pin


class Call(msgspec.Struct, kw_only=True, gc=False, omit_defaults=True):
    """One tool request and its answer. Bodies are plain JSON values, not yet redacted."""

    id: str  # the same whenever the same record or line is read again
    source: str
    time: float  # when the request began, in epoch seconds
    tool: str
    environment: str = DEFAULT_ENVIRONMENT
    host: str | None = None
    agent: str | None = None
    session: str | None = None
    release: str | None = None
    trace_id: str | None = None
    span_id: str | None = None  # the caller's span; not stored
    parent_id: str | None = None
    probe: bool = False
    method: str | None = None
    url: str | None = None  # scrubbed of credentials
    status: int | None = None
    error: str | None = None  # short and free of secrets
    duration_ms: float | None = None
    redirect: str | None = None  # where the address sent the caller, without ids or query; not stored
    followed: bool = False  # whether the caller went there
    deprecation: Deprecation | None = None  # not stored
    first_attempt: str | None = None  # a call's id, which tells a repeat where the request is unknown
    request: Any = UNKNOWN
    response: Any = UNKNOWN
    skipped: str | None = None  # why the answer could not be read: "too_large", "binary" and the like
    carriers: tuple[str, ...] = ()  # where the answer was found, if a protocol has several places
    breaches: tuple[Breach, ...] = ()
    masked: tuple[tuple[Side, str | None], ...] = ()  # fields whose secrets have stand-ins
    size: int = 0  # the bytes of its entry in a call log; not stored
    media_type: str | None = None  # of a plain HTTP answer; not stored
    is_plain_http: bool = (
        False  # its method, URL and bodies are all there is to it, unlike GraphQL's or MCP's
    )
    has_contract: bool = False  # its answer was held against an OpenAPI operation
    parses: dict[str, Parsed] | None = None  # by reader, where a fleet's sender has masked the text itself
    reading: Reading | None = None  # None for JSON from a JSON tool

    shield: str | None = None  # "repaired" or "blocked"; `response` is still what the tool sent
    shield_skipped: str | None = None  # why a rule let it through
    signs: str | None = None  # see `detect.signs`; None until it has been tested
    read_only: bool = False  # as its MCP server declares; not stored
    output_schema: Any = None  # likewise

    @property
    def answer(self) -> Any:
        """The structure that was read from the response, or else the response."""
        return self.response if self.reading is None or self.reading.value is None else self.reading.value

    @property
    def failed(self) -> bool:
        return self.error is not None or (self.status is not None and self.status >= 400)


class Condition(msgspec.Struct, kw_only=True):
    """A fact that needs no statistics, such as a removed MCP tool or a failed probe.

    It is a finding from the first condition with `holds` set, until one with the same tool, environment,
    kind and field says that it no longer holds.
    """

    time: float
    tool: str
    kind: str
    holds: bool = True
    environment: str = DEFAULT_ENVIRONMENT
    host: str | None = None
    side: Side = "response"
    field: str | None = None
    severity: Severity = "warning"
    summary: str = ""
    before: str = ""
    after: str = ""
    agents: tuple[str, ...] = ()
    evidence: dict[str, Any] = {}
    lapses: bool = False  # nothing may ever clear it, so it is adopted like any other lasting change
