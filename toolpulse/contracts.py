"""Checks a body against a JSON Schema or a pydantic model, without ever quoting the body."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Final

import msgspec

from toolpulse.calls import Breach, Call
from toolpulse.errors import ToolPulseError
from toolpulse.paths import ANY_KEY, ITEM, WHOLE_BODY, Path, is_data_key, parse, render

Check = Callable[[Any], tuple[Breach, ...]]

MOST_ERRORS_READ: Final = 200
MOST_BREACHES: Final = 10

_PLAIN_RULES: Final = frozenset(
    {"type", "format", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
)
# As JSON Schema and pydantic name them.
_RULES_OF_SHAPE = re.compile(
    r"^(?:type |required|missing|extra_|m..(?:Length|Items|Properties))|_type$|too_(?:short|long)$"
)
_OTHER_RULES: Final = frozenset(
    {"enum", "const", "pattern", "contains", "not", "dependencies", "$dynamicRef", "$recursiveRef"}
)
_IN_VAIN: Final = {"minLength": 0, "minItems": 0, "minProperties": 0}
_PARTS_BY_NAME: Final = ("properties", "patternProperties", "dependentSchemas")
_PARTS: Final = (
    *("allOf", "items", "prefixItems", "additionalItems", "additionalProperties", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties"),
)
_EVERY_TYPE: Final = frozenset({"object", "array", "string", "number", "boolean", "null"})


def schema_check(schema: Any) -> Check:
    """A `$ref` is only followed within the schema: nothing is fetched."""
    from referencing import Registry

    dialect = schema_dialect(schema)
    return validator_check(dialect(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER))


def schema_dialect(schema: Any, *, check_patterns: bool = True) -> Any:
    """The jsonschema validator class for a schema that has been found valid and whole."""
    from jsonschema import Draft202012Validator, SchemaError, validators

    if not isinstance(schema, dict | bool):
        raise ToolPulseError("not a JSON Schema: it must be an object")
    if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
        raise ToolPulseError("not a JSON Schema: its $schema must be a string")
    dialect: Any = validators.validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema, format_checker=dialect.FORMAT_CHECKER if check_patterns else None)
    except SchemaError as error:
        raise ToolPulseError(f"not a valid JSON Schema at {error.json_path}: {error.message}") from error
    _refuse_dead_references(schema)
    return dialect


def why_vacuous(schema: Any) -> str | None:
    """For a valid schema that every body would meet. JSON Schema ignores the keys that it doesn't know."""
    from jsonschema import FormatChecker
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    resolver = Registry().resolver_with_root(Resource.from_contents(schema, DRAFT202012))

    def resolve(reference: str) -> Any:
        try:
            return resolver.lookup(reference).contents
        except Unresolvable:  # it is relative to an `$id` further in
            return False

    if constrains(schema, resolve, FormatChecker.checkers):
        return None
    if isinstance(schema, dict) and schema.keys() & {"openapi", "swagger"}:
        return "it constrains nothing, since it is an OpenAPI file. Give it in [[decode.openapi]] instead"
    return 'it constrains nothing, so any answer would pass. A JSON Schema needs a rule such as "type"'


def constrains(schema: Any, resolve: Callable[[str], Any], formats: Container[str] = ()) -> bool:
    """Whether some body could break the schema. `formats` are those that are checked."""
    followed: dict[str, bool] = {}

    def can_fail(part: Any) -> bool:
        if isinstance(part, list):
            return any(map(can_fail, part))
        if not isinstance(part, dict):
            return part is False
        if _has_own_rule(part) or str(part.get("format")) in formats:
            return True
        if isinstance(reference := part.get("$ref"), str) and reference not in followed:
            followed[reference] = False  # while it is being followed, since it may lead back here
            followed[reference] = can_fail(resolve(reference))
        inner = [part.get(key) for key in (*_PARTS, *(("then", "else") if "if" in part else ()))]
        inner += (list(part[key].values()) for key in _PARTS_BY_NAME if isinstance(part.get(key), dict))
        choices = (all(map(can_fail, part[key])) for key in ("anyOf", "oneOf") if key in part)
        return followed.get(str(reference), False) or can_fail(inner) or any(choices)

    return can_fail(schema)


