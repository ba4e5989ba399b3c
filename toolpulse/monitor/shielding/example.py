"""The part of an answer that a repair changes, before and after, short and fit to store."""

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any, Final

from toolpulse.paths import is_data_key
from toolpulse.redact import REDACTED, is_secret_key, redact, without_echoes
from toolpulse.shield import exact
from toolpulse.shield.shapes import TYPE_NAMES
from toolpulse.shield.steps import Step

MOST_KEYS: Final = 3
DEEPEST: Final = 2  # below the place that changed
LONGEST_TEXT: Final = 40
MORE: Final = "…"


def before_and_after(
    answer: Any, repaired: Any, request: Any, steps: Sequence[Step], shape_only: bool
) -> tuple[str, str]:
    bodies = [redact(without_echoes(json.loads(exact.dumps(body)), request)) for body in (answer, repaired)]
    # A secret that is known by its key would show under its other name.
    names = [*(str(part) for step in steps for part in step.path), *(w for s in steps for w in s.words)]
    hidden = {json.dumps(body).count(REDACTED) for body in bodies}
    only_types = shape_only or len(hidden) > 1 or any(is_secret_key(n.rpartition(".")[2]) for n in names)
    if _is_same(*bodies):
        return "", ""
    before, after = (_written(part, only_types) for part in _difference(*bodies))
    return before, after


def _is_same(first: Any, second: Any) -> bool:
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def _difference(old: Any, new: Any) -> tuple[Any, Any]:
    if type(old) is dict and type(new) is dict:
        both = [key for key in old if key in new and not _is_same(old[key], new[key])][:MOST_KEYS]
        inner = {key: _difference(old[key], new[key]) for key in both}
        gone, come = ({k: v for k, v in a.items() if k not in b} for a, b in ((old, new), (new, old)))
        return (
            {key: pair[0] for key, pair in inner.items()} | _abridged(gone, DEEPEST + 1),
            {key: pair[1] for key, pair in inner.items()} | _abridged(come, DEEPEST + 1),
        )
    if type(old) is list and type(new) is list:
        for pair in zip(old, new, strict=False):
            if not _is_same(*pair):
                first, second = _difference(*pair)
                return [first], [second]
    return _abridged(old, DEEPEST), _abridged(new, DEEPEST)


def _abridged(value: Any, depth: int) -> Any:
    if type(value) is dict:
        kept = {k: _abridged(v, depth - 1) for k, v in islice(value.items(), MOST_KEYS if depth > 0 else 0)}
        return kept | {MORE: ...} if len(kept) < len(value) else kept
    if type(value) is list:
        kept_items = [_abridged(item, depth - 1) for item in value[: depth > 0]]
        return [*kept_items, ...] if len(kept_items) < len(value) else kept_items
    return value[:LONGEST_TEXT] + MORE if type(value) is str and len(value) > LONGEST_TEXT else value


def _written(value: Any, only_types: bool) -> str:
    if value is ...:
        return MORE
    if type(value) is list:
        return f"[{', '.join(_written(item, only_types) for item in value)}]"
    if type(value) is not dict:
        return TYPE_NAMES[type(value)] if only_types else json.dumps(value, ensure_ascii=False)
    members = (
        MORE
        if item is ...
        else f"{'*' if is_data_key(key) else _written(key, False)}: {_written(item, only_types)}"
        for key, item in value.items()
    )
    return f"{{{', '.join(members)}}}"
