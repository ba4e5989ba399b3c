"""What differs between a call's old answers and its new ones, where they are text."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, groupby
from typing import Any, Final, NamedTuple

from toolpulse import wording
from toolpulse.answers.formats import is_html
from toolpulse.answers.marks import Mark, is_garbled, marks
from toolpulse.answers.templates import MASK, Template, template
from toolpulse.compare.fields import field_changes
from toolpulse.compare.records import BREAK, Change, quoted
from toolpulse.detect.phrases import listed
from toolpulse.paths import ITEM, render
from toolpulse.readers.registry import HTML, READERS, TEXT, TITLES, parses

MOST_LINES: Final = 2000
LONGEST_LINE: Final = 1000
MOST_PAIRED: Final = 30  # lines that went, and lines that came, among which the likest are paired
FEWEST_ITEMS: Final = 3  # lines of one layout that make a list

_WORD = re.compile(r"[+-]?\w(?:\S*\w)?")
_CLOCK = re.compile(
    r"\d{4}-\d\d-\d\d(?:T(?=\d))?|\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?"
    r"|\b(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b"
)


class _Line(NamedTuple):
    words: Template
    layout: tuple[str, ...]  # its punctuation, with a `w` for each run of words


def format_of(text: str) -> str:
    return HTML if is_html(text) else next((name for name, parsed in parses(text) if parsed.sure), TEXT)


def read_as(name: str, text: str) -> Any:
    """The fields of a text, or None if it is not in that format."""
    found, parsed = next(parses(text, name), (None, None))
    return parsed.value if parsed and found == name else None


def text_changes(olds: list[str], news: list[str], arguments: Any) -> list[Change]:
    if all(map(is_garbled, news)) and not any(map(is_garbled, olds)):
        return [Change("garbled", BREAK, "the answer's text is garbled")]
    was, now = set(map(format_of, olds)), set(map(format_of, news))
    name = min(was) if len(was) == 1 else TEXT
    if name in READERS:
        values = [value for new in news if (value := read_as(name, new)) is not None]
        if values and (name in now or now == {TEXT} or not READERS[name].ordered):
            return _read_changes(name, olds, news, values, arguments)
    if len(was) == 1 and not was & now and (name != TEXT or now == {HTML}):
        before, after = TITLES[name], " or ".join(sorted(TITLES[each] for each in now))
        return [
            Change(
                "format", BREAK, f"the answer changed format from {before} to {after}", None, before, after
            )
        ]
    return list(_lost_marks(olds, news)) or list(_line_changes(olds, news, arguments))


def _read_changes(
    name: str, olds: list[str], news: list[str], after: list[Any], arguments: Any
) -> list[Change]:
    reader, before = READERS[name], [read_as(name, old) for old in olds]
    if reader.lists_in and reader.with_lists:
        lists = sorted(set().union(*map(reader.lists_in, (*before, *after))))
        before, after = ([reader.with_lists(value, lists) for value in side] for side in (before, after))
    found = field_changes(before, after, {})
    if reader.ordered and not any(change.kind == "missing" for change in found):
        found += _moved_columns(before[0], after[0])
    if found:
        return found
    # The fields are the same, so what is left is how they are set out, and the words around them.
    around = _line_changes(olds, news, arguments)
    return [
        each._replace(severity="warning") if reader.typed else each for each in around if each.kind != "value"
    ]


def _moved_columns(old: Any, new: Any) -> Iterator[Change]:
    was, now = (list(table[0]) if table and type(table[0]) is dict else [] for table in (old, new))
    for place, name in enumerate(was, start=1):
        if name in now and (moved := now.index(name) + 1) != place:
            field = render((ITEM, name))
            summary = f"`{field}` moved from column {place} to {moved}"
            yield Change("column_moved", BREAK, summary, field, str(place), str(moved))
            return


def _lost_marks(olds: list[str], news: list[str]) -> Iterator[Change]:
    before, after = [marks(old) for old in olds], [marks(new) for new in news]
    gone, came = _only_in(before, after), _only_in(after, before)
    if gone:
        nouns, many = {mark.noun for mark in gone}, len(gone) > 1
        was, now = ([quoted(mark.name)[1:-1] for mark in each] for each in (gone, came))
        summary = f"the {min(nouns) if len(nouns) == 1 else 'label'}{'s' * many} {listed(was)} "
        summary += "are gone" if many else "is gone"
        summary += f" ({listed(now)} {'are' if len(now) > 1 else 'is'} new)" if now else ""
        yield Change("label", BREAK, summary, None, listed(was, ""), listed(now, ""))


def _only_in(first: list[list[Mark]], second: list[list[Mark]]) -> list[Mark]:
    always = set(first[0]).intersection(*first).difference(*second)
    return [mark for mark in first[0] if mark in always]


def _line_changes(olds: list[str], news: list[str], arguments: Any) -> Iterator[Change]:
    before, after = ([_lines(text, arguments) for text in side] for side in (olds, news))
    was, now = (set(chain.from_iterable(lines.values() for lines in side)) for side in (before, after))
    always_was, always_now = (
        set.intersection(*(set(each.values()) for each in side)) for side in (before, after)
    )
    lost = {text: line for text, line in before[0].items() if line in always_was - now}
    fresh = {text: line for text, line in after[0].items() if line not in was}
    layouts = {line.layout for line in now}
    if (listing := _list_layout(before)) and listing not in layouts and fresh:
        old = next(text for text, line in before[0].items() if line.layout == listing)
        yield _relaid(old, _likest(old, list(fresh)))
        return
    reworded = None
    for old, line in list(lost.items())[:MOST_PAIRED] if fresh else ():
        new = _likest(old, list(fresh))
        if _is_within(line.words, fresh[new].words) and _is_within(line.layout, fresh[new].layout):
            reworded = reworded or Change(
                "new_field", "notice", f"the line {quoted(old)} grew to {quoted(new)}"
            )
        elif line.layout not in layouts or (_data(old) and _data(old) == _data(new)):
            yield _relaid(old, new)
            return
        elif not was & now and 2 * _shared_words(line, fresh[new]) < len(set(line.words) - {MASK}):
            summary = f"the answer was {quoted(olds[0])}, and is now {quoted(news[0])}"
            yield Change("takeover", BREAK, summary, None, quoted(olds[0])[1:-1], quoted(news[0])[1:-1])
            return
        elif not reworded or reworded.kind != "value":
            reworded = _other_line(old, new)
    if reworded:
        yield reworded
    elif len(set(map(_timeless, olds))) == 1 == len(set(map(_timeless, news))):
        yield from _other_content(_timeless(olds[0]), _timeless(news[0]), bool(always_now - was))


def _other_content(old: str, new: str, has_new_lines: bool) -> Iterator[Change]:
    was, now = ([line.strip() for line in text.splitlines() if line.strip()] for text in (old, new))
    gone, came = list(Counter(was) - Counter(now)), list(Counter(now) - Counter(was))
    if gone and came:
        yield _other_line(gone[0], _likest(gone[0], came))
    elif gone:
        summary = f"the text lost {wording.count(len(was) - len(now), 'line')}, such as {quoted(gone[0])}"
        yield Change("value", "warning", summary, None, quoted(gone[0])[1:-1])
    elif came:
        summary = f"the text gained {wording.count(len(now) - len(was), 'line')}, such as {quoted(came[0])}"
        yield Change(
            "new_field" if has_new_lines else "value", "notice", summary, None, "", quoted(came[0])[1:-1]
        )
    elif was != now:
        yield Change("value", "warning", "the text's lines come in another order")


def _relaid(old: str, new: str) -> Change:
    before, after = quoted(old), quoted(new)
    return Change(
        "format",
        BREAK,
        f"the text's layout changed from {before} to {after}",
        None,
        before[1:-1],
        after[1:-1],
    )


def _other_line(old: str, new: str) -> Change:
    before, after = quoted(old), quoted(new)
    return Change("value", "warning", f"the line {before} is now {after}", None, before[1:-1], after[1:-1])


def _lines(text: str, arguments: Any) -> dict[str, _Line]:
    lines = (line.strip()[:LONGEST_LINE] for line in text.splitlines()[:MOST_LINES])
    return {line: _Line(template(_timeless(line), arguments), _layout(line)) for line in lines if line}


def _layout(line: str) -> tuple[str, ...]:
    return tuple(token for token, _ in groupby(_WORD.sub("w", line.rstrip(".!")).split()))


def _list_layout(answers: list[dict[str, _Line]]) -> tuple[str, ...] | None:
    """The layout of most lines in every answer, whatever their words."""
    counts = [Counter(line.layout for line in lines.values()) for lines in answers]
    for layout, _ in counts[0].most_common(1):
        if all(each[layout] >= max(FEWEST_ITEMS, each.total() / 2) for each in counts):
            return layout
    return None


def _likest(line: str, others: list[str]) -> str:
    return max(others[:MOST_PAIRED], key=lambda other: SequenceMatcher(None, line[:200], other[:200]).ratio())


def _data(line: str) -> set[str]:
    """Its numbers, ids and paths. The same ones among other words are the same content, set out anew."""
    return {word for word in _WORD.findall(line) if re.search(r"[\d/.@]", word)}


def _shared_words(first: _Line, second: _Line) -> int:
    return len(set(first.words) & set(second.words) - {MASK})


def _is_within(part: Sequence[object], whole: Sequence[object]) -> bool:
    rest = iter(whole)
    return all(each in rest for each in part)


def _timeless(text: str) -> str:
    return _CLOCK.sub("0", text)
