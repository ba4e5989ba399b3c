"""Checks answers against a schema that a server wrote, and that therefore must not stall the monitor.

Python's `re` backtracks, so patterns run on the linear-time engine that comes with pydantic. What that engine
can't run, such as a look-ahead, is taken as met. All other work is bounded by a count of steps.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Final

import msgspec
from pydantic_core import SchemaError, SchemaValidator, core_schema

from toolpulse.calls import Breach
from toolpulse.contracts import schema_dialect, validator_check
from toolpulse.errors import ToolPulseError

MOST_STEPS: Final = 200_000  # keywords applied to one answer: about a second's work
MOST_FAULTS: Final = 3  # in a row, before the schema is given up
REMEMBERED_PATTERNS: Final = 256

# Below these, taking a pattern as met could make the answer fail.
_NEGATING: Final = frozenset({"not", "if", "contains"})

Keyword = Callable[[Any, Any, Any, Any], Iterable[Any] | None]


class OutputSchema:
    def __init__(self, schema: Any, resolve: Callable[[str], Any] | None = None) -> None:
        """With `resolve`, which gives what a `$ref` stands for, the schema is taken to be valid 2020-12."""
        self._steps = self._guesses = self._faults = 0
        self._resolve = resolve
        self._has_key_patterns = bool(resolve) or b'"patternProperties"' in msgspec.json.encode(schema)
        try:
            self._check = self._compile(schema)
        except Exception:
            self._faults = MOST_FAULTS

    def breaches(self, answer: Any) -> tuple[Breach, ...] | None:
        """None if the answer could not be checked."""
        if self._faults >= MOST_FAULTS:
            return None
        self._steps = 0
        try:
            found = self._check(answer)
        except Exception:  # too many steps, or a $ref that leads nowhere or back to itself
            self._faults += 1
            return None
        self._faults = 0
        return found

    def _compile(self, schema: Any) -> Callable[[Any], tuple[Breach, ...]]:
        from jsonschema import validators
        from referencing import Registry

        resolve = self._resolve
        dialect = validators.Draft202012Validator if resolve else schema_dialect(schema, check_patterns=False)
        self._stock: dict[str, Keyword] = dict(dialect.VALIDATORS)
        own: dict[str, Keyword] = {
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
            "uniqueItems": _unique_items,
            # Alternatives may differ only in what is not enforced here, such as `format`.
            "oneOf": self._stock["anyOf"],
        }
        if resolve:
            own["$ref"] = lambda validator, reference, instance, _: validator.descend(
                instance, resolve(reference)
            )
        if self._has_key_patterns:  # the stock keyword would run them on `re`
            own["unevaluatedProperties"] = lambda *_: None
        keywords = {name: self._counted(name, own.get(name, stock)) for name, stock in self._stock.items()}
        bounded = validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
        return validator_check(bounded(schema if resolve else _without_dialects(schema), registry=Registry()))

    def _counted(self, name: str, keyword: Keyword) -> Keyword:
        def apply(validator: Any, value: Any, instance: Any, schema: Any) -> Iterable[Any] | None:
            self._steps += 1
            if self._steps > MOST_STEPS:
                raise ToolPulseError("the schema takes too long")
            if name not in _NEGATING:
                return keyword(validator, value, instance, schema)
            guesses = self._guesses
            errors = list(keyword(validator, value, instance, schema) or ())
            return errors if self._guesses == guesses else None

        return apply

    def _matches(self, pattern: str, text: str) -> bool | None:
        self._steps += 1
        engine = _engine(pattern)
        self._guesses += engine is None
        return engine and engine.isinstance_python(text)

    def _pattern(self, validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Any]:
        if isinstance(instance, str) and self._matches(pattern, instance) is False:
            yield _error()

    def _pattern_properties(self, validator: Any, patterns: Any, instance: Any, schema: Any) -> Iterator[Any]:
        for pattern, part in patterns.items() if isinstance(instance, dict) else ():
            matching = {key: part for key in instance if self._matches(pattern, key)}
            yield from validator.descend(instance, {"properties": matching})

    def _additional_properties(self, validator: Any, rule: Any, instance: Any, schema: Any) -> Any:
        if isinstance(instance, dict) and (patterns := schema.get("patternProperties")):
            named = [key for key in instance if any(self._matches(p, key) is not False for p in patterns)]
            schema = {"properties": dict.fromkeys([*schema.get("properties", ()), *named])}
        return self._stock["additionalProperties"](validator, rule, instance, schema)


def _unique_items(validator: Any, unique: Any, instance: Any, schema: Any) -> Iterator[Any]:
    """The stock keyword compares every pair of objects."""
    if unique and isinstance(instance, list):
        distinct = {msgspec.json.encode(item, order="sorted") for item in instance}
        if len(distinct) < len(instance):
            yield _error()


def _error() -> Exception:
    from jsonschema import ValidationError

    return ValidationError("")


@lru_cache(REMEMBERED_PATTERNS)
def _engine(pattern: str) -> SchemaValidator | None:
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return None


def _without_dialects(schema: Any) -> Any:
    """Wherever jsonschema meets `$schema`, it goes back to its stock keywords."""
    if isinstance(schema, list):
        return [_without_dialects(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value if key in ("const", "enum") and not isinstance(value, dict) else _without_dialects(value)
        for key, value in schema.items()
        if not (key == "$schema" and isinstance(value, str))
    }
