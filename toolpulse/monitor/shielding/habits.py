"""What no baseline holds of a healthy tool, and the shield needs: how it spells dates and lays out text."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Final

import msgspec

from toolpulse.answers.formats import FORMATS, format_numbers
from toolpulse.calls import HOUR, UNKNOWN, Call
from toolpulse.paths import Path
from toolpulse.profile.vocabulary import Aspect, Vocabulary
from toolpulse.shield import dates
from toolpulse.shield.steps import field_name, values_at
from toolpulse.shield.symptoms import features

DATE_FORMATS: Final = frozenset(name for name in FORMATS if "date" in name)
FIRST_CALLS: Final = 32  # are all looked at, and after them one in each stretch
STRETCH: Final = 4 * HOUR
MOST_DATE_FIELDS: Final = 64
MOST_SPELLINGS: Final = 8
DATES_PER_ANSWER: Final = 4
LONGEST_DATE: Final = 64  # characters
MEMORY: Final = 500  # dates


class Habits(msgspec.Struct):
    calls: int = 0
    stretch: float = 0.0
    spellings: dict[str, dict[str, int]] = {}  # how many dates each could have written, by format and field
    text_format: str | None = None
    frame: list[str] = []  # the features that every ordinary text in that format has had

    def wanted(self, calls: Sequence[Call]) -> list[int]:
        """The positions of the calls to learn from, which must all lie in one window."""
        stretch = calls[0].time // STRETCH
        if not (room := max(FIRST_CALLS - self.calls, stretch > self.stretch)):
            return []
        answered = (at for at, call in enumerate(calls) if call.response is not UNKNOWN and not call.failed)
        chosen = list(islice(answered, room))
        if chosen:
            self.calls, self.stretch = self.calls + len(chosen), stretch
        return chosen

    def learn_dates(self, answer: object, date_fields: list[Path]) -> None:
        for path in date_fields:
            name = field_name(path)
            for text in islice((v for v in values_at(answer, path) if type(v) is str), DATES_PER_ANSWER):
                if len(text) <= LONGEST_DATE and (found := _date_spellings(text)):
                    self._count(f"{found[0]} {name}", found[1])

    def learn_text(self, text: str, text_format: str) -> None:
        found = features(text)
        self.frame = sorted(found.intersection(self.frame) if text_format == self.text_format else found)
        self.text_format = text_format

    def spelling(self, path: Path, text_format: str) -> str | None:
        """None while another would have written the same dates, as `MM/DD/YYYY` does `DD/MM/YYYY`."""
        counts = self.spellings.get(f"{text_format} {field_name(path)}", {})
        best = [name for name, count in counts.items() if count == max(counts.values())]
        return best[0] if len(best) == 1 else "YYYY-MM-DD" if text_format == "date" else None

    def _count(self, key: str, spellings: list[str]) -> None:
        counts = self.spellings.setdefault(key, {})
        for name in spellings:
            if name in counts or len(counts) < MOST_SPELLINGS:
                counts[name] = counts.get(name, 0) + 1
        if sum(counts.values()) > MEMORY:
            self.spellings[key] = {name: count // 2 for name, count in counts.items() if count > 1}


@lru_cache(maxsize=1024)  # a polled feed repeats its dates
def _date_spellings(text: str) -> tuple[str, list[str]] | None:
    """Its format and its spellings, if it is a date."""
    name = FORMATS[format_numbers([text])[0]]
    return (name, dates.spellings(text)) if name in DATE_FORMATS else None


def date_fields(vocabulary: Vocabulary) -> list[Path]:
    fields = (
        field.path
        for field in (() if vocabulary.reader else vocabulary.root("response").descendants())
        if (formats := field.signals.get(Aspect.FORMAT)) and not DATE_FORMATS.isdisjoint(formats.cells)
    )
    return list(islice(fields, MOST_DATE_FIELDS))
