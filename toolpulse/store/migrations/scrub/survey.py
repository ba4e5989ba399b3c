"""Works out from the stored rows what is secret, since the calls' bodies are long gone."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Final

import pyarrow as pa
import pyarrow.compute as pc

from toolpulse import paths
from toolpulse.paths import ANY_KEY, ITEM, Path, is_data_key
from toolpulse.redact import REDACTED, is_secret_key, looks_secret, names_secret, scrub_text, secret_members
from toolpulse.redact.echoes import SHORTEST_UNMISTAKABLE, secrets_in, usable, without
from toolpulse.redact.pairs import hidden_by, naming_keys, role_of, secret_items
from toolpulse.redact.people import personal_keys
from toolpulse.store.migrations.scrub import baselines
from toolpulse.store.migrations.scrub.leaks import OTHER, Leaks, Place, ToolLeaks, path_of
from toolpulse.store.parquet import catalog
from toolpulse.store.parquet.files import Files
from toolpulse.store.sqlite import aliases

SIDES: Final = ("request", "response")

_HASHED = re.compile(r"#[0-9a-f]{6}")
# What was sent in a header or a query was never stored. So its echo is known only by its look: a word of
# letters and digits that closely follows a word such as "password".
_LIKELY_ECHO = re.compile(
    r"""(?i:(?<![a-z])(?<!duplicate[ ])(?<!foreign[ ])(?<!primary[ ])
        (?:(?:api)?key|token|password|secret|credentials?|bearer))
    (?:[ :]+[A-Za-z]+){0,2}?[ :]+['"(]?
    (?=[^\s'"]*\d)(?=[^\s'"]*[A-Za-z]{3})([^\s'"()\[\]]{7,}[^\s'"()\[\].,;:])""",
    re.VERBOSE,
)

Series = dict[Any, float]  # calls by window


@dataclass
class _Stored:
    """What is stored about one tool."""

    fields: set[Place] = field(default_factory=set)
    values: dict[Place, set[str]] = field(default_factory=lambda: defaultdict(set))
    # From examples.
    shown: dict[Place, set[str]] = field(default_factory=lambda: defaultdict(set))
    paired: set[Place] = field(default_factory=set)
    echoes: dict[Place, set[str]] = field(default_factory=lambda: defaultdict(set))
    secrets: set[str] = field(default_factory=set)
    # The last day on which it was profiled, and the last with something that `shape_only` never stores.
    last_day: str = ""
    last_open_day: str = ""


def find_leaks(files: Files) -> Leaks:
    leaks = Leaks(aliases.load_tools(files.db))
    stored: dict[str, _Stored] = defaultdict(_Stored)
    _read_tables(files, leaks, stored)
    for tool, place, values in baselines.vocabularies(files.db):
        stored[leaks.current(tool)].fields.add(place)
        stored[leaks.current(tool)].values[place].update(values)
    names = {tool: _names_of_values(found) for tool, found in stored.items()}
    series = _read_series(files, leaks, names)
    for tool, found in stored.items():
        mine = leaks.of(tool)
        mine.secrets = found.secrets
        mine.shape_only = found.last_day > found.last_open_day
        for place, name_places in names[tool].items():
            _judge_pair(mine, found, place, name_places, series[tool])
        _judge_other_values(mine, found)
        _judge_keys(mine, found)
    for scope, folded in aliases.load_fields(files.db).items():
        if leaks.of(scope.tool).shape_only:
            leaks.of(scope.tool).data_keys.update(_folded_keys(scope.side, folded))
    return leaks


def _frames(files: Files, table: str, columns: list[str]) -> Iterator[tuple[str, pa.Table]]:
    """Each with its day."""
    for file in catalog.live(files.db):
        if file.table == table and (frame := files.read(file, columns)) is not None:
            yield file.folder.partition("/")[2], frame


def _distinct(frame: pa.Table, *columns: str) -> Iterator[tuple[Any, ...]]:
    rows = frame.group_by(list(columns), use_threads=False).aggregate([])
    return zip(*(rows[name].to_pylist() for name in columns), strict=True)


def _read_tables(files: Files, leaks: Leaks, stored: dict[str, _Stored]) -> None:
    for day, frame in _frames(files, "outcomes", ["tool", "side", "field", "aspect", "outcome"]):
        for tool, side, name in _distinct(frame, "tool", "side", "field"):
            found = stored[leaks.current(tool)]
            found.fields.add((side, path_of(name)))
            found.last_day = max(found.last_day, day)
        enums = frame.filter(pc.and_(pc.equal(frame["aspect"], "value"), pc.is_valid(frame["outcome"])))
        for tool, side, name, value in _distinct(enums, "tool", "side", "field", "outcome"):
            found = stored[leaks.current(tool)]
            if value not in ("true", "false"):
                found.values[side, path_of(name)].add(value)
                if value != OTHER and not _HASHED.fullmatch(value):
                    found.last_open_day = max(found.last_open_day, day)
    for day, frame in _frames(files, "calls", ["tool", "url", "error"]):
        for (tool,) in _distinct(frame.filter(pc.is_valid(frame["url"])), "tool"):
            found = stored[leaks.current(tool)]
            found.last_open_day = max(found.last_open_day, day)
        for tool, error in _distinct(frame.filter(pc.is_valid(frame["error"])), "tool", "error"):
            _add_secrets(stored[leaks.current(tool)], error)
    for day, frame in _frames(files, "examples", ["tool", *SIDES]):
        for tool, request, response in _distinct(frame, "tool", *SIDES):
            found = stored[leaks.current(tool)]
            found.last_open_day = max(found.last_open_day, day)
            for side, text in zip(SIDES, (request, response), strict=True):
                if text is not None:
                    found.secrets |= secrets_in(body := json.loads(text))
                    _read_example(found, body, (side, ()), may_echo=REDACTED in (request or ""))


def _add_secrets(found: _Stored, text: str) -> None:
    found.secrets |= secrets_in(text) | usable(_LIKELY_ECHO.findall(text))


def _read_example(found: _Stored, value: Any, place: Place, may_echo: bool, paired: bool = False) -> None:
    side, path = place
    if type(value) is dict:
        secret = secret_members(value)
        # Format 1 hid all that stood beside a secret name, so here a redaction is no sign of an echo.
        may_echo &= not any(type(item) is str and names_secret(item) for item in value.values())
        for key, item in value.items():
            if not is_secret_key(key):
                segment = ANY_KEY if is_data_key(key) or key.startswith(REDACTED) else key
                _read_example(found, item, (side, (*path, segment)), may_echo, paired or key in secret)
    elif type(value) is list:
        places = secret_items(value)
        for number, item in enumerate(value):
            _read_example(found, item, (side, (*path, ITEM)), may_echo, paired or number in places)
    elif type(value) is str:
        if paired:
            found.paired.add(place)
        elif REDACTED not in value:
            found.shown[place].add(value)
            if side == "response" and path and str(path[-1]).lower() in ("error", "message", "detail"):
                _add_secrets(found, value)
        elif may_echo:
            found.echoes[place].add(value)


def _names_of_values(found: _Stored) -> dict[Place, list[Place]]:
    """The enums that may hold paired secrets, each with the fields that hold their names."""
    members: dict[Place, set[str]] = defaultdict(set)
    for side, path in found.fields:
        if path and isinstance(path[-1], str):
            members[side, path[:-1]].add(path[-1])
    names: dict[Place, list[Place]] = {place: [] for place in found.paired if found.values.get(place)}
    for (side, parent), keys in members.items():
        for name in naming_keys(keys):
            if any(map(names_secret, found.values.get(name_place := (side, (*parent, name)), ()))):
                hidden = {(*parent, key) for key in hidden_by([name], keys)}
                for place, values in found.values.items():
                    if values and place[0] == side and place[1][: len(parent) + 1] in hidden:
                        names.setdefault(place, []).append(name_place)
    for place, values in found.values.items():
        if place[1][-1:] == (ITEM,) and any(map(names_secret, values)):
            names.setdefault(place, [])
    return names


def _read_series(
    files: Files, leaks: Leaks, names: dict[str, dict[Place, list[Place]]]
) -> dict[str, dict[tuple[Place, str], Series]]:
    """How often each value of those fields was seen in each window."""
    series: dict[str, dict[tuple[Place, str], Series]] = defaultdict(lambda: defaultdict(dict))
    wanted = {
        (tool, place)
        for tool, pairs in names.items()
        for value_place, name_places in pairs.items()
        for place in (value_place, *name_places)
    }
    fields = pa.array({paths.render(place[1]) for _, place in wanted}, pa.string())
    columns = ["tool", "side", "field", "outcome", "window_start", "calls"]
    for _, frame in _frames(files, "outcomes", [*columns, "aspect"]) if wanted else ():
        rows = frame.filter(pc.and_(pc.equal(frame["aspect"], "value"), pc.is_in(frame["field"], fields)))
        for tool, side, name, value, window, calls in zip(
            *(rows[c].to_pylist() for c in columns), strict=True
        ):
            if value is not None and (leaks.current(tool), place := (side, path_of(name))) in wanted:
                counts = series[leaks.current(tool)][place, value]
                counts[window] = counts.get(window, 0) + calls
    return series


def _judge_pair(
    leaks: ToolLeaks,
    found: _Stored,
    place: Place,
    name_places: list[Place],
    series: dict[tuple[Place, str], Series],
) -> None:
    """Each field was counted apart, so a value stays only on evidence that it had no secret name."""
    labels = [(name_place, label) for name_place in name_places for label in found.values[name_place]]
    secret_labels = [series[label] for label in labels if names_secret(label[1])]
    doubtful = _never_shown(found, place)
    if secret_labels:  # a value that was seen more often than all the secret names together
        doubtful = {
            value
            for value in doubtful
            if all(
                calls <= sum(label.get(window, 0) for label in secret_labels)
                for window, calls in series[place, value].items()
            )
        }
    # A value that came and went exactly with a secret name is its secret, unless another could be.
    matched = {value for value in doubtful if series[place, value] in secret_labels}
    is_certain = (
        0 < len(matched) == len(secret_labels)
        and all(any(series[place, value] == label for value in matched) for label in secret_labels)
        and all(label in found.shown[at] or names_secret(label) for at, label in labels)
    )
    if is_certain:
        doubtful = matched
    elif doubtful:
        leaks.uncertain.add(place)
    if OTHER in doubtful:
        leaks.uncertain.add(place)
    leaks.hide(place, doubtful - {OTHER})
    leaks.secrets |= usable(
        value
        for value in doubtful - {OTHER}
        if len(value) >= SHORTEST_UNMISTAKABLE and (is_certain or not value.replace("_", "").isalpha())
    )


def _never_shown(found: _Stored, place: Place) -> set[str]:
    shown = found.shown[place]
    hashed = {f"#{blake2b(value.encode(), digest_size=3).hexdigest()}" for value in shown}
    return {value for value in found.values[place] - shown - hashed if not names_secret(value)}


def _judge_other_values(leaks: ToolLeaks, found: _Stored) -> None:
    for place, values in list(found.values.items()):
        secret = {
            value
            for value in values - leaks.values.get(place, {}).keys()
            if without(value, leaks.secrets) != value or scrub_text(value) != value
        }
        # An example shows where the answer quoted a secret argument, which was counted as it stood.
        for echo in found.echoes.get(place, ()):
            pattern = re.compile(".+".join(map(re.escape, echo.split(REDACTED)[:3])))
            secret.update(filter(pattern.fullmatch, _never_shown(found, place) - {OTHER}))
        leaks.hide(place, secret)
        # Names are hashed too in a `shape_only` tool, so any pair may hold a secret.
        if secret or (leaks.shape_only and values and _is_paired(found, place)):
            leaks.uncertain.add(place)


def _is_paired(found: _Stored, place: Place) -> bool:
    side, path = place
    if not path or not isinstance(path[-1], str):
        return False
    keys = [str(other[-1]) for at, other in found.values if at == side and other and other[:-1] == path[:-1]]
    return role_of(path[-1]) == "value" and bool(naming_keys(keys))


def _judge_keys(leaks: ToolLeaks, found: _Stored) -> None:
    objects: dict[Place, dict[str, Any]] = defaultdict(dict)
    for side, path in found.fields:
        if path and isinstance(path[-1], str):
            objects[side, path[:-1]][path[-1]] = objects[side, path]
    for (side, path), members in objects.items():
        keys = {
            key
            for key in members
            if looks_secret(key) or (not key.replace("_", "").isalpha() and key in leaks.secrets)
        }
        if leaks.shape_only:
            keys |= personal_keys(members, path[-1] if path and isinstance(path[-1], str) else None)
        leaks.data_keys.update((side, (*path, key)) for key in keys)


def _folded_keys(side: str, folded: dict[str, str]) -> Iterator[Place]:
    for old, new in folded.items():
        path: Path = path_of(old)
        for depth, (before, after) in enumerate(zip(path, path_of(new), strict=False)):
            if before != after:
                yield side, path[: depth + 1]
