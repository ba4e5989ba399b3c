"""What differs between the fields of a call's old answers and those of its new ones.

A difference counts only if every answer of both sides shows it. So a clock, an id or a field that comes and
goes is passed over, while its type and its format are still compared.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Final

from toolpulse import wording
from toolpulse.answers.contents import contents
from toolpulse.answers.formats import FORMATS, could_be_enum_value, format_numbers
from toolpulse.baseline.comparison import ALIKE_NAMES, name_likeness
from toolpulse.calls import Severity
from toolpulse.compare.records import BREAK, Change, quoted
from toolpulse.compare.replies import says_error, says_nothing
from toolpulse.decode.digests import digest
from toolpulse.detect.phrases import listed, times
from toolpulse.paths import ANY_KEY, FIRST_COLUMN, ITEM, Path, is_data_key, render
from toolpulse.profile.columns import MOST_COLUMNS
from toolpulse.profile.walk import TYPE_NAMES

UNIT_RATIOS: Final = (100, 1000, 1_000_000)
MOST_PAIRS: Final = 10_000  # of fields that went and fields that came, for renames to be looked for
EPOCHS: Final = {"epoch seconds": (1e9, 4e9), "epoch milliseconds": (1e12, 4e12)}

# A clock may read the same twice, and two servers on like data have ids of their own.
_NEVER_THE_SAME: Final = {
    "datetime",
    "datetime without zone",
    "date",
    "local date",
    "mail date",
    "uuid",
    *EPOCHS,
}
_BETTER_EMPTY: Final = ("errors", "warnings")
_VERSION = re.compile(r"v?\d+\.\d+[.a-z-].*")

Values = list[list[Any]]  # at one path, for each answer that has any there
Index = dict[Path, list[Any]]


def index(bodies: Iterable[Any]) -> Index:
    """The values at each path, outermost first."""
    found: Index = defaultdict(list)
    waiting: list[tuple[Path, Any]] = [((), body) for body in bodies]
    for path, value in waiting:
        found[path].append(value)
        if type(value) is list:
            waiting += (((*path, ITEM), item) for item in value)
        elif type(value) is dict:
            waiting += (((*path, ANY_KEY if is_data_key(key) else key), v) for key, v in value.items())
    return dict(found)


def field_changes(olds: list[Any], news: list[Any], usual: Index) -> list[Change]:
    """`usual` has the old side's answers to all the calls of this tool."""
    return list(_Fields(olds, news, usual).changes())