def _has_own_rule(schema: dict[str, Any]) -> bool:
    rules = {
        key
        for key in schema.keys() & (_PLAIN_RULES | _OTHER_RULES)
        if (key, schema[key]) not in _IN_VAIN.items()
    }
    if isinstance(schema.get("type"), list) and _EVERY_TYPE.issubset(schema["type"]):
        rules.remove("type")
    return bool(rules - {"format"}) or any(map(schema.get, ("required", "dependentRequired", "uniqueItems")))


def validator_check(validator: Any) -> Check:
    def breaches(body: Any) -> Iterator[Breach]:
        for error in islice(validator.iter_errors(body), MOST_ERRORS_READ):
            path, rule, value = list(error.absolute_path), str(error.validator), error.validator_value
            if rule == "required" and isinstance(value, list) and isinstance(error.instance, dict):
                yield from (_breach([*path, key], "required") for key in value if key not in error.instance)
            elif rule in _PLAIN_RULES:
                yield _breach(path, f"{rule} {' or '.join(value) if isinstance(value, list) else value}")
            else:
                yield _breach(path, rule)

    return lambda body: _distinct(breaches(body))


def model_check(model: Any) -> Check:
    """Validates strictly, as JSON: `"1"` is no integer, though pydantic would convert it."""
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    try:
        adapter = TypeAdapter(model)
    except PydanticUserError as error:
        raise ToolPulseError(f"not a pydantic model: {error.message}") from error

    def check(body: Any) -> tuple[Breach, ...]:
        try:
            adapter.validate_json(msgspec.json.encode(body), strict=True)
        except ValidationError as error:
            problems = error.errors(include_input=False, include_url=False)[:MOST_ERRORS_READ]
            return model_breaches(body, ((problem["loc"], problem["type"]) for problem in problems))
        return ()

    return check


def model_breaches(body: Any, problems: Iterable[tuple[Sequence[str | int], str]]) -> tuple[Breach, ...]:
    """Pydantic's problems, each a location and a type, as breaches of the body that it was given."""
    return _distinct(_breach(_within(body, location, kind), kind) for location, kind in problems)


def blames_a_mask(breach: Breach, call: Call) -> bool:
    """A masked value keeps its type and length, but may break any other rule that the real one met."""
    place = _keys(breach.field) if call.masked else ()
    return not _RULES_OF_SHAPE.search(breach.rule) and any(
        side == breach.side and _keys(field)[: len(place)] == place for side, field in call.masked
    )


def _keys(field: str | None) -> Path:
    """Without the arrays on the way, since a text's one record may have been put into a list."""
    return tuple(segment for segment in parse(field or WHOLE_BODY) if segment != ITEM)


def _within(body: Any, location: Sequence[str | int], problem: str) -> list[str | int]:
    """Pydantic's locations also name the members of unions, which are no part of the body."""
    path = []
    for position, step in enumerate(location):
        if (isinstance(body, dict) and step in body) or (isinstance(body, list) and step in range(len(body))):
            path.append(step)
            body = body[step]  # type: ignore[index]
        elif problem == "missing" and position == len(location) - 1:
            path.append(step)
    return path


def _refuse_dead_references(schema: Any) -> None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    def visit(resolver: Any, resource: Resource[Any]) -> None:
        resolver = resolver.in_subresource(resource)
        if isinstance(resource.contents, dict) and isinstance(
            reference := resource.contents.get("$ref"), str
        ):
            try:
                resolver.lookup(reference)
            except Unresolvable as error:
                raise ToolPulseError(f"the $ref {reference!r} is not within the schema") from error
        for part in resource.subresources():
            visit(resolver, part)

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    visit(Registry().resolver_with_root(root), root)


def _breach(location: Iterable[str | int], rule: str) -> Breach:
    path = (ITEM if isinstance(step, int) else ANY_KEY if is_data_key(step) else step for step in location)
    return Breach(render(tuple(path)), rule)


def _distinct(breaches: Iterable[Breach]) -> tuple[Breach, ...]:
    return tuple(dict.fromkeys(breaches))[:MOST_BREACHES]
