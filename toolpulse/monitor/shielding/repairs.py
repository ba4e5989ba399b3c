"""Searches for the steps that give broken answers their usual shape, outermost fault first.

It goes by the shape and not by the findings, since one change can hide another: nothing raises an alarm about
a number that is quoted inside a new envelope.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from toolpulse.monitor.shielding.habits import DATE_FORMATS, Habits
from toolpulse.monitor.shielding.moves import Moves
from toolpulse.monitor.shielding.usual import Usual
from toolpulse.paths import Path
from toolpulse.profile import bins
from toolpulse.profile.vocabulary import Aspect
from toolpulse.shield import dates, exact
from toolpulse.shield.shapes import ABSENT, FORMAT, SPELLING, TYPE_NAMES, Shape
from toolpulse.shield.steps import Step, values_at

MOST_ROUNDS: Final = 6
MOST_STEPS: Final = 200
DEEPEST_ENVELOPE: Final = 3


def search(
    answers: Sequence[Any], shape: Shape, usual: Usual, habits: Habits, known: Sequence[Step] = ()
) -> list[Step]:
    """The steps to take after the `known` ones. They may leave faults."""
    bodies, found = exact.copied(list(answers)), list[Step]()
    for step in known:
        bodies = [step.apply(body) for body in bodies]
    proposer = _Proposer(shape, usual, habits)
    for _ in range(MOST_ROUNDS):
        before = len(found)
        faults = set().union(*map(shape.faults, bodies))
        for path, problem in sorted(faults, key=lambda fault: (len(fault[0]), repr(fault))):
            for step in proposer.steps_for(bodies, path, problem):
                if step not in found and step not in known and len(found) + len(known) < MOST_STEPS:
                    bodies = [step.apply(body) for body in bodies]
                    found.append(step)
        if len(found) == before:
            break
    return found


class _Proposer:
    def __init__(self, shape: Shape, usual: Usual, habits: Habits) -> None:
        self._shape, self._usual, self._habits = shape, usual, habits
        self._moves = Moves(shape, usual)

    def steps_for(self, bodies: list[Any], path: Path, problem: str) -> list[Step]:
        if (place := self._shape.at(path)) is None:
            return []
        if problem == ABSENT:
            return self._moves.steps_for(bodies, path)
        if problem == SPELLING:
            return [Step("respell", path, ("as", *sorted(place.values)))]
        values = [value for body in bodies for value in values_at(body, path) if place.faults(value)]
        kind = "string" if problem.startswith(FORMAT) else problem
        values = [value for value in values if TYPE_NAMES[type(value)] == kind]
        for steps in self._candidates(place, values, kind) if values else ():
            if any(self._mends(steps, place, value) for value in values):
                return steps
        return []

    def _candidates(self, place: Shape, values: list[Any], kind: str) -> Iterator[list[Step]]:
        path = place.path
        if kind == "string":
            yield from ([Step(verb, path)] for verb in ("number", "boolean", "decode"))
        if spellings := self._spellings(place, values):
            yield [Step("date", path, ("from", spellings[0], "to", spellings[1]))]
        if kind == "number" and place.formats == {"number"} and self._has_no_padding(path):
            yield [Step("string", path)]
        if kind == "object":
            yield from ([Step("unwrap", (*path, key)) for key in keys] for keys in _envelopes(values[0]))
        if kind == "array":
            yield from ([Step("wrap", (*path, key))] for key in place.fields if len(place.fields) == 1)
            yield [Step("item", path)]
        yield [Step("list", path)]

    def _mends(self, steps: list[Step], place: Shape, value: Any) -> bool:
        """Whether the value gets the right type. Faults within it are for the next round."""
        mended = exact.copied(value)
        for step in steps:
            mended = step._replace(path=step.path[len(place.path) :]).apply(mended)
        if any(at == place.path and problem != SPELLING for at, problem in place.faults(mended)):
            return False
        if steps[0].verb != "list":
            return True
        # Anything can be put into a list, so it must be plain that this is one of its items.
        item = place.items
        if item is None or TYPE_NAMES[type(value)] not in item.types:
            return False
        return type(value) is not dict or 2 * len(value.keys() & item.fields.keys()) > len(value)

    def _has_no_padding(self, path: Path) -> bool:
        """Strings of one length, such as postcodes, may have begun with zeros that a number has lost."""
        return len(self._usual.counts(path, Aspect.LENGTH)) > 1

    def _spellings(self, place: Shape, values: list[Any]) -> tuple[str, str] | None:
        """The one that these values have, and the usual one."""
        readings = [set(found) for value in values if (found := dates.spellings(value))]
        if not readings or not (target := self._usual_spelling(place)):
            return None
        if all(name.startswith("YYYY-") for found in readings for name in found):
            return dates.ISO, target
        # Spellings such as `D` and `DD` read a date alike. It is doubt about day and month that counts.
        sources = sorted(set.intersection(*readings), key=lambda name: (len(name), name))
        orders = {name.index("D") < name.index("M") for name in sources if "/" in name or "-Y" in name}
        return (sources[0], target) if sources and len(orders) <= 1 else None

    def _usual_spelling(self, place: Shape) -> str | None:
        if len(formats := place.formats - {"empty"}) == 1 and formats <= DATE_FORMATS:
            return self._habits.spelling(place.path, *formats)
        middle = self._usual.quantiles(place.path, Aspect.NUMBER, 0.5) if "number" in place.types else []
        return next((name for at in middle for name in dates.spellings(round(bins.edge(at)))), None)


def _envelopes(value: Any, depth: int = DEEPEST_ENVELOPE) -> Iterator[list[str]]:
    """Each chain of keys that leads into the object."""
    for key, inner in value.items() if type(value) is dict and depth else ():
        yield [key]
        yield from ([key, *keys] for keys in _envelopes(inner, depth - 1))
