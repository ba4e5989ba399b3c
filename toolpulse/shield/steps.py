"""The steps of a repair. Each is one line, such as `number results[*].rank`, for people and capture alike.

A step changes only the values that it can change without a loss or a guess, and leaves any other as it is.
"""

import decimal
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final, NamedTuple

from toolpulse import paths
from toolpulse.paths import ANY_KEY, FIRST_COLUMN, ITEM, Path
from toolpulse.shield import dates, exact
from toolpulse.shield.exact import NUMBER, NUMBERS, Number
from toolpulse.shield.shapes import folded

BLOCK_WRITES: Final = "block writes"  # the one rule that a user may write which is no step
MOST_ENCODINGS: Final = 3

_WORD = re.compile(r'"(?:[^"\\]|\\.)*"(?!\S)|\S+')
_MAY_BE_SEVERAL = re.compile(r"[\s,;|]|\A\Z")
_ABOUT_THE_ENVELOPE: Final = frozenset({"version", "apiversion", "object"})
_VERDICTS: Final = frozenset({"ok", "success", "status"})
_UNROUNDED: Final = decimal.Context(prec=decimal.MAX_PREC)


class Step(NamedTuple):
    verb: str
    path: Path
    words: tuple[str, ...] = ()  # those after the field

    def __str__(self) -> str:
        words = (self.verb, field_name(self.path), *self.words)
        return " ".join(word if re.fullmatch(r'[^\s"]\S*', word) else json.dumps(word) for word in words)

    def apply(self, body: Any) -> Any:
        """It changes the body in place, and returns it or what has taken its place."""
        return VERBS[self.verb].apply(body, self)


class Verb(NamedTuple):
    form: str  # of the words after the field
    apply: Callable[[Any, Step], Any]


def field_name(path: Path) -> str:
    return paths.render(path) or paths.WHOLE_BODY


def parse(line: str) -> Step:
    """Raises ValueError, which says what is wrong."""
    verb, *words = [json.loads(w) if w[0] == '"' else w for w in _WORD.findall(line)] or [""]
    if verb not in VERBS:
        raise ValueError(f"a rule starts with one of: {', '.join(VERBS)}; or it is `{BLOCK_WRITES}`")
    form = VERBS[verb].form.split()
    given = words[1 : len(form) + 1] if form[-1:] == ["VALUE..."] else words[1:]
    fits = len(given) == len(form) and all(a.isupper() or a == b for a, b in zip(form, given, strict=True))
    if not words or not fits:
        raise ValueError(f"write it as: {' '.join([verb, 'FIELD', *form])}")
    step = Step(verb, paths.parse(words[0]), tuple(words[1:]))
    if problem := _problem(step):
        raise ValueError(problem)
    return step


def checked(line: str) -> str:
    """A user's rule, spelled as the monitor would spell it. Raises ValueError."""
    return BLOCK_WRITES if line.split() == BLOCK_WRITES.split() else str(parse(line))


def values_at(value: Any, path: Path) -> Iterator[Any]:
    values: Iterator[Any] = iter([value])
    for segment in path:
        values = _members(values, segment)
    return values


def _members(values: Iterator[Any], segment: paths.Segment) -> Iterator[Any]:
    if type(segment) is str:
        return (value[segment] for value in values if type(value) is dict and segment in value)
    return (value[key] for value in values for key in _keys(value, segment))


def _problem(step: Step) -> str | None:
    if step.verb in ("move", "unwrap", "wrap") and not (step.path and isinstance(step.path[-1], str)):
        return f"the field of `{step.verb}` must end in a key"
    if step.verb == "move":
        _, source, target = _parts_of_move(step)
        if not (source and target and all(isinstance(key, str) for key in (*source, *target))):
            return "a field can only move to another key within the same array item"
    if step.verb == "multiply" and not (
        NUMBER.fullmatch(step.words[1]) and 0 < float(step.words[1]) < math.inf
    ):
        return "the factor must be a number above 0, such as 0.01"
    if step.verb == "date" and not (
        all(map(dates.is_spelling, step.words[1::2])) and step.words[3] != dates.ISO
    ):
        return "spell a date like YYYY-MM-DDThh:mm:ssZ, DD/MM/YYYY or unix-seconds"
    return None


def _keys(value: Any, segment: paths.Segment) -> Iterable[Any]:
    if type(value) is dict:
        return list(value) if segment == ANY_KEY else [segment] * (type(segment) is str and segment in value)
    if type(value) is not list or isinstance(segment, str) or segment == ANY_KEY:
        return ()
    indices = range(len(value))
    return indices if segment == ITEM else indices[segment - FIRST_COLUMN :][:1]


def _changed(value: Any, path: Path, change: Callable[[Any], Any]) -> Any:
    if not path:
        return change(value)
    for key in _keys(value, path[0]):
        value[key] = _changed(value[key], path[1:], change)
    return value


def _each(change: Callable[..., Any]) -> Callable[[Any, Step], Any]:
    return lambda body, step: _changed(body, step.path, lambda value: change(value, *step.words))


def _number(value: Any) -> Any:
    return Number(value) if type(value) is str and NUMBER.fullmatch(value) else value


def _boolean(value: Any) -> Any:
    return {"true": True, "false": False}.get(value.lower(), value) if type(value) is str else value