class _Fields:
    def __init__(self, olds: list[Any], news: list[Any], usual: Index) -> None:
        self._olds, self._news, self._usual = olds, news, usual
        known = index(olds)
        self._fresh = {path: values for path, values in index(news).items() if path not in known}
        self._successors: set[str | None] = set()

    def changes(self) -> Iterator[Change]:
        found = list(self._at((), [[old] for old in self._olds], [[new] for new in self._news], False, True))
        return (each for each in found if each.kind != "new_field" or each.field not in self._successors)

    def _at(self, path: Path, olds: Values, news: Values, varies: bool, aligned: bool) -> Iterator[Change]:
        """`varies`: each answer holds other records. `aligned`: the sides' values can be paired in order."""
        olds, news = [each for each in olds if each], [each for each in news if each]
        if not olds or not news:
            return
        yield from self._types(path, olds, news, varies)
        aligned = aligned and _types(olds) == _types(news)
        for kinds, compare in (
            ((dict,), self._objects),
            ((list,), self._arrays),
            ((str, int, float, bool), _scalars),
        ):
            before, after = _only(kinds, olds), _only(kinds, news)
            if before and after:
                yield from compare(path, before, after, varies, aligned)

    def _types(self, path: Path, olds: Values, news: Values, varies: bool) -> Iterator[Change]:
        was = _types(olds)
        known = was | _types([self._usual.get(path, [])]) if varies else was
        if not all(_types([values]) - known for values in news):
            return
        novel = _types(news) - known
        before, after = " or ".join(sorted(was)), " or ".join(sorted(novel))
        summary = f"{_subject(path)} changed from {before} to {after}"
        if after == "string" and _formats(_only((str,), news)) == {"number"}:
            summary += " (a number in a string)"
        elif (was, novel) == ({"array"}, {"object"}) and len(homes := self._arrays_in(path)) == 1:
            summary += f" (its items are now in `{render(homes[0])}`)"
        severity: Severity = (
            "notice" if before == "null" else "warning" if varies and after == "null" else BREAK
        )
        yield Change("type", severity, summary, render(path), before, after)

    def _arrays_in(self, path: Path) -> list[Path]:
        return [at for at, values in self._fresh.items() if at[:-1] == path and type(values[0]) is list]

    def _objects(
        self, path: Path, olds: Values, news: Values, varies: bool, aligned: bool
    ) -> Iterator[Change]:
        before, after = _members(olds), _members(news)
        varies = varies or _mostly_vary(before.values())
        usual = [value for value in self._usual.get(path, ()) if type(value) is dict] if varies else []

        def is_required(key: str | int) -> bool:
            return type(key) is str and all(key in each for each in chain(usual, *olds))

        gone = [
            key
            for key, values in before.items()
            if key not in after and all(values) and (is_required(key) or not varies)
        ]
        came = [key for key, values in after.items() if key not in before and all(values)]
        moves = {key: home for key in gone if (home := self._moved(path, key, before[key]))}
        if len(moves) > 1 and len(homes := {home[:-1] for home in moves.values()}) == 1:
            yield _envelope(path, homes.pop(), list(moves))
            gone = [key for key in gone if key not in moves]
        self._successors |= {render(home[:n]) for home in moves.values() for n in range(len(home) + 1)}
        renames = _renames(
            {key: before[key] for key in gone if key not in moves}, {key: after[key] for key in came}
        )
        for key in gone:
            field, home = render((*path, key)), (*path, renames[key]) if key in renames else moves.get(key)
            if home:
                self._successors.add(render(home))
                kind, verb = ("renamed", "was renamed") if key in renames else ("moved", "moved")
                yield Change(
                    kind,
                    BREAK,
                    f"`{field}` {verb} to `{render(home)}`",
                    field,
                    field or "",
                    render(home) or "",
                )
            else:
                # Other records than before may simply lack a field that only some had.
                severity: Severity = BREAK if aligned or is_required(key) else "warning"
                yield Change("missing", severity, f"`{field}` is missing", field, "present", "absent")
        for key, values in before.items():
            if (
                key in after
                and not varies
                and is_required(key)
                and all(any(key not in o for o in new) for new in news)
            ):
                field = render((*path, key))
                yield Change(
                    "missing", BREAK, f"`{field}` is missing from some items", field, "present", "absent"
                )
            if (now := renames.get(key, key)) in after:
                yield from self._at((*path, key), values, after[now], varies, aligned)
        for key in came:
            yield Change("new_field", "notice", f"`{render((*path, key))}` is new", render((*path, key)))

    def _moved(self, path: Path, key: str | int, values: Values) -> Path | None:
        """A new field of the same name and type elsewhere, within as many arrays."""
        homes = (
            home
            for home, found in self._fresh.items()
            if home[-1] == key and home.count(ITEM) == path.count(ITEM) and _types([found]) & _types(values)
        )
        return next(homes, None) if type(key) is str else None

    def _arrays(
        self, path: Path, olds: Values, news: Values, varies: bool, aligned: bool
    ) -> Iterator[Change]:
        if path[-1:] == (ITEM,) and _width(olds) and _width(news):
            yield from self._rows(path, olds, news, varies, aligned)
            return
        before, after = ([list(chain(*arrays)) for arrays in side] for side in (olds, news))
        was, now = len(before[0]), len(after[0])
        if all(before) and not any(after):
            yield self._emptied(path, was, varies)
        elif _lengths_differ(before, after):
            summary = f"{_subject(path)} had {wording.count(was, 'item')}, and now has {now:,}"
            yield Change(
                "value", "warning" if now < was else "notice", summary, render(path), str(was), str(now)
            )
        elif _is_steady(before) and _is_steady(after) and _is_reordered(before[0], after[0]):
            yield Change(
                "value", "warning", f"the items of {_subject(path)} come in another order", render(path)
            )
            return
        same_length = len({len(items) for items in (*before, *after)}) == 1
        yield from self._at((*path, ITEM), before, after, varies, aligned and same_length)

    def _emptied(self, path: Path, items: int, varies: bool) -> Change:
        had = wording.count(items, "item")
        summary = f"{_subject(path)} had {had}, and is now empty"
        if all(contents(new).empty for new in self._news):
            summary = f"the call found something before, and nothing now ({_subject(path)} had {had})"
        harmless = varies or (path and path[-1] in _BETTER_EMPTY)
        return Change("empty_rate", "warning" if harmless else BREAK, summary, render(path), had, "empty")

    def _rows(self, path: Path, olds: Values, news: Values, varies: bool, aligned: bool) -> Iterator[Change]:
        """Arrays of one width within an array, whose callers take the columns by their place."""
        before, after = (
            [[[row[n] for row in rows] for rows in side] for n in range(_width(side))]
            for side in (olds, news)
        )
        places = [column[0] for column in after]
        for place, column in enumerate(before):
            if _is_steady(column) and column[0] in places and places[place : place + 1] != column[:1]:
                field, now = render((*path, FIRST_COLUMN + place)), places.index(column[0])
                if before[now : now + 1] != [column]:
                    home = render((*path, FIRST_COLUMN + now)) or ""
                    yield Change(
                        "column_moved", BREAK, f"`{field}` moved to `{home}`", field, field or "", home
                    )
                    return
        if len(after) != len(before) and not varies:
            summary = f"{_subject(path)} had {len(before)} columns, and now has {len(after)}"
            kind, severity = ("missing", BREAK) if len(after) < len(before) else ("new_field", "notice")
            yield Change(kind, severity, summary, render(path), str(len(before)), str(len(after)))  # type: ignore[arg-type]
        varies = varies or _mostly_vary(before)
        for place, (old, new) in enumerate(zip(before, after, strict=False)):
            yield from self._at((*path, FIRST_COLUMN + place), old, new, varies, aligned)


