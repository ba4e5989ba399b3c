"""`expect=`. A JSON Schema travels to the monitor. A pydantic model is run here, where its code is."""

import json
from collections.abc import Iterator
from typing import Any, Final

MOST_PROBLEMS: Final = 50
# About arbitrary classes, which the snapshot can't hold.
_NOT_IN_JSON: Final = frozenset({"needs_python_object", "is_instance_of", "is_subclass_of", "callable_type"})


class SchemaExpectation:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._meta = {"schema": json.dumps(schema, separators=(",", ":"))}

    def meta(self, result: Any, data: bytes) -> dict[str, Any]:
        return self._meta


class ModelExpectation:
    def __init__(self, model: Any) -> None:
        try:
            from pydantic import PydanticUserError, TypeAdapter, ValidationError
        except ImportError:
            raise TypeError(
                "expect= takes a JSON Schema as a dict, or a type if pydantic 2 is installed"
            ) from None
        if isinstance(model, str):
            raise TypeError("expect= takes a pydantic model, or a JSON Schema as a dict; got a string")
        try:
            self._adapter = TypeAdapter(model)
        except PydanticUserError as error:
            raise TypeError(f"expect= takes a pydantic model, or a JSON Schema as a dict: {error}") from None
        self._invalid = ValidationError
        self._models: tuple[type, ...] | None = None

    def meta(self, result: Any, data: bytes) -> dict[str, Any]:
        """Validates the snapshot, never the result itself, which a validator could change or drain."""
        problems = self._problems(result, data)
        if problems and isinstance(result, str) and result.lstrip().startswith(("{", "[")):
            problems = self._problems(None, result)
        return {"problems": problems} if problems else {}

    def _problems(self, result: Any, data: bytes | str) -> list[tuple[tuple[str | int, ...], str]]:
        try:
            self._adapter.validate_json(data, strict=True)
        except self._invalid as error:
            found = error.errors(include_url=False, include_context=False, include_input=False)
            return [
                (problem["loc"], problem["type"])
                for problem in found[:MOST_PROBLEMS]
                if problem["type"] not in _NOT_IN_JSON and not self._is_validated(result, problem["loc"])
            ]
        return []

    def _is_validated(self, value: Any, location: tuple[str | int, ...]) -> bool:
        """Whether the place lies in an instance of an expected model. Its dump need not validate again."""
        if self._models is None:
            self._models = tuple(_models_in(self._adapter.core_schema))
        for step in location:
            steps = range(len(value)) if isinstance(value, list | tuple) else value
            if isinstance(steps, dict | range) and step in steps:
                value = value[step]
        return isinstance(value, self._models)


def expectation(expect: Any) -> SchemaExpectation | ModelExpectation | None:
    if expect is None:
        return None
    return SchemaExpectation(expect) if isinstance(expect, dict) else ModelExpectation(expect)


def _models_in(schema: Any) -> Iterator[type]:
    if isinstance(schema, dict):
        if schema.get("type") == "model":
            yield schema["cls"]
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from _models_in(part)
