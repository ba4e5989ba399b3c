"""What is already wrong across all tools, worst first."""

import shlex
from collections.abc import Sequence
from typing import Final, get_args

from toolpulse import wording
from toolpulse.findings import Problem, ProblemKind, ToolStatus

MOST_LARGE: Final = 3
LARGE_FROM: Final = 2000  # characters an answer
CALLS_TO_PIN: Final = 5

_SHORTER: Final = "Ask for fewer items or fields, since each answer fills the model's context."


def first_report(
    statuses: Sequence[ToolStatus], among: Sequence[ToolStatus]
) -> list[tuple[ToolStatus, Problem]]:
    """The cost in context is ranked `among` all tools."""
    found = [(status, problem) for status in statuses for problem in status.problems]
    total = sum(map(_characters, among))
    large = (s for s in among if s.answer_characters >= LARGE_FROM and not s.rule.get("ignore"))
    for status in sorted(large, key=_characters, reverse=True)[:MOST_LARGE]:
        summary = (
            f"its answers have about {wording.number(status.answer_characters, 2)} characters each, "
            f"and make {wording.percent(_characters(status) / total)} of all that tools return"
        )
        found += [(status, Problem("large", summary, _SHORTER))] * (status in statuses)
    order = get_args(ProblemKind)
    return sorted(found, key=lambda each: (order.index(each[1].kind), -_weight(*each)))


def pin_advice(statuses: Sequence[ToolStatus]) -> str:
    """For the busiest tool that is still learning, and looks healthy."""
    ready = (s for s in statuses if s.state == "learning" and s.calls >= CALLS_TO_PIN and not s.problems)
    if (busiest := max(ready, key=lambda status: status.calls, default=None)) is None:
        return ""
    command = f"toolpulse baseline export {shlex.quote(busiest.tool)}"
    return f"If a learning tool has answered rightly so far, pin it to protect it today: `{command}`."


def _characters(status: ToolStatus) -> float:
    return status.answer_characters * status.calls


def _weight(status: ToolStatus, problem: Problem) -> float:
    return _characters(status) if problem.kind == "large" else status.calls
