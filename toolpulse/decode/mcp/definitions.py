"""What `tools/list` says of one tool, reduced to facts that can be compared and saved."""

from collections.abc import Iterator
from typing import Any, Final, Literal

import msgspec

from toolpulse.decode.digests import digest
from toolpulse.decode.mcp.messages import Message, part
from toolpulse.decode.mcp.spelling import respelled, without_nullable
from toolpulse.paths import ANY_KEY, ITEM, WHOLE_BODY, Path, render
from toolpulse.redact import excerpt

MAX_FIELDS: Final = 300
MAX_FIELD_DEPTH: Final = 8
MAX_ALTERNATIVES: Final = 50
MAX_DESCRIPTION: Final = 300

Aspect = Literal["listing", "description", "request", "response"]

_PROSE: Final = frozenset({"title", "description", "examples", "$comment"})
# JSON Schema makes `format` a note too, and servers often miss it by a time zone.
_NOTES: Final = _PROSE | {"default", "format"}
_BY_NAME: Final = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})
_LITERAL: Final = frozenset({"const", "enum", "dependentRequired"})
_COMBINERS: Final = ("allOf", "anyOf", "oneOf")
_CONSTRAINTS: Final = (
    *("format", "pattern", "default", "multipleOf", "uniqueItems", "minimum", "maximum", "exclusiveMinimum"),
    *("exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_TYPES: Final = ("object", "array", "string", "number", "integer", "boolean", "null")


class Fact(msgspec.Struct, frozen=True, omit_defaults=True):
    """One field of a schema, or the tool's description. Free text is kept as digests and an excerpt."""

    parent: str | None = None
    types: tuple[str, ...] = ()  # none means any
    required: bool = False
    values: str = ""
    constraints: str = ""
    words: str = ""
    excerpt: str = ""


class Definition(msgspec.Struct, frozen=True):
    id: str
    size: int  # in bytes, about
    facts: dict[Aspect, dict[str, Fact]]  # by field
    output_schema: Any = None
    is_respelled: bool = False  # those saved in format 1 have their facts as the server wrote them
    read_only: bool = False


def define(tool: Message, respell: bool = True) -> Definition:
    description = str(tool.get("description") or "")
    words = Fact(words=digest(description.split()), excerpt=excerpt(description, MAX_DESCRIPTION))
    facts: dict[Aspect, dict[str, Fact]] = {
        "listing": {WHOLE_BODY: Fact()},
        "description": {WHOLE_BODY: words},
        "request": _fields(part(tool, "inputSchema"), respell),
        "response": _fields(part(tool, "outputSchema"), respell) if part(tool, "outputSchema") else {},
    }
    schema = _without_notes(part(tool, "outputSchema"), respell) or None
    encoded = msgspec.json.encode([facts, schema], order="sorted")
    read_only = respell and part(tool, "annotations").get("readOnlyHint") is True
    identity = digest(encoded.decode() + " read-only" * read_only)
    return Definition(identity, len(encoded), facts, schema, respell, read_only)


def declared(schema: Message, field: str) -> tuple[list[Any], dict[str, Any]]:
    """A field's allowed values and its constraints, of which its fact keeps only digests."""
    forms = next((respelled(forms) for path, forms, _ in _walk(schema) if _name(path) == field), [])
    return _values(forms), dict(_constraints(forms))


def _fields(root: Message, respell: bool) -> dict[str, Fact]:
    return {
        _name(path): _fact(path, respelled(forms) if respell else forms, required)
        for path, forms, required in _walk(root)
    }


def _walk(root: Message) -> Iterator[tuple[Path, list[Message], bool]]:
    """Shallow fields first, so that the limit cuts the deep ones."""
    queue: list[tuple[Path, list[Any], bool]] = [((), [root], False)]
    for path, schemas, required in queue:
        forms = _forms(schemas, root)
        yield path, forms, required
        if len(path) < MAX_FIELD_DEPTH:
            queue += list(_children(path, forms))[: MAX_FIELDS - len(queue)]


def _name(path: Path) -> str:
    return render(path) or WHOLE_BODY


def _forms(schemas: list[Any], root: Message) -> list[Message]:
    """The schemas, with all that they refer to or combine. Moving a part into `$defs` changes nothing."""
    forms: dict[int, Message] = {}
    queue = list(schemas)
    for schema in queue:
        if isinstance(schema, dict) and id(schema) not in forms and len(forms) < MAX_ALTERNATIVES:
            forms[id(schema)] = schema
            if str(reference := schema.get("$ref")).startswith("#"):
                queue.append(part(root, *str(reference).split("/")[1:]))
            for combiner in _COMBINERS:
                queue += _listed(schema.get(combiner))
    return list(forms.values())


def _fact(path: Path, forms: list[Message], required: bool) -> Fact:
    types = [name for form in forms for name in (*_listed(form.get("type")), form.get("type"))]
    return Fact(
        parent=_name(path[:-1]) if path else None,
        types=tuple(name for name in _TYPES if name in types),
        required=required,
        values=_unordered(_values(forms)),
        constraints=_unordered(_constraints(forms)),
        words=_unordered([str(form["description"]).split() for form in forms if form.get("description")]),
    )


def _values(forms: list[Message]) -> list[Any]:
    values = [value for form in forms for value in _listed(form.get("enum"))]
    return values + [form["const"] for form in forms if "const" in form]


def _constraints(forms: list[Message]) -> list[tuple[str, Any]]:
    found = [(key, form[key]) for form in forms for key in _CONSTRAINTS if form.get(key) is not None]
    return found + [("closed", True) for form in forms if form.get("additionalProperties") is False]


def _children(path: Path, forms: list[Message]) -> Iterator[tuple[Path, list[Any], bool]]:
    # With several shapes to choose from, only what all of them require is required.
    lists = [_listed(form.get("required")) for form in forms if "properties" in form or "required" in form]
    needs = any if not any(form.keys() & {"anyOf", "oneOf"} for form in forms) else all
    names = {name for form in forms for name in part(form, "properties")}
    names |= {name for required in lists for name in required if isinstance(name, str)}
    for name in sorted(names)[:MAX_FIELDS]:
        schemas = [part(form, "properties", name) for form in forms]
        yield (*path, name), schemas, needs(name in required for required in lists)
    for segment, keyword in ((ITEM, "items"), (ANY_KEY, "additionalProperties")):
        if schemas := [part(form, keyword) for form in forms if part(form, keyword)]:
            yield (*path, segment), schemas, False


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _unordered(values: list[Any]) -> str:
    return digest(sorted({digest(value) for value in values})) if values else ""


def _without_notes(schema: Any, respell: bool) -> Any:
    if isinstance(schema, list):
        return [_without_notes(each, respell) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            kept[key] = {name: _without_notes(each, respell) for name, each in value.items()}
        elif key not in _NOTES:
            kept[key] = value if key in _LITERAL else _without_notes(value, respell)
    return without_nullable(kept) if respell else kept