def _string(value: Any) -> Any:
    """A fraction may have lost zeros on its way to being a number."""
    return str(value) if type(value) in NUMBERS and str(value).isdecimal() else value


def _decode(value: Any) -> Any:
    decoded = value
    for _ in range(MOST_ENCODINGS):
        if type(decoded) is str:
            decoded = exact.read(decoded, is_json=True)
    return decoded if type(decoded) in (dict, list) else value


def _list(value: Any) -> Any:
    is_one = not _MAY_BE_SEVERAL.search(value) if type(value) is str else value not in (None, {})
    return [value] if is_one and type(value) is not list else value


def _item(value: Any) -> Any:
    return value[0] if type(value) is list and len(value) == 1 else value


def _respell(value: Any, _: str, *usual: str) -> Any:
    if type(value) is not str or value in usual:
        return value
    alike = [name for name in usual if folded(name) == folded(value)]
    return alike[0] if len(alike) == 1 else value


def _date(value: Any, _: str, source: str, __: str, target: str) -> Any:
    return dates.respelled(value, source, target)


def _multiply(value: Any, _: str, factor: str) -> Any:
    if type(value) not in NUMBERS or not NUMBER.fullmatch(str(value)):
        return value
    product = _UNROUNDED.multiply(decimal.Decimal(str(value)), decimal.Decimal(factor))
    return Number(f"{product.normalize(_UNROUNDED):f}")


def _wrap(body: Any, step: Step) -> Any:
    key = step.path[-1]
    return _changed(
        body,
        step.path[:-1],
        lambda v: {key: v} if type(v) is list or (type(v) is dict and key not in v) else v,
    )


def _unwrap(body: Any, step: Step) -> Any:
    return _changed(body, step.path[:-1], lambda envelope: _unwrapped(envelope, str(step.path[-1])))


def _unwrapped(envelope: Any, key: str) -> Any:
    """The envelope's other members stay beside an object's.

    Beside anything else there is no room for them.
    """
    if type(envelope) is not dict or key not in envelope:
        return envelope
    content = envelope[key]
    others = {name: value for name, value in envelope.items() if name != key}
    if type(content) is not dict:
        return content if all(_says_nothing(*member, content) for member in others.items()) else envelope
    clashes = (name for name in others if name in content and others[name] != content[name])
    if not all(_says_nothing(name, others[name], content) for name in clashes):
        return envelope
    return content | {name: value for name, value in others.items() if name not in content}


def _says_nothing(name: str, value: Any, content: Any) -> bool:
    """Such as `"ok": true`, `"next": null` or the number of items.

    A cursor to more of them says something.
    """
    if type(value) is dict:
        return all(_says_nothing(*member, content) for member in value.items())
    if folded(name) in _VERDICTS:
        return str(value).lower() in ("true", "ok", "success", "200")
    is_count = type(value) in NUMBERS and type(content) is list and str(value) == str(len(content))
    return (
        value is None
        or value in ("", [])
        or value is False
        or is_count
        or folded(name) in _ABOUT_THE_ENVELOPE
    )


def _parts_of_move(step: Step) -> tuple[Path, Path, Path]:
    """The path that the two places share, and the rest of each."""
    source, target, shared = step.path, paths.parse(step.words[1]), 0
    while shared < min(len(source), len(target)) - 1 and source[shared] == target[shared]:
        shared += 1
    return source[:shared], source[shared:], target[shared:]


def _move(body: Any, step: Step) -> Any:
    shared, source, target = _parts_of_move(step)
    return _changed(body, shared, lambda parent: _moved(parent, source, target))


def _moved(parent: Any, source: Path, target: Path) -> Any:
    if not (found := list(values_at(parent, source))):
        return parent
    if len(source) == len(target) == 1:  # a new name keeps the old one's place
        is_free = target[0] not in parent
        return {target[0] if key == source[0] else key: v for key, v in parent.items()} if is_free else parent
    rest = holder = _without(parent, source)
    for key in target[:-1]:
        if type(inner := holder.get(key, {})) is not dict:
            return parent
        holder[key] = dict(inner)
        holder = holder[key]
    if target[-1] in holder:
        return parent
    holder[target[-1]] = found[0]
    return rest


def _without(parent: dict[Any, Any], path: Path) -> dict[Any, Any]:
    """A copy that lacks the field, and any object that held nothing else."""
    rest = dict(parent)
    if path[1:] and (inner := _without(rest[path[0]], path[1:])):
        rest[path[0]] = inner
    else:
        del rest[path[0]]
    return rest


VERBS: Final[dict[str, Verb]] = {
    "number": Verb("", _each(_number)),
    "boolean": Verb("", _each(_boolean)),
    "string": Verb("", _each(_string)),
    "decode": Verb("", _each(_decode)),
    "list": Verb("", _each(_list)),
    "item": Verb("", _each(_item)),
    "move": Verb("to FIELD", _move),
    "unwrap": Verb("", _unwrap),
    "wrap": Verb("", _wrap),
    "respell": Verb("as VALUE...", _each(_respell)),
    "date": Verb("from SPELLING to SPELLING", _each(_date)),
    "multiply": Verb("by FACTOR", _each(_multiply)),
}
