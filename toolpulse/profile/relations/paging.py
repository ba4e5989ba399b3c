"""The answer follows its arguments, and a list is as long as was asked or as the answer says."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Final

from toolpulse.answers.contents import contents
from toolpulse.paths import Path
from toolpulse.profile.relations.facts import Facts, record_of
from toolpulse.profile.relations.interface import BROKEN, HELD, Kind, Memory, Relation, Sample, Witness
from toolpulse.profile.relations.values import checksum, days_of, is_day, number_of
from toolpulse.wording import count

REMEMBERED_REQUESTS: Final = 48
MOST_FOLLOWED: Final = 6
LATEST_LISTS: Final = 12
SHORTEST_FRAME: Final = 4  # lines, for a text's first and last to be its heading and footer

_LONGEST: Final = -1  # its place in a memory
_LIMIT_NAME = re.compile(
    r"limit|per_?page|size|^max|count|^top|^num|^(?:n|k|first|take|rows)$", re.IGNORECASE
)
_OF_THE_CALL = re.compile(
    r"(?:request|trace|query|search)_?id|took|elapsed|duration|latency|_ms$", re.IGNORECASE
)


class Follows(Kind):
    """Two calls that differ only in one argument get different answers."""

    name: ClassVar[str] = "follows"
    wording: ClassVar[str] = "the answer {no_longer}follows {argument}"
    terms: ClassVar[tuple[str, ...]] = ("argument",)
    tolerance: ClassVar[float] = 0.3  # a filter may have nothing to remove
    least_rise: ClassVar[float] = 0.5

    def propose(self, sample: Sample) -> Iterator[Relation]:
        return (Relation(self.name, argument=argument) for argument in sample.facts.arguments)

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        if (answer := _substance(facts)) is None:
            return None
        # The first page often has no offset, so an argument that is left out is one more value.
        request = checksum([item for item in facts.sorted_arguments if item[0] != relation.argument]) >> 8
        asked = checksum(facts.arguments.get(relation.argument or ())) & 0xFF
        earlier = memory.pop(request, None)
        memory[request] = answer << 8 | asked
        if len(memory) > REMEMBERED_REQUESTS:
            del memory[next(iter(memory))]
        if earlier is None or earlier & 0xFF == asked:
            return None
        return BROKEN if earlier >> 8 == answer else HELD

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        return Witness(facts.time)

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        return sum(other.kind == self.name for other in others) >= MOST_FOLLOWED

    def detail(self, relation: Relation, facts: Facts) -> str:
        return "different values get the same answer"


class Limit(Kind):
    """A list never passes its limit, and short ones don't all stop at one length.

    A short list alone says nothing, since there may have been no more to list.
    """

    name: ClassVar[str] = "limit"
    wording: ClassVar[str] = "the length of {field} {no_longer}follows {argument}"
    terms: ClassVar[tuple[str, ...]] = ("argument",)

    def propose(self, sample: Sample) -> Iterator[Relation]:
        facts = sample.facts
        for argument, asked in facts.arguments.items():
            if (limit := number_of(asked)) in facts.whole_arguments:
                for path in sample.survey.lists:
                    if _is_named_a_limit(argument) or _longest(facts, path) == limit:
                        yield Relation(self.name, path, argument=argument)

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        limit, size = number_of(facts.arguments.get(relation.argument or ())), _longest(facts, relation.field)
        if not limit or limit < 0 or not size:
            return None
        longest = memory.pop(_LONGEST, 0)
        request = checksum(list(facts.arguments.values())) >> 16
        memory.pop(request, None)
        memory[request] = size if size < limit else -size  # below zero for a list that was not short
        if len(memory) > LATEST_LISTS:
            del memory[next(iter(memory))]
        sizes = list(memory.values())
        memory[_LONGEST] = max(longest, size) if size == limit else longest
        if size >= limit:
            return HELD if size == limit else BROKEN
        is_cut = size < longest and size == max(map(abs, sizes)) and 2 * sizes.count(size) >= LATEST_LISTS
        return BROKEN if is_cut else None

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        differs = _longest(facts, relation.field) != _longest(before, relation.field)
        return Witness(facts.time) if differs or _is_named_a_limit(relation.argument or ()) else None

    def detail(self, relation: Relation, facts: Facts) -> str:
        limit, size = number_of(facts.arguments.get(relation.argument or ())), _longest(facts, relation.field)
        return "it has more items" if size > (limit or 0) else f"it stops at {count(size, 'item')}"


class Length(Limit):
    """A list always has just as many items as were asked for."""

    name: ClassVar[str] = "length"
    wording: ClassVar[str] = "{field} {no_longer}has as many items as {argument} asks for"
    least_rise: ClassVar[float] = 0.5

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        limit, size = number_of(facts.arguments.get(relation.argument or ())), _longest(facts, relation.field)
        if not limit or not size:
            return None
        if size == limit:
            memory[_LONGEST] = max(memory.get(_LONGEST, 0), size)
            return HELD
        # Nothing is known of how the tool answers a larger limit.
        return None if limit > size >= memory.get(_LONGEST, size + 1) else BROKEN

    def detail(self, relation: Relation, facts: Facts) -> str:
        limit, size = number_of(facts.arguments.get(relation.argument or ())), _longest(facts, relation.field)
        return f"it has {'more' if size > (limit or 0) else 'fewer'}"


class Counts(Kind):
    """A field is a list's length, or the total of which the list is one page."""

    name: ClassVar[str] = "count"
    wording: ClassVar[str] = "the length of {field} {no_longer}agrees with {other}"
    terms: ClassVar[tuple[str, ...]] = ("other",)

    def propose(self, sample: Sample) -> Iterator[Relation]:
        facts = sample.facts
        for path in sample.survey.lists:
            for other in sample.survey.quantities:
                if record_of(other) == record_of(path) and type(facts.quantities(other)[0]) is int:
                    yield Relation(self.name, path, other)

    def check(self, relation: Relation, facts: Facts, memory: Memory) -> float | None:
        pairs = zip(facts.values(relation.field), facts.quantities(relation.other or ()), strict=False)
        sizes = [(len(items), total) for items, total in pairs if type(items) is list and total is not None]
        longest = memory[_LONGEST] = max([memory.get(_LONGEST, 0), *(size for size, _ in sizes)])
        told = [size != total for size, total in sizes if not _is_a_page(size, total, longest, facts)]
        return sum(told) / len(told) if told else None

    def witness(self, relation: Relation, facts: Facts, before: Facts) -> Witness | None:
        differs = _longest(facts, relation.field) != _longest(before, relation.field)
        return Witness(facts.time) if differs else None

    def is_implied(self, relation: Relation, others: Sequence[Relation]) -> bool:
        return sum((other.kind, other.field) == (self.name, relation.field) for other in others) > 1


