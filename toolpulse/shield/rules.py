"""One tool's rule, and its verdict on an answer."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Final, Literal, NamedTuple, TypedDict

from toolpulse import paths
from toolpulse.shield import exact, steps
from toolpulse.shield.outcomes import BLOCKED, MAY_HAVE_WRITTEN, REPAIRED, UNREPAIRABLE
from toolpulse.shield.shapes import VALUE, Shape, ShapeData
from toolpulse.shield.symptoms import Answer, Symptom, SymptomData, lies_between

# How a tool is called: as a decorated function, over MCP, at an HTTP address of its own, or as one of
# the GraphQL or JSON-RPC operations behind an address.
Kind = Literal["function", "mcp", "rest", "operation"]

_UNBROKEN_RUN: Final = 2**31  # of a rule that has seen no healthy answer


class Route(TypedDict):
    kind: Kind
    address: str  # a pattern for all of "METHOD host/path"
    query: dict[str, str]


class RuleData(TypedDict):
    tool: str
    environments: list[str]  # with "" if calls that name none belong to it
    routes: list[Route]  # for requests that carry no tool's name
    shape: ShapeData
    symptoms: list[SymptomData]
    tolerated: list[list[str]]  # misfits that are no part of the break, as fields and problems
    steps: list[str]
    scaled: dict[str, list[float]]  # a field is multiplied only where its magnitudes lie between these two
    blockable: list[Kind]  # calls that may be blocked, besides those that HTTP or GraphQL marks as reads


class Verdict(NamedTuple):
    outcome: str
    answer: Any = None  # the repaired one


class Rule:
    def __init__(self, data: RuleData) -> None:
        self.tool, self.environments = data["tool"], data["environments"]
        self.shape = Shape(data["shape"])
        self.symptoms = [Symptom(symptom) for symptom in data["symptoms"]]
        self._routes = [
            (route["kind"], re.compile(route["address"]), route["query"]) for route in data["routes"]
        ]
        self._steps = [steps.parse(line) for line in data["steps"]]
        self._tolerated = {(paths.parse(field), problem) for field, problem in data["tolerated"]}
        self._scaled = {paths.parse(field): bounds for field, bounds in data["scaled"].items()}
        self._blockable = data["blockable"]
        self._run = _UNBROKEN_RUN

    def kinds_at(self, address: str, query: Callable[[], Mapping[str, str]]) -> set[Kind]:
        """The ways in which the tool can be called at this address."""
        return {
            kind
            for kind, pattern, wanted in self._routes
            if pattern.fullmatch(address) and (not wanted or wanted.items() <= query().items())
        }

    def may_block(self, kind: Kind) -> bool:
        return kind in self._blockable

    def judge(self, value: Any, arguments: Callable[[], Any], may_block: bool) -> Verdict | None:
        """None for an answer that does not show the break. It is not to be blocked unless `may_block`."""
        if not (shown := self.shown(value, arguments)):
            self._run = 0
            return None
        self._run += 1
        if repaired := self.repair(value, arguments):
            return repaired
        return self.refuse(shown, may_block)

    def shown(self, value: Any, arguments: Callable[[], Any]) -> list[Symptom]:
        answer = Answer(value, self.shape, arguments)
        return [symptom for symptom in self.symptoms if symptom.shows_in(answer)]

    def repair(self, value: Any, arguments: Callable[[], Any]) -> Verdict | None:
        if not self._steps:
            return None
        repaired = self.apply(value)
        answer = Answer(repaired, self.shape, arguments)
        misfits = answer.misfits or (self.shape.misfits(repaired) if answer.whole else set())
        if any(not problem.startswith(VALUE) for _, problem in misfits - self._tolerated):
            return None
        remains = any(symptom.is_proof and symptom.shows_in(answer) for symptom in self.symptoms)
        return None if remains else Verdict(REPAIRED, repaired)

    def apply(self, value: Any) -> Any:
        """A copy that has been through the steps, whether or not it fits then."""
        value = exact.copied(value)
        for step in self._steps:
            bounds = self._scaled.get(step.path) if step.verb == "multiply" else None
            if bounds is None or lies_between(value, step.path, *bounds):
                value = step.apply(value)
        return value

    def refuse(self, shown: list[Symptom], may_block: bool) -> Verdict:
        """For an answer that shows these symptoms, and has no repair."""
        if not any(each.blocks_from is not None and each.blocks_from <= self._run for each in shown):
            return Verdict(UNREPAIRABLE)
        return Verdict(BLOCKED if may_block else MAY_HAVE_WRITTEN)
