"""Turns OpenAPI's schemas of answers into JSON Schema 2020-12, each when it is first needed.

In a large file most operations reach most schemas, so no operation gets a copy of its own.
"""

from typing import Any, Final

from toolpulse.decode.mcp.spelling import without_nullable
from toolpulse.decode.openapi.document import Document

_BY_NAME: Final = ("properties", "patternProperties", "dependentSchemas")
_LISTS: Final = ("allOf", "anyOf", "oneOf", "prefixItems")
_SINGLE: Final = (
    *("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties"),
)
_NUMBERS: Final = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"),
)
# A keyword with a value of another type, as in `required: true`, is a slip of the file's, and is left out.
# So is `multipleOf`, since in floating point 19.99 is no multiple of 0.01.
_KEPT: Final[dict[str, tuple[type, ...]]] = dict.fromkeys(_NUMBERS, (int, float)) | {
    **dict.fromkeys(("enum", "required"), (list,)),
    **dict.fromkeys(("uniqueItems", "nullable", "x-nullable"), (bool,)),
    **dict.fromkeys(("pattern", "$ref"), (str,)),
    "dependentRequired": (dict,),
}
_TYPES: Final = ("object", "array", "string", "number", "integer", "boolean", "null")
_NULL: Final = {"type": "null"}


class Schemas:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._converted: dict[int, Any] = {}  # by the id of a part of the document
        self._targets: dict[str, Any] = {}

    def resolve(self, reference: str) -> Any:
        """What is not in the file allows anything."""
        if reference not in self._targets:
            self._targets[reference] = self.converted(self._document.target(reference))
        return self._targets[reference]

    def converted(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema is not False
        if id(schema) not in self._converted:
            self._converted[id(schema)] = self._convert(schema)
        return self._converted[id(schema)]

    def _convert(self, schema: dict[str, Any]) -> Any:
        if self._document.is_3_0 and "$ref" in schema:  # what stands beside it has no effect
            schema = {key: schema[key] for key in ("$ref", "nullable") if key in schema}
        plain = {key: value for key, value in schema.items() if type(value) in _KEPT.get(key, ())}
        plain |= {"const": schema["const"]} if "const" in schema else {}
        types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
        if all(name in _TYPES for name in types):
            plain["type"] = types
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if schema.get(exclusive) is True and bound in plain:
                plain[exclusive] = plain.pop(bound)
        for key, value in schema.items():
            if key in _BY_NAME and isinstance(value, dict):
                plain[key] = {name: self.converted(each) for name, each in value.items()}
            elif key in _LISTS and isinstance(value, list) and value:
                plain[key] = list(map(self.converted, value))
            elif key in _SINGLE:
                plain[key] = self.converted(value)
        if "required" in plain:
            plain["required"] = [name for name in plain["required"] if self._is_sent_back(schema, name)]
        return _with_plain_choice(without_nullable(plain))

    def _is_sent_back(self, schema: dict[str, Any], name: Any) -> bool:
        """A `writeOnly` field, such as a password, is required only of requests."""
        if not isinstance(name, str):
            return False
        parts = [schema, *(schema["allOf"] if isinstance(schema.get("allOf"), list) else ())]
        members = (self._document.followed(part).get("properties") for part in parts)
        fields = [
            each[name] for each in members if isinstance(each, dict) and isinstance(each.get(name), dict)
        ]
        return not any(
            field.get("writeOnly") or self._document.followed(field).get("writeOnly") for field in fields
        )


def _with_plain_choice(schema: dict[str, Any]) -> dict[str, Any]:
    """For "this or null". A breach then names the field within, where `anyOf` could name only the whole."""
    for key in ("anyOf", "oneOf"):
        choices = schema.get(key, ())
        others = [each for each in choices if each not in (_NULL, {"type": ["null"]})]
        if len(others) == 1 and "if" not in schema:
            rest = {name: value for name, value in schema.items() if name != key}
            return rest | {"if": _NULL if len(choices) > 1 else False, "else": others[0]}
    return schema
