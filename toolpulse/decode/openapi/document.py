"""Reads an OpenAPI file, and follows the references that stay within it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

import yaml

from toolpulse.errors import ToolPulseError

MAX_FILE_BYTES: Final = 64 * 2**20
MOST_HOPS: Final = 20  # of references to references

_VERSION = re.compile(r"3\.[01](?:\.\d+.*)?")
_JSON_SCALARS: Final = {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"-?(?:0|[1-9]\d*)",
    "float": r"-?(?:0|[1-9]\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?",
    "merge": "<<",
}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """YAML 1.2, as OpenAPI asks: `NO` is a country, `2024-06-01` is text, and so is every key."""

    yaml_implicit_resolvers = {
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{form})\Z")) for tag, form in _JSON_SCALARS.items()
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}


class Document:
    def __init__(self, file: Path) -> None:
        from referencing import Registry, Resource

        self.root = root = _read(file)
        version = root.get("openapi") if isinstance(root, dict) else None
        if not _VERSION.fullmatch(str(version)):
            is_swagger = isinstance(root, dict) and "swagger" in root
            found = (
                "Swagger 2.0. Convert it" if is_swagger else f"OpenAPI {version}" if version else "no OpenAPI"
            )
            raise ToolPulseError(f"{file}: only OpenAPI 3.0 and 3.1 can be read, and this is {found}.")
        self.is_3_0 = str(version).startswith("3.0")
        # An empty registry has no way to fetch anything.
        self._resolver = Registry().resolver_with_root(Resource.opaque(root))

    def target(self, reference: str) -> Any:
        """What a `$ref` points at, or None if that is not in this file."""
        from referencing.exceptions import Unresolvable

        try:
            return self._resolver.lookup(reference).contents if reference.startswith("#/") else None
        except (Unresolvable, ValueError, TypeError):
            return None

    def followed(self, part: Any) -> dict[str, Any]:
        """An object that may be given by reference. It is empty if there is none."""
        for _ in range(MOST_HOPS):
            if not (isinstance(part, dict) and isinstance(part.get("$ref"), str)):
                return part if isinstance(part, dict) else {}
            part = self.target(part["$ref"])
        return {}

    def dead_references(self) -> list[str]:
        return sorted(each for each in set(self._references()) if self.target(each) is None)

    def _references(self) -> Iterator[str]:
        waiting, seen = [self.root], set()  # YAML's aliases put one part in many places
        while waiting:
            if id(part := waiting.pop()) in seen:
                continue
            seen.add(id(part))
            inner = part
            if isinstance(part, dict):
                inner = [value for key, value in part.items() if not key.startswith(("x-", "example"))]
                if isinstance(part.get("$ref"), str):
                    yield part["$ref"]
            waiting += (each for each in inner if isinstance(each, dict | list))


def _read(file: Path) -> Any:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolPulseError(f"{file}: larger than {MAX_FILE_BYTES >> 20} MiB")
        data = file.read_bytes()
        return json.loads(data) if file.suffix.lower() == ".json" else yaml.load(data, _Loader)
    except OSError as error:
        raise ToolPulseError(f"{file}: cannot read it: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise ToolPulseError(f"{file}: line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ToolPulseError(
            f"{file}: not readable as JSON or YAML: {' '.join(str(error).split())}"
        ) from None
