"""Learns which format a tool answers in, and reads its answers in that format alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Final

import msgspec

from toolpulse.answers.formats import is_html
from toolpulse.calls import UNKNOWN, Call, Parsed, Reading
from toolpulse.findings import ADOPTION
from toolpulse.paths import is_data_key
from toolpulse.readers.registry import HTML, JSON, READERS, TEXT, parses

REMEMBERED: Final = 32  # answers
CLEAR_SHARE: Final = 0.75  # that ends the trial early
LONGEST_TRIAL: Final = 200  # answers
LEAST_SHARE: Final = 0.25  # for a format to be chosen, since errors and "no results" are often plain text
KEPT_SHARE: Final = 0.1
JSON_WEIGHT: Final = 3  # JSON is no guess, so it wins over a reader that has up to three times its share
MOST_LISTS: Final = 200


class ToolFormat(msgspec.Struct, dict=True):
    name: str | None = None  # a reader's, or JSON, TEXT or HTML
    trial: dict[str, int] | None = {}  # the answers in each format, while the format may change at once
    recent: list[str] = []  # the formats of the latest answers
    outnumbered_since: float | None = None
    lists: list[str] = []  # the places where one item is a list of one, in the reader's own terms

    def __post_init__(self) -> None:
        self.fixed: str | None = None  # by a setting or a pin
        self.version = 0  # rises with every change

    def settle(self, name: str) -> None:
        self.name, self.trial, self.recent = name, None, [name] * REMEMBERED

    def fix(self, name: str | None, lists: list[str] | None = None) -> None:
        """Take the format from a setting, or with its `lists` from a pin. None goes back to learning it."""
        self.fixed = name
        if name and lists is not None:
            self.settle(name)
            self.lists = lists

    def read(self, calls: Sequence[Call]) -> Counter[str]:
        """Give the calls their `reading`. Returns how many answers were refused, by reason."""
        refused: Counter[str] = Counter()
        settled = self.trial is None and self.recent.count(JSON) == REMEMBERED
        only_json = settled and self.name == JSON and self.fixed in (None, JSON)
        if only_json and not any(type(call.response) is str for call in calls):
            return refused
        for call in calls:
            if call.response is not UNKNOWN and not call.failed and (reason := self._read(call)):
                refused[reason] += 1
        return refused

    def _read(self, call: Call) -> str | None:
        answer, before = call.response, self.name
        if self.fixed:
            self.name = self.fixed
        parsed = None
        if type(answer) is not str:
            found = JSON if answer and type(answer) in (dict, list) else None
        elif not answer.strip():
            found = None
        else:
            sent = call.parses  # by a fleet's sender, which has masked the text
            found, parsed = self._choose(
                parses(answer, self.name) if sent is None else sorted(sent.items(), key=self._precedence)
            )
            found = HTML if found == TEXT and is_html(answer) else found
        if found:
            self._note(found, call.time)
        if self.name != before:
            self.version += 1
            self.lists = self.lists if self.fixed else []
        value = self._with_lists(parsed.value) if parsed and found == self.name else None
        if self.name != JSON or before != JSON or found not in (JSON, None):
            call.reading = Reading(found, self.name or TEXT, value, self.name != before, bool(self.fixed))
        return parsed.refused if parsed and self.name != JSON else None

    def _precedence(self, entry: tuple[str, Parsed]) -> tuple[bool, int]:
        names = list(READERS)
        return entry[0] != self.name, names.index(entry[0]) if entry[0] in names else len(names)

    def _choose(self, candidates: Iterable[tuple[str, Parsed]]) -> tuple[str | None, Parsed | None]:
        """The tool's own reader needn't be sure. The format of an answer that was refused is unknown."""
        for name, parsed in candidates:
            if parsed.refused:
                return None, parsed
            if name in READERS and (parsed.sure or name == self.name):
                return name, parsed
        return TEXT, None

    def _note(self, found: str, time: float) -> None:
        if self.trial is None and found == self.name and self.recent.count(found) == REMEMBERED:
            return
        self.version += 1
        self.recent = [*self.recent, found][-REMEMBERED:]
        if self.trial is not None:
            self.trial[found] = self.trial.get(found, 0) + 1
            self.name = self.fixed or self._likeliest(self.trial)
            own, answers = self.trial.get(self.name, 0), sum(self.trial.values())
            if own >= max(REMEMBERED, CLEAR_SHARE * answers) or answers >= LONGEST_TRIAL:
                self.trial = None
            return
        counts = Counter(self.recent)
        in_use = self.name not in (TEXT, HTML) and counts[self.name or TEXT] >= KEPT_SHARE * REMEMBERED
        if self.fixed or in_use or (likeliest := self._likeliest(counts)) == self.name:
            self.outnumbered_since = None
            return
        self.outnumbered_since = self.outnumbered_since or time
        # Until the finding about the change is adopted, the tool may be mended and need its old fields.
        if found == likeliest and time - self.outnumbered_since >= ADOPTION["page"]:
            self.name, self.outnumbered_since = likeliest, None

    def _likeliest(self, counts: dict[str, int]) -> str:
        least = LEAST_SHARE * sum(counts.values())
        weights = {
            name: count * (JSON_WEIGHT if name == JSON else 1)
            for name, count in counts.items()
            if name not in (TEXT, HTML) and count >= (least / 2 if name == self.name else least)
        } or counts
        return max(weights, key=lambda name: (weights[name], name == self.name))

    def _with_lists(self, value: object) -> object:
        reader = READERS.get(self.name or TEXT)
        if value is None or reader is None or not (reader.lists_in and reader.with_lists):
            return value
        if self.trial is not None:  # later, one odd answer would move the tool's fields for good
            seen = {place for place in reader.lists_in(value) if not is_data_key(place)}
            self.lists = sorted(seen.union(self.lists))[:MOST_LISTS]
        return reader.with_lists(value, self.lists)
