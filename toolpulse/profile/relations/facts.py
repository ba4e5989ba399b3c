"""One answered call, as relations read it. Nothing is looked up until it is asked for."""

from collections import deque
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, Final

from toolpulse.calls import Call
from toolpulse.paths import ANY_KEY, FIRST_COLUMN, ITEM, Path, Segment, is_column
from toolpulse.profile.arguments import arguments_of
from toolpulse.profile.relations.values import number_of, times_of
from toolpulse.profile.vocabulary import Field

END_ITEMS: Final = 20  # of a longer list, so many are read from each end
MOST_VALUES: Final = 120  # of one field
MOST_LISTS: Final = 4  # at one path, where lists lie within a list
MOST_FIELDS: Final = 64  # outermost first
DEEPEST: Final = 6

Quantities = list[float | None]


class Facts:
    def __init__(self, call: Call, read: Any = None) -> None:
        """`read` are the fields of an answer that is text."""
        self.call, self.time = call, call.time
        self.answer = call.response if read is None else read
        self.is_partial = False  # the middle of some list was left out
        self.derived: dict[str, Any] = {}  # what several relations of one kind share
        self._values: dict[Path, list[Any]] = {(): [self.answer]}
        self._quantities: dict[Path, Quantities] = {}

    @cached_property
    def arguments(self) -> dict[Path, Any]:
        return arguments_of(self.call)

    @cached_property
    def sorted_arguments(self) -> list[tuple[Path, Any]]:
        return sorted(self.arguments.items(), key=lambda item: str(item[0]))

    @cached_property
    def whole_arguments(self) -> set[float]:
        """The arguments that could be a number of items."""
        numbers = map(number_of, self.arguments.values())
        return {number for number in numbers if number and type(number) is int and number > 0}

    def asked_as(self, other: "Facts") -> "Facts":
        """This answer, as if it had come to the other call's arguments."""
        mixed = Facts(self.call, self.answer)
        mixed.arguments, mixed.is_partial = other.arguments, self.is_partial
        mixed._values, mixed._quantities = self._values, self._quantities
        return mixed

    def values(self, path: Path) -> list[Any]:
        """One for each record, with None where it has none, so that the fields of a record line up."""
        found = self._values.get(path)
        if found is None:
            found = self._values[path] = self._step(self.values(path[:-1]), path[-1])
        return found

    def given(self, path: Path) -> list[Any]:
        return [value for value in self.values(path) if value is not None]

    def quantities(self, path: Path) -> Quantities:
        """The values as numbers, or else as times."""
        if path not in self._quantities:
            self._quantities[path] = quantities_of(self.values(path), self.time)
        return self._quantities[path]

    def lists(self, path: Path) -> list[list[Any]]:
        """A field's values, for each of the innermost lists that hold it."""
        outer = list_of(path)
        lists = self.values(outer)
        if len(lists) == 1:
            return [self.values(path)]
        found = []
        for each in lists[:MOST_LISTS]:
            nodes = [each]
            for segment in (ITEM, *path[len(outer) + 1 :]):
                nodes = self._step(nodes, segment)
            found.append(nodes)
        return found

    def _step(self, nodes: list[Any], segment: Segment) -> list[Any]:
        if isinstance(segment, str):
            return [node.get(segment) if type(node) is dict else None for node in nodes]
        if is_column(segment):
            at = segment - FIRST_COLUMN
            return [node[at] if type(node) is list and len(node) > at else None for node in nodes]
        found: list[Any] = []
        for node in nodes:
            if len(found) >= MOST_VALUES:
                self.is_partial = True
                break
            if type(node) is (list if segment == ITEM else dict):
                items = list(node.values()) if isinstance(node, dict) else node
                if len(items) > 2 * END_ITEMS:
                    items, self.is_partial = items[:END_ITEMS] + items[-END_ITEMS:], True
                found += items
        return found


class Survey:
    """The fields of one answer that relations can be about."""

    def __init__(self, facts: Facts, root: Field) -> None:
        self.scalars: list[Path] = []
        self.lists: list[Path] = []
        self.maps: list[Path] = []
        self.passed_over = 0
        waiting = deque([root])
        while waiting:
            field = waiting.popleft()
            if field.secret or field.born > facts.time or not (values := facts.given(field.path)):
                continue
            if len(self.scalars) + len(self.lists) >= MOST_FIELDS or len(field.path) > DEEPEST:
                self.passed_over += 1
            elif type(values[0]) not in (list, dict):
                self.scalars.append(field.path)
            else:
                is_row = any(map(is_column, field.children))
                if not is_row:
                    (self.lists if type(values[0]) is list else self.maps).append(field.path)
                children = (child for name, child in field.children.items() if not is_row or name != ITEM)
                waiting += sorted(children, key=lambda child: (child.born, str(child.path[-1])))
        self.quantities = [
            path for path in self.scalars if has_all(facts.quantities(path), facts.values(path))
        ]


def quantities_of(values: list[Any], now: float) -> Quantities:
    numbers = list(map(number_of, values))
    return times_of(values, now) if numbers.count(None) == len(numbers) else numbers


def has_all(quantities: Quantities, values: list[Any]) -> bool:
    return quantities.count(None) == values.count(None)


@lru_cache(maxsize=4096)
def record_of(path: Path) -> Path:
    """The innermost item of a list or a map that holds the field, or else the whole answer."""
    places = [at for at, segment in enumerate(path) if segment in (ITEM, ANY_KEY)]
    return path[: places[-1] + 1] if places else ()


def list_of(path: Path) -> Path:
    return record_of(path)[:-1]


def in_lists(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if record_of(path)[-1:] == (ITEM,)]
