"""Numbers and names as they appear in summaries."""

from collections.abc import Sequence
from typing import Final

from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.findings import Finding

MOST_NAMED: Final = 3


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 9.95 else f"{float(f'{ratio:.2g}'):.0f}×"


def duration(seconds: float) -> str:
    for unit, name in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.0f} {name}"
    return f"{seconds:.0f} s"


def listed(names: Sequence[str], quote: str = "`") -> str:
    shown = [f"{quote}{name}{quote}" for name in names[:MOST_NAMED]]
    if len(names) > MOST_NAMED:
        shown.append(f"{len(names) - MOST_NAMED} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def subject(finding: Finding) -> str:
    if finding.field is None:
        return "the request" if finding.side == "request" else "the answer"
    return f"the argument `{finding.field}`" if finding.side == "request" else f"`{finding.field}`"