def _is_a_page(size: int, total: float, longest: int, facts: Facts) -> bool:
    """Whether a list is short of its total because it is a full page, the last page, or past the last."""
    if size >= total:
        return False
    steps, before = facts.whole_arguments, total - size
    if size == longest or size in steps or before in steps or before + 1 in steps:
        return True
    if not size:
        return any(first * second >= total for first in steps for second in (1, longest, *steps))
    return any(
        before == step * page
        for step in (longest, *steps)
        for n in steps
        for page in (n - 1, n)
        if step > size
    )


def _longest(facts: Facts, path: Path) -> int:
    return max((len(items) for items in facts.values(path) if type(items) is list), default=0)


def _is_named_a_limit(argument: Path) -> bool:
    return _LIMIT_NAME.search(str(argument[-1])) is not None


def _substance(facts: Facts) -> int | None:
    """A checksum of the answer without what merely repeats the request or marks the call.

    None if it is empty.
    """
    if Follows.name not in facts.derived:
        answer = facts.answer
        if type(answer) is str:
            lines = answer.strip().splitlines()
            rest: Any = lines[1:-1] if len(lines) >= SHORTEST_FRAME else lines
        else:
            rest = (
                None if contents(answer).empty else _without_trimmings(answer, list(facts.arguments.values()))
            )
        facts.derived[Follows.name] = checksum(rest) >> 8 if rest else None
    substance: int | None = facts.derived[Follows.name]
    return substance


def _without_trimmings(value: Any, asked: list[Any], depth: int = 0) -> Any:
    """The longest list of records, or else the members that are no echo, time or id of the call."""
    if type(value) is not dict or depth > 2:
        return value
    members = {
        key: _without_trimmings(member, asked, depth + 1)
        for key, member in value.items()
        if type(member) in (list, dict) or not _is_trimming(key, member, asked)
    }
    lists = [
        each for each in members.values() if type(each) is list and each and type(each[0]) in (dict, list)
    ]
    return max(lists, key=len) if lists else members


def _is_trimming(key: str, value: Any, asked: list[Any]) -> bool:
    is_time = not is_day(value) and bool(days_of(value))
    return is_time or value in asked or str(value) in asked or _OF_THE_CALL.search(key) is not None
