"""Adds to a learned shape what a contract declares. A contract pages before anything has been learned."""

from typing import Any, Final

from toolpulse import paths
from toolpulse.calls import Breach
from toolpulse.paths import ANY_KEY, ITEM, Path
from toolpulse.shield.shapes import ABSENT, FRACTION, TYPE_NAMES, Misfit, ShapeData

DEEPEST: Final = 12
_FAR: Final = 1e308  # JSON has no infinity
_TYPES: Final = frozenset(TYPE_NAMES.values())
# As pydantic names a value of the wrong type.
_MODEL_RULES: Final = {
    "int_type": "integer",
    "float_type": "number",
    "bool_type": "boolean",
    "string_type": "string",
    "list_type": "array",
    "dict_type": "object",
    "model_type": "object",
}


def add_schema(shape: ShapeData, schema: Any, root: Any, depth: int = 0) -> None:
    """Types, required fields, enums and bounds. Other keywords are checked on the monitor's samples only."""
    if not isinstance(schema, dict) or depth > DEEPEST:
        return
    for part in (_referred(schema.get("$ref"), root), *schema.get("allOf", ())):
        add_schema(shape, part, root, depth + 1)
    if types := schema.get("type"):
        _set_types(shape, [types] if isinstance(types, str) else types)
    if (values := schema.get("enum")) and all(type(value) is str for value in values):
        shape["values"], shape["closed"] = values, True
    if shape.get("types") == ["number"] and schema.keys() & {"minimum", "maximum"}:
        shape["bounds"] = [schema.get("minimum", -_FAR), schema.get("maximum", _FAR)]
    for key, part in schema.get("properties", {}).items():
        add_schema(shape.setdefault("fields", {}).setdefault(key, {}), part, root, depth + 1)
    for key in required if isinstance(required := schema.get("required"), list) else ():
        shape.setdefault("fields", {}).setdefault(key, {})["required"] = True
    if isinstance(schema.get("items"), dict) and "prefixItems" not in schema:
        add_schema(shape.setdefault("items", {}), schema["items"], root, depth + 1)


def add_breach(shape: ShapeData, breach: Breach, path: Path) -> None:
    """For a contract that the monitor knows only by its breaches, such as `expect=`."""
    if not misfits_of(breach, path):
        return
    for segment in path:
        if isinstance(segment, str):
            shape = shape.setdefault("fields", {}).setdefault(segment, {})
        else:
            shape = shape.setdefault("items", {}) if segment == ITEM else shape.setdefault("entries", {})
    if types := _types_of(breach):
        _set_types(shape, types)
    else:
        shape["required"] = True


def misfits_of(breach: Breach, path: Path) -> list[Misfit]:
    if types := _types_of(breach):
        wrong = _TYPES.difference(types) - ({"number"} if "integer" in types else set())
        return [(path, name) for name in sorted(wrong) + [FRACTION] * _is_whole(types)]
    is_missing = breach.rule in ("required", "missing") and path[-1:] not in ((), (ITEM,), (ANY_KEY,))
    return [(path, ABSENT)] if is_missing else []


def path_of(breach: Breach) -> Path:
    return paths.parse(breach.field or paths.WHOLE_BODY)


def _types_of(breach: Breach) -> list[str]:
    if breach.rule.startswith("type "):
        return breach.rule.removeprefix("type ").split(" or ")
    # Pydantic's word doesn't say whether null would have done.
    return [_MODEL_RULES[breach.rule], "null"] if breach.rule in _MODEL_RULES else []


def _is_whole(types: list[str]) -> bool:
    return "integer" in types and "number" not in types


def _set_types(shape: ShapeData, types: list[str]) -> None:
    shape["types"] = sorted({"number" if name == "integer" else name for name in types})
    shape["whole"] = _is_whole(types)


def _referred(reference: Any, root: Any) -> Any:
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    for key in reference[2:].split("/"):
        root = root.get(key) if isinstance(root, dict) else None
    return root
