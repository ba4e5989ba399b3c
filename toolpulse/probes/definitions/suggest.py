"""Drafts a contract probe from a call that was seen to work, and the shape of the tool's healthy answers."""

import itertools
import json
import re
from typing import Any, Final, NamedTuple

import yaml

from toolpulse.calls import WINDOW
from toolpulse.errors import ToolPulseError
from toolpulse.probes.definitions.document import Unquoted, typed
from toolpulse.readers.learning import ToolFormat
from toolpulse.readers.registry import READERS
from toolpulse.redact import REDACTED, URL_REDACTED
from toolpulse.store.queries import periods
from toolpulse.store.queries.diff import sample
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Subject

SAFE_METHOD: Final = "GET"
MCP_SOURCES: Final = ("mcp", "mcp_stdio")
CUT: Final = "…"

_REDACTED: Final = re.compile(rf"{re.escape(REDACTED)}|{URL_REDACTED}(?:-[0-9a-f]{{4,8}})?")
# A stored example is the only place where a call's arguments are kept.
_CANDIDATE: Final = """
    SELECT c.source, coalesce(c.method, 'GET') AS verb, c.url, e.request FROM calls c
    LEFT JOIN (SELECT call_id, request FROM examples WHERE tool = $tool) e ON e.call_id = c.id
    WHERE c.tool = $tool AND c.environment = $environment AND NOT c.failed AND c.probe IS NOT TRUE
        AND (c.url IS NOT NULL AND c.source <> 'model_api' OR c.source = 'mcp_stdio')
        AND (verb = 'GET' AND c.source <> 'mcp_stdio' OR e.request IS NOT NULL)
    ORDER BY verb = 'GET' DESC, c.empty, c.time DESC LIMIT 1"""


class HowRead(NamedTuple):
    """How the monitor reads the tool's answers. Its schema fits only what is read the same way."""

    result_form: str
    text_format: ToolFormat


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as 12e45, which is a number in a probe file but not in YAML 1.1."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, None if typed(Unquoted(text)) == text else "'"
    ),
)


def suggest(
    reader: Reader, subject: Subject, how: HowRead, *, read_only: bool, default_environment: str
) -> str:
    """The text of a probe file. `read_only` is the user's word that calling the tool changes nothing."""
    if not (found := reader.rows(_CANDIDATE, subject._asdict())):
        raise ToolPulseError(
            f"{subject.tool!r} has no stored call over HTTP or MCP that worked and can be repeated."
        )
    [(source, method, url, request)] = found
    is_safe = method == SAFE_METHOD and source not in MCP_SOURCES
    if not is_safe and not read_only:
        way = "MCP" if source in MCP_SOURCES else method
        raise ToolPulseError(
            f"{subject.tool!r} is called by {way}, so it may change something each time that a probe runs. "
            "If it only reads, add --read-only."
        )
    notes = ["A draft from observed traffic. Check that the request is safe to repeat every 30 minutes."]
    draft: dict[str, Any] = {"tool": subject.tool}
    if subject.environment != default_environment:
        draft["environment"] = subject.environment
    probe: dict[str, Any] = {"name": "contract"}
    arguments = json.loads(request) if request else None
    if source in MCP_SOURCES:
        draft["mcp"] = {"url": url} if url else {"command": []}
        if how.result_form != "result":
            draft["mcp"]["read"] = how.result_form
        notes += [] if url else ["Fill in `command`: the program that starts the server, then its arguments."]
        probe["arguments"] = arguments or {}
    else:
        draft["http"] = {"url": url, "method": method} | ({} if is_safe else {"body": arguments})
    notes.append(
        "Credentials are never stored: add any as `headers`, such as Authorization: Bearer ${TOKEN}."
    )
    if not is_safe:
        notes.append(f"Stored arguments are redacted, and long texts ({CUT}) and lists are cut short.")
    probe["expect"] = {"schema": _healthy_schema(reader, subject)}
    if (learned := how.text_format).name in READERS:
        probe["expect"] |= {"format": learned.name} | ({"lists": learned.lists} if learned.lists else {})
    numbers = itertools.count(1)
    draft = _with_variables(draft | {"probes": [probe]}, numbers)
    if next(numbers) > 1:
        notes.append("Each ${SECRET_n} stands for a value that was redacted. Set it in the environment.")
    return "".join(f"# {note}\n" for note in notes) + yaml.dump(
        draft, Dumper=_Dumper, sort_keys=False, allow_unicode=True
    )


def _healthy_schema(reader: Reader, subject: Subject) -> Any:
    windows = periods.active_windows(reader, subject)
    healthy = windows and periods.baseline(reader, subject, windows[0][0] + WINDOW)
    if not healthy or not (schema := sample(reader, subject, healthy).schemas.get("response")):
        raise ToolPulseError(f"{subject.tool!r} has no healthy answer in its last week to take a shape from.")
    return _loosened({key: value for key, value in schema.items() if key != "$schema"})


def _loosened(schema: Any) -> Any:
    """A few calls don't show that a number is always whole, or what a field that was always null can hold."""
    if isinstance(schema, list):
        return [_loosened(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    loosened = {key: _loosened(value) for key, value in schema.items()}
    kind = schema.get("type")
    if isinstance(kind, str | list):
        kinds = sorted(
            {"number" if each == "integer" else each for each in ([kind] if isinstance(kind, str) else kind)}
        )
        loosened["type"] = kinds[0] if len(kinds) == 1 else kinds
    if isinstance(fields := loosened.get("properties"), dict):
        loosened["properties"] = {
            name: {} if each == {"type": "null"} else each for name, each in fields.items()
        }
    return loosened


def _with_variables(value: Any, numbers: "itertools.count[int]") -> Any:
    """Text from traffic must not be able to name a variable of its own, which a probe would then send."""
    if isinstance(value, dict):
        return {key: _with_variables(item, numbers) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_variables(item, numbers) for item in value]
    if not isinstance(value, str):
        return value
    return _REDACTED.sub(lambda _: f"${{SECRET_{next(numbers)}}}", value.replace("${", "$${"))
