"""Turns probe files into probes. Each mistake is named with its file and line, and never with its value."""

import difflib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from toolpulse.config import Settings
from toolpulse.contracts import schema_check
from toolpulse.decode.labels import label
from toolpulse.errors import ToolPulseError
from toolpulse.probes.definitions.document import Document, Key
from toolpulse.probes.definitions.model import TARGETS, Definition, Expect, Part, ProbeFile, Shared
from toolpulse.probes.definitions.probe import Probe
from toolpulse.probes.values import slots_in

MAX_JSON_BYTES: Final = 16 * 2**20
QUESTION: Final = "question"

# A probe that gives one key of a group takes none of that group from its file.
_GROUPS: Final = (("agent", "tool"), TARGETS)
_WORDING: Final = {
    "missing": "is missing",
    "model_type": "should hold `key: value` lines, indented below it",
    "dict_type": "should hold `key: value` lines, indented below it",
    "list_type": "should be a list, with a dash before each item",
    "string_type": "should be text; put quotes around text that holds a colon or starts with a bracket",
    "too_short": "should not be empty",
}


@dataclass
class Loaded:
    probes: list[Probe] = field(default_factory=list)
    problems: dict[Path, str] = field(default_factory=dict)
    attachments: set[Path] = field(default_factory=set)  # the schemas and baselines that were asked for

    def checked(self) -> list[Probe]:
        if self.problems:
            raise ToolPulseError("\n".join(self.problems.values()))
        return self.probes


def load(files: Iterable[Path], settings: Settings, variables: Mapping[str, str] = os.environ) -> Loaded:
    """A file with a mistake gives no probes, and the other files still load."""
    loaded = Loaded()
    for file in files:
        try:
            loaded.probes += _load_file(Document(file, variables), settings, loaded)
        except ToolPulseError as error:
            loaded.problems[file] = str(error)
    return loaded


def _load_file(document: Document, settings: Settings, loaded: Loaded) -> list[Probe]:
    if not isinstance(document.value, dict):
        raise ToolPulseError(
            document.problem((), "should name an `agent` or a `tool`, and list its `probes`")
        )
    try:
        content = ProbeFile.model_validate(document.value)
    except ValidationError as error:
        details = error.errors(include_url=False, include_input=False)
        raise ToolPulseError("\n".join(_explain(document, detail) for detail in details)) from None
    probes: list[Probe] = []
    problems: list[tuple[Key, str]] = []
    taken = {probe.key: probe.file for probe in loaded.probes}
    for index, own in enumerate(content.probes):
        spec = _with_shared(own, content)
        environment = label(spec.environment) or settings.environment
        probe = Probe(spec, document.file, environment, document.secrets)
        mistakes = list(_mistakes(spec, settings))
        if probe.key in taken:
            mistakes.append((("name",), f"{taken[probe.key].name} already has a probe of this name"))
        taken[probe.key] = document.file
        for check, attach in (("schema", _with_schema), ("baseline", _with_baseline)):
            try:
                probe = attach(probe, loaded)
            except ToolPulseError as error:
                mistakes.append((("expect", check), f"`{check}`: {error}"))
        problems += [(("probes", index, *key), message) for key, message in mistakes]
        probes.append(probe)
    if problems:
        raise ToolPulseError("\n".join(document.problem(*problem) for problem in problems))
    return probes


def _with_shared(own: Definition, shared: Shared) -> Definition:
    given = set(own.model_fields_set)
    given.update(key for group in _GROUPS if given.intersection(group) for key in group)
    return own.model_copy(
        update={key: getattr(shared, key) for key in Shared.model_fields if key not in given}
    )


