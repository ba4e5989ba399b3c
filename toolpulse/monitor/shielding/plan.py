"""One tool's usual shape and repair, for as long as the same things are wrong with it."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar, Final

import msgspec

from toolpulse.calls import Call
from toolpulse.decode.mcp.output_schema import OutputSchema
from toolpulse.decode.mcp.results import WRAPPER_KEY
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.detection import Detection
from toolpulse.monitor.rules import Rules
from toolpulse.monitor.shielding import declared, repairs, symptoms
from toolpulse.monitor.shielding.example import before_and_after
from toolpulse.monitor.shielding.habits import Habits
from toolpulse.monitor.shielding.scaling import Scale, Scaling
from toolpulse.monitor.shielding.usual import Usual
from toolpulse.shield import exact, steps
from toolpulse.shield.outcomes import MAX_ANSWER_BYTES
from toolpulse.shield.rules import Kind, Rule, RuleData
from toolpulse.shield.shapes import Misfit, Shape
from toolpulse.shield.steps import BLOCK_WRITES, Step, field_name
from toolpulse.shield.symptoms import SymptomData

SETTLED_FROM: Final = 12  # broken answers; until then each search starts afresh, and later ones only add
SEARCH_BYTES: Final = 256 * 1024
MOST_SEARCHES: Final = 64


class Sample(msgspec.Struct):
    """A broken answer. It is never saved."""

    MOST: ClassVar[int] = 12  # of each finding

    answer: Any
    request: Any
    size: int
    output_schema: Any

    @classmethod
    def of(cls, call: Call) -> "Sample | None":
        size = len(msgspec.json.encode(call.response))
        return (
            cls(call.response, call.request, size, call.output_schema) if size <= MAX_ANSWER_BYTES else None
        )

    def arguments(self) -> Any:
        return self.request


class Plan(msgspec.Struct):
    """What a restart keeps."""

    alarms: list[str] = []
    steps: list[str] = []  # that were derived
    scales: dict[str, Scale] = {}
    samples: int = 0
    narrowed_at: float = 0.0  # when an alarm last ended
    is_forbidden: bool = False  # a contract, or the schema that MCP clients check, refuses its results


class Planner:
    def __init__(
        self,
        detection: Detection,
        rules: Rules,
        habits: Habits,
        earlier: Plan | None,
        *,
        basis: list[str],
        own_rules: Sequence[str],
        onset: float,
        minor: Sequence[Alarm],
    ) -> None:
        """`minor` are the alarms whose misfits make no repaired answer unfit."""
        self.basis, self._detection, self._rules, self._habits = basis, detection, rules, habits
        self._tool, self._environment = detection.state.tool, detection.state.environment
        self._usual = Usual(detection, onset)
        self._shape_data = self._declared_shape()
        self._shape = Shape(self._shape_data)
        self._tolerated = [
            [field_name(path), problem]
            for alarm in minor
            for path, problem in symptoms.misfits(detection, alarm)
        ]
        self.plan = _carried_over(earlier or Plan(), detection)
        own = [steps.parse(line) for line in own_rules if line != BLOCK_WRITES]
        self._own = [step for step in own if step.verb != "multiply"]
        self._derived = [steps.parse(line) for line in self.plan.steps]
        factors = [step for step in own if step.verb == "multiply"]
        self.scaling = Scaling(factors, self._usual, self.plan.scales, self._reshaped)
        self.plan.scales = self.scaling.scales
        self._searched: set[frozenset[Misfit]] = set()
        self._trials: dict[str, Rule] = {}

    @property
    def has_own_steps(self) -> bool:
        return bool(self._own)

    @property
    def steps(self) -> list[Step]:
        return [*self._reshaping, *self.scaling.steps.values()]

    def is_news(self, sample: Sample) -> bool:
        """Whether a search with this broken answer might come to something else."""
        self.plan.samples += 1
        if self.plan.samples <= SETTLED_FROM:
            return True
        if sample.output_schema and not self.plan.is_forbidden and self.plan.samples % SETTLED_FROM == 0:
            return True  # its server may have come to declare the new shape
        faults = frozenset(self._shape.faults(self._reshaped(sample.answer)))
        if not faults or faults in self._searched or len(self._searched) >= MOST_SEARCHES:
            return False
        self._searched.add(faults)
        return True

    def search(self, samples: Sequence[Sample]) -> None:
        chosen, room = [], SEARCH_BYTES
        for sample in reversed({id(sample.answer): sample for sample in samples}.values()):
            if room > 0:
                chosen.append(sample)
                room -= sample.size
        if not chosen:
            return
        kept = self._derived if self.plan.samples > SETTLED_FROM else []
        answers = [sample.answer for sample in chosen]
        found = repairs.search(answers, self._shape, self._usual, self._habits, [*self._own, *kept])
        self._derived, self.plan.is_forbidden = [*kept, *found], False
        self.plan.steps = list(map(str, self._derived))
        self.plan.is_forbidden = bool(self._derived) and self._is_forbidden(chosen)
        self._trials.clear()

    def trial(self, found: list[SymptomData]) -> Rule:
        """The rule as capture would have it, with these symptoms."""
        if (key := repr(found)) not in self._trials:
            self._trials = dict(list(self._trials.items())[-8:]) | {key: Rule(self.rule(found, []))}
        return self._trials[key]

    def example(self, trial: Rule, samples: Sequence[Sample]) -> tuple[str, str] | None:
        """None unless the rule repairs one of them."""
        for sample in samples:
            if repaired := trial.repair(sample.answer, sample.arguments):
                shape_only = self._detection.profiler.shape_only
                return before_and_after(
                    sample.answer, repaired.answer, sample.request, self.steps, shape_only
                )
        return None

    def rule(self, found: list[SymptomData], blockable: list[Kind]) -> RuleData:
        is_default = self._environment == self._rules.settings.environment
        return {
            "tool": self._tool,
            "environments": [self._environment, ""] if is_default else [self._environment],
            "routes": [],
            "shape": self._shape_data,
            "symptoms": found,
            "tolerated": self._tolerated,
            "steps": [str(step) for step in (*self._reshaping, *self.scaling.in_force)],
            "scaled": self.scaling.bounds,
            "blockable": blockable,
        }

    @property
    def _reshaping(self) -> list[Step]:
        return self._own if self.plan.is_forbidden else [*self._own, *self._derived]

    def _reshaped(self, answer: Any) -> Any:
        answer = exact.copied(answer)
        for step in self._reshaping:
            answer = step.apply(answer)
        return answer

    def _declared_shape(self) -> Any:
        shape, detection = self._usual.shape, self._detection
        for alarm in detection.state.alarms:
            if found := symptoms.breach_of(detection, alarm):
                declared.add_breach(shape, *found)
        contract = self._rules.policy.rule(self._tool).contract
        if contract and contract in self._rules.schemas and not detection.profiler.vocabulary.reader:
            declared.add_schema(shape, self._rules.schemas[contract], self._rules.schemas[contract])
        return shape

    def _is_forbidden(self, samples: Sequence[Sample]) -> bool:
        """Of the answers that come to fit the shape: whether most break a contract, or any an output
        schema."""
        checks = [check for side, check in self._rules.contracts(self._tool) if side == "response"]
        mended = ((self._reshaped(sample.answer), sample.output_schema) for sample in samples)
        fitting = [(json.loads(exact.dumps(a)), schema) for a, schema in mended if not self._shape.faults(a)]
        if 2 * sum(any(check(answer) for check in checks) for answer, _ in fitting) > len(fitting):
            return True
        return any(_is_refused(answer, schema) for answer, schema in fitting[:2] if schema)


def _carried_over(plan: Plan, detection: Detection) -> Plan:
    """A step might undo a change that has just been accepted, so when an alarm ends the search starts
    again."""
    alarms = [alarm.finding.id for alarm in detection.state.alarms if alarm.finding.signs or alarm.lead]
    if set(plan.alarms) <= set(alarms):
        return msgspec.structs.replace(plan, alarms=alarms)
    return Plan(alarms, scales=plan.scales, narrowed_at=detection.state.clock)


def _is_refused(answer: Any, schema: Any) -> bool:
    """MCP clients raise on a result that breaks the schema which its server lists."""
    is_wrapped = isinstance(schema, dict) and schema.get("properties", {}).keys() == {WRAPPER_KEY}
    forms = [answer, {WRAPPER_KEY: answer}, {WRAPPER_KEY: json.dumps(answer)}] if is_wrapped else [answer]
    return all(map(OutputSchema(schema).breaches, forms))
