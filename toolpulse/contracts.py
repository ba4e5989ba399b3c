"""Checks a body against a JSON Schema or a pydantic model, without ever quoting the body."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Final

import msgspec

from toolpulse.calls import Breach
from toolpulse.errors import ToolPulseError
from toolpulse.paths import ANY_KEY, ITEM, is_data_key, render

Check = Callable[[Any], tuple[Breach, ...]]

MOST_ERRORS_READ: Final = 200
MOST_BREACHES: Final = 10

_PLAIN_RULES: Final = frozenset(
    {"type", "format", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
)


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
