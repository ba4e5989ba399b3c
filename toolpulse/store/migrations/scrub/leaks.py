"""What must go from each tool's stored data, and what takes its place."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from toolpulse import paths
from toolpulse.paths import ANY_KEY, Path, Segment
from toolpulse.redact import REDACTED, scrub_text
from toolpulse.redact.echoes import without
from toolpulse.redact.people import error_kind

Place = tuple[str, Path]  # a side and a field

OTHER: Final = "(other)"


def path_of(name: str | None) -> Path:
    try:
        return paths.parse(name) if name else ()
    except ValueError:  # a condition may name its field in its own way
        return (name or "",)


@dataclass
class ToolLeaks:
    secrets: set[str] = field(default_factory=set)  # to remove from any text
    # Enum values that are or may be secrets, each with a placeholder of its own.
    values: dict[Place, dict[str, str]] = field(default_factory=dict)
    # Where it is not certain which values today's rules will count, so that they must be learned again.
    uncertain: set[Place] = field(default_factory=set)
    data_keys: set[Place] = field(default_factory=set)  # fields whose own key must go
    shape_only: bool = False

    def hide(self, place: Place, values: Iterable[str]) -> None:
        for value in sorted(values):
            hidden = self.values.setdefault(place, {})
            hidden.setdefault(value, f"{REDACTED} {len(hidden) + 1}" if hidden else REDACTED)

    def path(self, side: str, path: Path, instead: Segment = ANY_KEY) -> Path:
        return tuple(
            instead if (side, path[: depth + 1]) in self.data_keys else segment
            for depth, segment in enumerate(path)
        )

    def field_name(self, side: str, name: str | None) -> str | None:
        old = path_of(name) if self.data_keys else ()
        return name if (new := self.path(side, old)) == old else paths.render(new)

    def error(self, text: str) -> str:
        return error_kind(text) if self.shape_only else self.quotation(text)

    def quotation(self, text: str) -> str:
        """For text that the tool or its caller wrote."""
        return scrub_text(without(text, self.secrets))

    def without_data_keys(self, text: str) -> str:
        """For a sentence or a query that names fields."""
        for side, path in sorted(self.data_keys, key=lambda place: -len(place[1])):
            key = str(path[-1])
            if key in text or "'" in key or json.dumps(key)[1:-1] in text:
                old, new = paths.render(path) or "", paths.render(self.path(side, path)) or ""
                for mark, name in (("`", old), ("'", old.replace("'", "''")), (" ", old)):
                    for ending in (mark, ".", "["):
                        text = text.replace(mark + name + ending, mark + new + ending)
        return text


class Leaks:
    def __init__(self, renamed: dict[str, str]) -> None:
        self._renamed = renamed  # each earlier name of a tool, with its name today
        self._tools: dict[str, ToolLeaks] = defaultdict(ToolLeaks)

    def current(self, tool: str) -> str:
        return self._renamed.get(tool, tool)

    def of(self, tool: str) -> ToolLeaks:
        return self._tools[self.current(tool)]
