"""Says how the answers of one baseline differ from another's, in ways that would break a parser."""

from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Final

from toolpulse import paths
from toolpulse.baseline.pins import Pin, PinnedField

REQUIRED_BELOW: Final = 0.01  # of calls without the field
ALIKE_NAMES: Final = 0.4

Fields = Mapping[paths.Path, PinnedField]


def name_likeness(first: object, second: object) -> float:
    return SequenceMatcher(None, str(first).lower(), str(second).lower()).ratio()


def shape_differences(old: Pin, new: Pin) -> list[str]:
    """Outermost first. What lies within a field that is gone or has another type is no news of its own."""
    before, after = ({paths.parse(name): field for name, field in pin.response.items()} for pin in (old, new))
    differences = []
    for path in sorted(before, key=len):
        was, now, name = before[path], after.get(path), _name(path)
        if now and _types(was) and _types(now) and not _types(was) & _types(now):
            types = (" or ".join(sorted(_types(field))) for field in (was, now))
            moved = _successor(path, was, before, after, among_children=True)
            change = "changed from {} to {}".format(*types)
            differences.append(f"{name} moved to {_name(moved)}" if moved else f"{name} {change}")
        elif not now and _is_required(path, was) and "object" in _types(after.get(path[:-1])):
            successor = _successor(path, was, before, after)
            verb = "was renamed" if successor and successor[:-1] == path[:-1] else "moved"
            differences.append(f"{name} {verb} to {_name(successor)}" if successor else f"{name} is missing")
    return differences


def _successor(
    path: paths.Path, was: PinnedField, before: Fields, after: Fields, among_children: bool = False
) -> paths.Path | None:
    """A new field of the same type: its only such child, or else one with its name, or a sibling like it."""
    fresh = [other for other in after if other and other not in before and _types(after[other]) & _types(was)]
    if among_children:
        children = [other for other in fresh if other[:-1] == path]
        return children[0] if len(children) == 1 else None
    siblings = [other for other in fresh if other[:-1] == path[:-1]]
    best = max(siblings, key=lambda other: name_likeness(path[-1], other[-1]), default=None)
    alike = best if best and name_likeness(path[-1], best[-1]) >= ALIKE_NAMES else None
    return next((other for other in fresh if other[-1] == path[-1]), alike)


def _is_required(path: paths.Path, field: PinnedField) -> bool:
    return bool(path) and isinstance(path[-1], str) and field.absent < REQUIRED_BELOW


def _types(field: PinnedField | None) -> set[str]:
    return {name for name in field.types if name != "null"} if field else set()


def _name(path: paths.Path) -> str:
    return f"`{paths.render(path)}`" if path else "the answer"
