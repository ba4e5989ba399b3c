"""A mapping that stays within a budget by forgetting what was written longest ago."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """An entry costs its `weight` of the budget. `evicted` hears of each that makes way for a newer one."""

    def __init__(
        self,
        budget: int,
        entries: Iterable[tuple[str, Value]] = (),
        weight: Callable[[Value], int] = lambda value: 1,
        evicted: Callable[[Value], object] = lambda value: None,
    ) -> None:
        self._room = budget
        self._weight = weight
        self._evicted = evicted
        self._entries: OrderedDict[str, tuple[Value, int]] = OrderedDict()
        for key, value in entries:
            self.put(key, value)

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def get(self, key: str) -> Value | None:
        return self._entries[key][0] if key in self._entries else None

    def put(self, key: str, value: Value) -> None:
        self.pop(key)
        weight = self._weight(value)
        self._entries[key] = (value, weight)
        self._room -= weight
        while self._room < 0:
            oldest, weight = self._entries.popitem(last=False)[1]
            self._room += weight
            self._evicted(oldest)

    def pop(self, key: str) -> Value | None:
        if key not in self._entries:
            return None
        value, weight = self._entries.pop(key)
        self._room += weight
        return value

    def items(self) -> list[tuple[str, Value]]:
        """A copy, oldest first."""
        return [(key, value) for key, (value, _) in self._entries.items()]

    def take(self, wanted: Callable[[Value], bool]) -> list[Value]:
        """Removes and returns the values that are wanted."""
        taken = [(key, value) for key, value in self.items() if wanted(value)]
        for key, _ in taken:
            self.pop(key)
        return [value for _, value in taken]
