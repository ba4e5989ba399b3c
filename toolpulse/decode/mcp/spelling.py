"""Gives one spelling to JSON Schemas that mean the same, since each generator has its own."""

from typing import Any, Final

Schema = dict[str, Any]

_NULLABLE: Final = ("nullable", "x-nullable")
_WITHOUT_EFFECT: Final = {"minLength": 0, "minItems": 0, "minProperties": 0, "uniqueItems": False}
_REFERRING: Final = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
_TYPE_OF: Final = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}
# Each bound, its exclusive form, and the way to the nearest integer inside that.
_BOUNDS: Final = (("minimum", "exclusiveMinimum", 1), ("maximum", "exclusiveMaximum", -1))


def without_nullable(schema: Schema) -> Schema:
    """One schema, without those below it, with OpenAPI's `nullable` as JSON Schema says it."""
    if not any(schema.get(key) is True for key in _NULLABLE):
        return schema
    plain = {key: value for key, value in schema.items() if key not in _NULLABLE}
    if plain.keys() & _REFERRING:
        return {"anyOf": [plain, {"type": "null"}]}
    if types := _types(plain):
        plain["type"] = types if "null" in types else [*types, "null"]
    if "const" in plain:
        plain["enum"] = [plain.pop("const")]
    if isinstance(plain.get("enum"), list) and None not in plain["enum"]:
        plain["enum"] = [*plain["enum"], None]
    return plain


def respelled(forms: list[Schema]) -> list[Schema]:
    """The alternatives and parts of one field, for comparing. Only its types say if it may be null."""
    forms = [_respelled(form) for form in forms]
    types = {name for form in forms for name in form["type"]}
    values = [value for form in forms for value in form["enum"]]
    # `"type": "string", "enum": ["a"]` says no more than its values do.
    if values and not types - {"null"}:
        types |= {_TYPE_OF[type(value)] for value in values}
    if types and any(form.get(key) is True for form in forms for key in _NULLABLE):
        types.add("null")
    if "number" in types:
        types.discard("integer")
    if types - {"null"} == {"boolean"} and True in values and False in values:
        values = []
    summary = {"type": sorted(types), "enum": [value for value in values if value is not None]}
    return [*({key: value for key, value in form.items() if key not in summary} for form in forms), summary]


def _respelled(form: Schema) -> Schema:
    plain = {
        key: _whole(value)
        for key, value in form.items()
        if key not in _WITHOUT_EFFECT or value != _WITHOUT_EFFECT[key]
    }
    values = [plain.pop("const")] if "const" in plain else plain.get("enum")
    plain["enum"] = [_whole(value) for value in values] if isinstance(values, list) else []
    plain["type"] = _types(plain) or (["null"] if plain["enum"] == [None] else [])
    for bound, exclusive, step in _BOUNDS:
        if type(plain.get(exclusive)) is bool and plain.pop(exclusive) and bound in plain:  # draft 4
            plain[exclusive] = plain.pop(bound)
        is_integer = "integer" in plain["type"] and "number" not in plain["type"]
        if is_integer and type(plain.get(exclusive)) is int and bound not in plain:
            plain[bound] = plain.pop(exclusive) + step
    return plain


def _types(schema: Schema) -> list[str]:
    given = schema.get("type")
    return [name for name in (given if isinstance(given, list) else [given]) if isinstance(name, str)]


def _whole(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else value
