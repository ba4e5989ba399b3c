"""Tests recorded traffic against pinned baselines and contracts. It stores nothing."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from toolpulse.calls import UNKNOWN, Breach, Call
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.files.batches import batches
from toolpulse.decode.files.reader import recorded
from toolpulse.detect.conformance import Conformance
from toolpulse.findings import Finding
from toolpulse.monitor.rules import Rules, apply_contracts
from toolpulse.readers.learning import ToolFormat

MOST_VIOLATIONS: Final = 200  # distinct ones, of one tool


@dataclass
class Violation:
    breach: Breach
    against: str  # "baseline" or "contract"
    fails: bool  # or only warns, by the tool's settings
    first_time: float
    calls: int = 0


@dataclass
class ToolResult:
    tool: str
    calls: int = 0
    checked: int = 0  # calls with an answer to hold against something
    violations: dict[Breach, Violation] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return any(violation.fails for violation in self.violations.values())


def check(
    rules: Rules,
    files: Sequence[Path],
    on_problem: Callable[[str], None],
    on_progress: Callable[[int, int], None],
) -> list[ToolResult]:
    decoder, checker = Decoder(rules.settings), _Checker(rules)
    for batch in batches(recorded(files, decoder, on_problem, on_progress)):
        by_tool: dict[tuple[str, str], list[Call]] = defaultdict(list)
        for call in batch:
            if isinstance(call, Call):
                by_tool[call.tool, call.environment].append(call)
        for (tool, environment), calls in by_tool.items():
            checker.check(tool, environment, calls)
    checker.judge_relations()
    return sorted(checker.results.values(), key=lambda result: result.tool)


class _Checker:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.results: dict[str, ToolResult] = {}
        self._conformance: dict[tuple[str, str], Conformance] = {}
        self._formats: dict[tuple[str, str], ToolFormat] = defaultdict(ToolFormat)

    def check(self, tool: str, environment: str, calls: list[Call]) -> None:
        result = self.results.setdefault(tool, ToolResult(tool))
        result.calls += len(calls)
        pin, contracts = self.rules.pin(tool, environment), self.rules.contracts(tool)
        if pin or contracts:
            learned = self._formats[tool, environment]
            self.rules.fix_format(tool, environment, learned)
            learned.read(calls)
        apply_contracts(contracts, calls)
        sides = {side for side, _ in contracts} | ({"response"} if pin else set())
        result.checked += sum(
            call.has_contract
            or (any(getattr(call, side) is not UNKNOWN for side in sides) and not call.failed)
            for call in calls
        )
        for call in calls:
            for breach in call.breaches:
                self._note(result, call.time, breach, "contract")
        if pin:
            if (tool, environment) not in self._conformance:
                self._conformance[tool, environment] = Conformance(
                    pin, self.rules.policy.rule(tool).shape_only
                )
            for call, breach in self._conformance[tool, environment].breaches(calls):
                self._note(result, call.time, breach, "baseline")

    def judge_relations(self) -> None:
        """A relation is judged on all of the calls together."""
        for (tool, _), conformance in self._conformance.items():
            for relation, found in conformance.relations.items():
                if breach := found.breach:
                    for time in found.breaks:
                        self._note(self.results[tool], time, breach, "baseline", relation.name)

    def _note(
        self, result: ToolResult, time: float, breach: Breach, against: str, relation: str = ""
    ) -> None:
        if breach not in result.violations:
            as_finding = Finding(
                id="",
                tool=result.tool,
                kind="relation" if relation else against,
                side=breach.side,
                field=breach.field,
                severity="page",
                onset=time,
                detected_at=time,
                summary=breach.rule,
                evidence={"relation": relation},
            )
            severity = self.rules.policy.severity(as_finding)
            if severity is None or (len(result.violations) >= MOST_VIOLATIONS and result.failed):
                return
            result.violations[breach] = Violation(breach, against, severity == "page", time)
        result.violations[breach].calls += 1
