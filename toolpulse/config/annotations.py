"""Reads the shape of the settings from their type annotations."""

from collections.abc import Iterator, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel


def choices(annotation: Any) -> Iterator[Any]:
    """The plain types that an annotation allows."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from choices(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from choices(member)
    else:
        yield annotation


def model_of(annotation: Any) -> type[BaseModel] | None:
    return next((c for c in choices(annotation) if isinstance(c, type) and issubclass(c, BaseModel)), None)


def keys_of(model: type[BaseModel]) -> dict[str, Any]:
    """A model's keys as people write them, with their annotations."""
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def inside(annotation: Any, key: str | int) -> Any:
    """The annotation of `value[key]`, or None where the value can hold no such thing."""
    if isinstance(key, str) and (model := model_of(annotation)):
        return keys_of(model).get(key)
    for choice in choices(annotation):
        origin, arguments = get_origin(choice), get_args(choice)
        if not isinstance(origin, type) or not arguments:
            continue
        if isinstance(key, str) and issubclass(origin, Mapping):
            return arguments[1]
        if isinstance(key, int) and issubclass(origin, Sequence | set | frozenset):
            return arguments[0]
    return None