def _scalars(path: Path, olds: Values, news: Values, varies: bool, aligned: bool) -> Iterator[Change]:
    was, now = _formats(olds), _formats(news)
    steady = _is_steady(olds) and _is_steady(news)
    if _types(olds) == _types(news) and _is_other_format(was, now, steady, olds[0][0], news[0][0]):
        before, after = " or ".join(sorted(was)), " or ".join(sorted(now))
        summary = f"{_subject(path)} changed format from {before} to {after}"
        yield Change(
            "format", "warning" if varies and "empty" in now else BREAK, summary, render(path), before, after
        )
    elif steady and aligned and len(olds[0]) == len(news[0]) and not was <= _NEVER_THE_SAME:
        pairs = list(zip(olds[0], news[0], strict=True))
        if changed := [(old, new) for old, new in pairs if old != new]:
            yield _other_value(path, pairs, changed)


def _is_other_format(was: set[str], now: set[str], steady: bool, old: Any, new: Any) -> bool:
    if was & now or was == {"empty"}:
        return False
    if type(old) is not str:
        return was | now == EPOCHS.keys()
    if was | now == {"number", "text"}:  # as a random id or a version may be, by turns
        return steady and not any(_VERSION.fullmatch(str(each)) for each in (old, new))
    return True


def _other_value(path: Path, pairs: list[tuple[Any, Any]], changed: list[tuple[Any, Any]]) -> Change:
    old, new = changed[0]
    before, after = quoted(old), quoted(new)
    change = Change(
        "value",
        "warning",
        f"{_subject(path)} was {before}, and is now {after}",
        render(path),
        before[1:-1],
        after[1:-1],
    )
    if all(_is_respelled(*pair) for pair in changed):
        return change._replace(kind="enum", severity=BREAK)
    if ratio := _unit_ratio(pairs):
        factor = f"{times(max(ratio, 1 / ratio))} {'larger' if ratio > 1 else 'smaller'}"
        return change._replace(severity=BREAK, summary=f"{change.summary} ({factor}, as in another unit)")
    if type(old) is type(new) is str and " " in new:
        for kind, says in (("error_body", says_error), ("empty_rate", says_nothing)):
            if says(new) and not says(old):
                return change._replace(kind=kind, severity=BREAK)
    return change