def _mistakes(spec: Definition, settings: Settings) -> Iterator[tuple[Key, str]]:
    expect = spec.expect
    if bool(spec.agent) == bool(spec.tool):
        yield (), "this probe needs either an `agent` or a `tool`, here or at the top of the file"
    if sum(getattr(spec, key) is not None for key in TARGETS) != 1:
        yield (), "this probe needs one of `http`, `openai` and `mcp`, here or at the top of the file"
    if spec.openai and not spec.ask:
        yield (), "`ask` is missing"
    if spec.mcp and not (spec.tool or spec.mcp.name):
        yield (), "`mcp` needs the `name` of the tool to call"
    if spec.mcp or spec.http:
        request = [spec.http.url, spec.http.body] if spec.http else spec.arguments
        slots, known = set(slots_in(request)), {QUESTION} if spec.ask else set()
        for slot in sorted(slots - known - (spec.arguments.keys() if spec.http else set())):
            where = "`ask`" if slot == QUESTION else "the probe's `arguments`"
            yield (), f"the request has {{{{{slot}}}}}, which needs a value from {where}"
        if spec.ask and QUESTION not in slots:
            yield ("ask",), 'the question is never sent: put "{{question}}" in the request'
    if spec.tools and not spec.openai:
        yield ("tools",), "`tools` can only be offered to an `openai` endpoint"
    if expect.called_with and not spec.tools:
        yield ("expect", "called_with"), "`called_with` only works on `tools` that the probe offers"
    for name in expect.wanted_tools if spec.tools else ():
        if name not in spec.tools:
            yield ("expect",), f"`{name}` is not among the probe's `tools`"
    if expect.judge and not settings.probes.judge:
        yield ("expect", "judge"), "`judge` needs a model: add [probes.judge] to the settings"
    if expect.faster_than and expect.faster_than >= spec.timeout:
        yield ("expect", "faster_than"), "`faster_than` must be shorter than the probe's `timeout`"


def _with_schema(probe: Probe, loaded: Loaded) -> Probe:
    if (schema := probe.definition.expect.json_schema) is None:
        return probe
    schema = _read_json(probe, schema, loaded) if isinstance(schema, str) else schema
    return replace(probe, schema=schema_check(schema))


def _with_baseline(probe: Probe, loaded: Loaded) -> Probe:
    if (name := probe.definition.expect.baseline) is None:
        return probe
    from toolpulse.baseline.pins import Pin

    try:
        return replace(probe, pin=Pin.model_validate(_read_json(probe, name, loaded)))
    except ValidationError:
        raise ToolPulseError(
            f"{name} is no pinned baseline; `toolpulse baseline export` writes them"
        ) from None


def _read_json(probe: Probe, name: str, loaded: Loaded) -> Any:
    loaded.attachments.add(file := probe.file.parent / name)
    try:
        if file.stat().st_size > MAX_JSON_BYTES:
            raise ToolPulseError(f"{file} is larger than {MAX_JSON_BYTES >> 20} MiB")
        return json.loads(file.read_bytes())
    except OSError as error:
        raise ToolPulseError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ToolPulseError(f"{file} is not JSON: {error}") from None


def _explain(document: Document, detail: ErrorDetails) -> str:
    key = detail["loc"]
    name = next((part for part in reversed(key) if isinstance(part, str) and part != "[key]"), "")
    if detail["type"] != "extra_forbidden":
        message = detail["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("String ")
        return document.problem(key, f"`{name}` {_WORDING.get(detail['type'], message)}")
    known = [field.alias or each for part in _parts(Part) for each, field in part.model_fields.items()]
    if name in known:
        is_check = name in Expect.model_fields or name == "schema"
        hint = "it belongs under `expect`" if is_check else "check its indentation"
    elif close := difflib.get_close_matches(name.lower(), known, n=1):
        hint = f"did you mean `{close[0]}`?"
    else:
        hint = "docs/probes.md lists the keys"
    return document.problem(key, f"`{name}` is not known here; {hint}")


def _parts(base: type[Part]) -> Iterator[type[Part]]:
    for part in base.__subclasses__():
        yield part
        yield from _parts(part)
