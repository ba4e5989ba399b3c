"""What became of an answer that a rule covered. Capture notes it in the record's meta, under `META_KEY`.

The note is one outcome, or for MCP an object of outcomes by request id.
"""

from typing import Final

META_KEY: Final = "shield"

REPAIRED: Final = "repaired"
BLOCKED: Final = "blocked"
ALTERED: Final = (REPAIRED, BLOCKED)

# Why the original went through.
UNREPAIRABLE: Final = "unrepairable"
MAY_HAVE_WRITTEN: Final = "may_have_written"
TOO_LARGE: Final = "too_large"
TOO_SLOW: Final = "too_slow"
UNREADABLE: Final = "unreadable"
EXPIRED: Final = "expired"
FAULT: Final = "fault"
SKIPPED: Final = (UNREPAIRABLE, MAY_HAVE_WRITTEN, TOO_LARGE, TOO_SLOW, UNREADABLE, EXPIRED, FAULT)

MAX_ANSWER_BYTES: Final = 1024**2


def refusal(tool: str) -> str:
    """What a model reads in place of a blocked answer. It quotes nothing of that answer."""
    return (
        f"The tool {tool} is broken, so ToolPulse withheld its answer. Do not guess or invent its data, "
        "and do not take this to mean that there is none. Retrying will not help for now. Use another "
        "source, or say that this tool is unavailable."
    )