def _is_respelled(old: Any, new: Any) -> bool:
    """Such as `in_progress` and `IN-PROGRESS`."""
    if not (type(old) is type(new) is str and could_be_enum_value(old)):
        return False
    return re.sub(r"[\W_]", "", old).casefold() == re.sub(r"[\W_]", "", new).casefold()


def _unit_ratio(pairs: list[tuple[Any, Any]]) -> float | None:
    if not all(type(value) in (int, float) and abs(value) < 1e100 for pair in pairs for value in pair):
        return None
    ratios = (ratio for whole in UNIT_RATIOS for ratio in (whole, 1 / whole))
    return next((r for r in ratios if all(math.isclose(old * r, new) for old, new in pairs)), None)


def _renames(gone: dict[str | int, Values], came: dict[str | int, Values]) -> dict[str | int, str | int]:
    """New names by old. A field of the same type with the same values is likeliest, then a similar name."""
    if len(gone) * len(came) > MOST_PAIRS:
        return {}
    types: dict[str | int, set[str]] = {
        key: _types(values) for key, values in (gone | came).items() if type(key) is str
    }
    pairs = [(a, b) for a in gone for b in came if types.get(a, set()) & types.get(b, set())]
    scores = {}
    for a, b in pairs:
        likeness, steady = name_likeness(a, b), _is_steady(gone[a])
        same = steady and gone[a][0] == came[b][0]
        alone = sum(a == first or b == second for first, second in pairs) == 1
        telling = any(type(value) is not bool and value for value in gone[a][0])
        if likeness >= ALIKE_NAMES or (same and telling) or (alone and (same or not steady)):
            scores[a, b] = same + likeness
    found: dict[str | int, str | int] = {}
    for a, b in sorted(scores, key=lambda pair: -scores[pair]):
        if a not in found and b not in found.values():
            found[a] = b
    return found


def _envelope(path: Path, home: Path, keys: list[str | int]) -> Change:
    place = f"into `{render(home)}`" if home else "to the top"
    summary = f"the fields of {_subject(path)} moved {place} ({listed(list(map(str, keys)))})"
    return Change(
        "envelope", BREAK, summary, render(path), render(path) or "the top", render(home) or "the top"
    )


def _members(objects: Values) -> dict[str | int, Values]:
    members: dict[str | int, Values] = defaultdict(lambda: [[] for _ in objects])
    for answer, entries in enumerate(objects):
        for key, value in chain.from_iterable(entry.items() for entry in entries):
            members[ANY_KEY if is_data_key(key) else key][answer].append(value)
    return dict(members)


def _mostly_vary(members: Iterable[Values]) -> bool:
    """Whether the answers hold other records, and not just the same ones with a clock or an id."""
    plain = [values for values in members if not _types(values) & {"object", "array"}]
    telling = [values for values in plain if not _formats(values) <= _NEVER_THE_SAME]
    varying = sum(not _is_steady(values) for values in telling)
    return varying > 1 and 2 * varying > len(telling)


def _width(rows: Values) -> int:
    widths = {len(row) for row in chain(*rows)}
    return min(widths) if len(widths) == 1 and 2 <= min(widths) <= MOST_COLUMNS else 0


def _lengths_differ(before: Values, after: Values) -> bool:
    was, now = ({len(items) for items in side} for side in (before, after))
    return len(was) == len(now) == 1 and was != now


def _is_reordered(old: list[Any], new: list[Any]) -> bool:
    return old != new and sorted(map(digest, old)) == sorted(map(digest, new))


def _is_steady(values: Values) -> bool:
    return all(each == values[0] for each in values)


def _only(kinds: tuple[type, ...], values: Values) -> Values:
    return [kept for each in values if (kept := [value for value in each if type(value) in kinds])]


def _types(values: Values) -> set[str]:
    return {TYPE_NAMES[kind] for kind in set(map(type, chain(*values)))}


def _formats(values: Values) -> set[str]:
    texts = [value for value in chain(*values) if type(value) is str]
    others = {_epoch(value) for value in chain(*values) if type(value) is not str}
    return {FORMATS[number] for number in format_numbers(texts)} | others


def _epoch(value: Any) -> str:
    spans = EPOCHS.items() if type(value) in (int, float) else ()
    return next((name for name, (least, most) in spans if least <= value < most), "other")


def _subject(path: Path) -> str:
    return f"`{render(path)}`" if path else "the answer"
