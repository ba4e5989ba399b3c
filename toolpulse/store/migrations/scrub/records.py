"""Scrubs findings, and all else in the state that quotes a tool, wherever in a saved record they lie."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any, Final

from toolpulse.redact import scrub_text, scrub_url
from toolpulse.redact.echoes import without
from toolpulse.redact.passwords import without_passwords
from toolpulse.redact.urls import URL
from toolpulse.store.migrations.scrub.leaks import Leaks, Place, ToolLeaks, path_of

_JSON_COLUMNS: Final = {
    "incidents": "body",
    "journal": "report",
    "alert_members": "incident",
    "outbox": "message",
    "probes": "body",
    "probe_runs": "body",
    "health_notes": "value",
}
# By their keys in format 1's records.
_SENTENCES: Final = frozenset(
    {
        "summary",
        "before",
        "after",
        "title",
        "story",
        "headline",
        "origin_reason",
        "question",
        "expected",
        "topic",
    }
)
_QUOTATIONS: Final = frozenset({"answer", "got", "message", "excerpt"})
_BY_OUTCOME: Final = frozenset({"normal", "bad", "calm", "window", "counts", "baseline", "observed"})


def scrub(db: sqlite3.Connection, leaks: Leaks) -> None:
    def rewrite(table: str, column: str, function: Any, *further: str) -> None:
        db.create_function("scrubbed", 1 + len(further), function)
        new = f"scrubbed({', '.join([column, *further])})"
        db.execute(f"UPDATE {table} SET {column} = {new} WHERE {column} NOT NULL AND {column} IS NOT {new}")

    for table, column in _JSON_COLUMNS.items():
        rewrite(table, column, lambda text: text and scrubbed_json(text, leaks))
    rewrite("health_errors", "message", scrub_text)
    rewrite("health_errors", "topic", without_passwords)
    folded = db.execute("SELECT id, tool, side, old, new FROM aliases WHERE tool NOT NULL").fetchall()
    for number, tool, side, *names in folded:
        old, new = (leaks.of(tool).field_name(side, name) for name in names)
        db.execute("UPDATE aliases SET old = ?, new = ? WHERE id = ?", (old, new, number))
    db.execute("DELETE FROM aliases WHERE old = new")


def scrubbed_json(text: str, leaks: Leaks) -> str:
    old = json.loads(text)
    new = Scrubber(leaks).record(old)
    return text if new == old else json.dumps(new, separators=(",", ":"))


def sentence(text: str, tools: Sequence[ToolLeaks]) -> str:
    """For ToolPulse's own words, in which ids and paths must stay."""
    for leaks in tools:
        values = (value for hidden in leaks.values.values() for value in hidden)
        text = without(leaks.without_data_keys(text), {*leaks.secrets, *values})
    return URL.sub(lambda url: scrub_url(url[0]), without_passwords(text))


class Scrubber:
    def __init__(self, leaks: Leaks, signals: Mapping[int, Place] | None = None) -> None:
        """`signals` are those of the tool whose checkpoint this is."""
        self._leaks, self._signals = leaks, signals or {}

    def record(self, value: Any, tool: str = "", place: Place | None = None) -> Any:
        if type(value) is list:
            return [self.record(item, tool, place) for item in value]
        if type(value) is not dict:
            return value
        if type(value.get("tool")) is str:
            tool = value["tool"]
        if type(value.get("signal")) is int:
            place = self._signals.get(value["signal"])
        elif type(value.get("side")) is str and "field" in value:
            place = (value["side"], path_of(value["field"]))
        return {key: self._member(key, item, value, tool, place) for key, item in value.items()}

    def _member(self, key: Any, item: Any, owner: dict[Any, Any], tool: str, place: Place | None) -> Any:
        leaks = self._leaks.of(tool)
        hidden = leaks.values.get(place, {}) if place else {}
        if type(item) is dict and key in _BY_OUTCOME:
            return {hidden.get(outcome, outcome): self.record(count) for outcome, count in item.items()}
        if type(item) is dict and key == "records":  # a contract's breaches, by side, field and rule
            return {leaks.without_data_keys(name): self.record(each, tool) for name, each in item.items()}
        if type(item) is list and key in ("outcomes", "covers", "gathers"):
            single = {"outcomes": "outcome", "covers": "field", "gathers": "after"}[key]
            return [self._member(single, each, owner, tool, place) for each in item]
        if type(item) is not str:
            return self.record(item, tool, place)
        if key in _SENTENCES:
            # An incident may gather the findings of a wrapper and of the tool that it wraps.
            others = [self._leaks.of(finding["tool"]) for finding in owner.get("findings", ())]
            is_name = key in ("before", "after") and place and owner.get("kind") in ("renamed", "moved")
            return sentence(
                leaks.field_name(place[0], item) or "" if is_name and place else item, [leaks, *others]
            )
        if key in _QUOTATIONS or (key == "example" and item.startswith("status ")):
            return leaks.quotation(item)
        match key:
            case "example":
                return leaks.error(item)
            case "outcome":
                return hidden.get(item, item)
            case "field" if place:
                return leaks.field_name(place[0], item)
            case "sql" | "key":
                return leaks.without_data_keys(item)
            case "url":
                return scrub_url(item)
        return item
