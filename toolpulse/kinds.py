"""Every kind of finding, and how each is treated. A kind's name is public: rules and queries use it."""

from enum import IntEnum, auto
from typing import Final, NamedTuple

from toolpulse.calls import Severity


class Place(IntEnum):
    """Where a kind comes in a story, among findings of one severity. Causes come before their effects."""

    CAUSE = auto()
    FAILURES = auto()
    ANSWERS = auto()
    EMPTIES = auto()
    PROBES = auto()  # what real traffic shows comes first
    VALUES = auto()
    RELATIONS = auto()
    SHIFTS = auto()
    LATENCY = auto()
    RETRIES = auto()
    SILENCE = auto()
    NEWS = auto()


class Kind(NamedTuple):
    severity: Severity  # before exemptions and the user's rules; a source of conditions may state another
    place: Place = Place.CAUSE
    aspect: str | None = None  # of the view `outcomes`, for its query and its chart
    rate: str | None = None  # what its chart counts, if it is about a share of whole calls
    declared: bool = False  # read from what a server says of itself, and not from calls
    whole_answer: bool = False  # its field only says where it shows: all of the answer is of no use


KINDS: Final = {
    "type": Kind("page", aspect="type"),
    "missing": Kind("page", aspect="presence"),
    "renamed": Kind("page", aspect="presence"),
    "moved": Kind("page", aspect="presence"),
    "envelope": Kind("page"),
    "format": Kind("page", aspect="format"),
    "column_moved": Kind("page"),
    "carrier": Kind("page"),
    "contract": Kind("page"),
    "baseline": Kind("page"),  # only from `toolpulse check`
    "status": Kind("page", whole_answer=True),
    "takeover": Kind("page", whole_answer=True),
    "label": Kind("page"),
    "garbled": Kind("warning", Place.VALUES),
    "script": Kind("warning", Place.VALUES),
    "error_body": Kind("page"),
    "error_rate": Kind("page", Place.FAILURES, rate="errors"),
    "empty_rate": Kind("page", Place.EMPTIES, rate="empty", whole_answer=True),
    "retry_rate": Kind("warning", Place.RETRIES, rate="retries"),
    "deprecation": Kind("warning", Place.NEWS),
    "content_type": Kind("warning"),
    "column_order": Kind("warning"),
    "same_answer": Kind("warning", Place.ANSWERS),
    "relation": Kind("warning", Place.RELATIONS),
    "enum": Kind("warning", Place.VALUES, aspect="value"),
    "stuck": Kind("warning", Place.VALUES),
    "distribution": Kind("warning", Place.SHIFTS),
    "latency": Kind("warning", Place.LATENCY),
    "silence": Kind("warning", Place.SILENCE),
    "new_field": Kind("notice", Place.NEWS),
    "new_tool": Kind("notice", Place.NEWS),
    "tool_replaced": Kind("warning"),
    "unusable_contract": Kind("warning"),
    # Of MCP servers.
    "server_down": Kind("page"),
    "server_version": Kind("notice", declared=True),
    "tool_removed": Kind("page", declared=True),
    "tool_added": Kind("notice", declared=True),
    "required_argument": Kind("page", declared=True),
    "input_schema": Kind("warning", declared=True),
    "output_schema": Kind("warning", declared=True),
    "description": Kind("warning", declared=True),
    # Only from `toolpulse compare`.
    "value": Kind("warning"),
    "redirect": Kind("page"),
    # Of probes and agent health.
    "probe_failed": Kind("page", Place.PROBES),
    "probe_unreachable": Kind("warning"),
    "probe_undecided": Kind("warning"),
    "probe_file": Kind("warning"),
    "agent_health": Kind("warning"),
    "stale_backup": Kind("warning"),
}


def kind_of(name: str) -> Kind:
    """A newer sender may state a kind that this release doesn't know."""
    return KINDS.get(name) or Kind("warning")
