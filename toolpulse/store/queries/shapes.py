"""What a tool's requests and answers looked like over a period: JSON Schemas and a table of fields."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

from genson import SchemaBuilder

from toolpulse import paths
from toolpulse.store.queries import outcomes
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject, where

BINNED: Final = ("number", "length", "count", "latency")
SIDES: Final = ("response", "request", "call")
DIALECT: Final = "https://json-schema.org/draft/2020-12/schema"


@dataclass
class Aspect:
    """The calls in which one aspect of a field was seen, and how they divide among its outcomes."""

    calls: float = 0.0
    outcomes: dict[str, float] = dataclasses.field(default_factory=dict)

    def add(self, outcome: str | None, calls: float) -> None:
        """A stored row without an outcome holds the total."""
        if outcome is None:
            self.calls += calls
        else:
            self.outcomes[outcome] = self.outcomes.get(outcome, 0.0) + calls

    @property
    def shares(self) -> dict[str, float]:
        """Commonest first."""
        ranked = sorted(self.outcomes.items(), key=lambda item: (-item[1], item[0]))
        return {outcome: calls / self.calls for outcome, calls in ranked if self.calls and calls}

    @property
    def bins(self) -> list[tuple[float, float]]:
        """Each bin's bound and share, in rising order."""
        total = sum(self.outcomes.values())
        return sorted((float(bound), calls / total) for bound, calls in self.outcomes.items() if calls)

    def quantile(self, level: float) -> float | None:
        """The bound of the bin in which it falls."""
        reached = 0.0
        for bound, share in self.bins:
            reached += share
            if reached >= level:
                return bound
        return None


@dataclass
class FieldStats:
    side: str
    field: str | None  # None for the whole body or call
    aspects: dict[str, Aspect] = dataclasses.field(default_factory=dict)
    parent_calls: float = 0.0  # that had the object which it is a key of

    def __getitem__(self, aspect: str) -> Aspect:
        return self.aspects.get(aspect) or Aspect()

    @property
    def calls(self) -> float:
        """The calls that had this field."""
        return max((seen.calls for name, seen in self.aspects.items() if name != "presence"), default=0.0)

    @property
    def present_share(self) -> float:
        """Absence is only counted from a field's first sighting, but it was absent before that too."""
        presence = self["presence"]
        present = presence.calls - presence.outcomes.get("absent", 0.0)
        return present / max(presence.calls, self.parent_calls) if presence.calls else 1.0

    def document(self) -> dict[str, Any]:
        return {
            "side": self.side,
            "field": self.field,
            "calls": self.calls,
            "present_share": self.present_share,
            "null_share": self["type"].shares.get("null", 0.0),
            "shares": {name: aspect.shares for name, aspect in self.aspects.items()},
        }


def field_table(reader: Reader, subject: Subject, period: Period) -> list[FieldStats]:
    return tabulated(outcomes.select(reader, subject, period, "sum(calls)"))


def tabulated(rows: Iterable[Sequence[Any]]) -> list[FieldStats]:
    """From summed outcomes. Answers first, then requests, then the call itself; each in order of path."""
    table: dict[tuple[str, str | None], FieldStats] = {}
    for side, path, name, outcome, calls in rows:
        stats = table.setdefault((side, path), FieldStats(side, path))
        stats.aspects.setdefault(name, Aspect()).add(outcome, calls)
    _count_parents(list(table.values()))
    return sorted(table.values(), key=reading_order)


def _count_parents(table: list[FieldStats]) -> None:
    """An answer that is text is no object, so the oldest key beside a field says it too."""
    placed = [(stats, paths.parse(stats.field or paths.WHOLE_BODY)) for stats in table]
    objects = {(stats.side, path): stats["type"].outcomes.get("object", 0.0) for stats, path in placed}
    for stats, path in placed:
        parent = stats.side, path[:-1]
        objects[parent] = max(objects.get(parent, 0.0), stats["presence"].calls)
    for stats, path in placed:
        stats.parent_calls = objects[stats.side, path[:-1]]


def reading_order(stats: FieldStats) -> tuple[int, str]:
    return SIDES.index(stats.side), stats.field or ""


def json_schemas(reader: Reader, subject: Subject, period: Period) -> Mapping[str, dict[str, Any] | None]:
    """For each side, the schema that covers all its windows, or None where no body was seen."""
    rows = reader.rows(
        f"SELECT DISTINCT response_schema, request_schema FROM windows WHERE {where(period)}",
        subject._asdict(),
    )
    return {"response": _merge({row[0] for row in rows}), "request": _merge({row[1] for row in rows})}


def _merge(texts: set[str | None]) -> dict[str, Any] | None:
    builder = SchemaBuilder(schema_uri=DIALECT)
    schemas = sorted(filter(None, texts))
    for text in schemas:
        builder.add_schema(json.loads(text, object_hook=_spell_out_required))
    return json.loads(builder.to_json(), object_hook=_drop_empty_required) if schemas else None


def _spell_out_required(node: dict[str, Any]) -> dict[str, Any]:
    """genson omits an empty `required`, and then reads the omission as "no opinion" when it merges."""
    kinds = node.get("type")
    if kinds == "object" or (isinstance(kinds, list) and "object" in kinds):
        node.setdefault("required", [])
    return node


def _drop_empty_required(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if (key, value) != ("required", [])}
