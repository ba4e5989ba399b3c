"""Names and ratios as they appear in summaries."""

from collections.abc import Sequence
from typing import Final

from toolpulse.findings import Finding

MOST_NAMED: Final = 3


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 9.95 else f"{float(f'{ratio:.2g}'):.0f}×"


def listed(names: Sequence[str], quote: str = "`", most: int = MOST_NAMED) -> str:
    shown = [f"{quote}{name}{quote}" for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def subject(finding: Finding) -> str:
    if finding.field is None:
        return "the request" if finding.side == "request" else "the answer"
    return f"the argument `{finding.field}`" if finding.side == "request" else f"`{finding.field}`"
