"""Finds the operation behind a request, and holds its answer against what the operation declares."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from http import HTTPStatus
from itertools import product
from typing import Any, Final
from urllib.parse import unquote

from toolpulse.calls import UNKNOWN, Breach, Call
from toolpulse.config.decode import OpenApi
from toolpulse.contracts import blames_a_mask, constrains
from toolpulse.decode.labels import MAX_LABEL, shorten
from toolpulse.decode.mcp.output_schema import OutputSchema
from toolpulse.decode.openapi.document import Document
from toolpulse.decode.openapi.schemas import Schemas
from toolpulse.errors import ToolPulseError

METHODS: Final = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
ANY_MEDIA: Final = ("*/*", "application/*")
REMEMBERED_FILES: Final = 32

_PARAMETER = re.compile(r"\{([^{}/]*)\}")
_ORIGIN = re.compile(r"(?:[^/]*:)?//[^/]*|[^/]*\.[^/]*")
_JSON_MEDIA = re.compile(r"[^/]+/(?:.*\+)?json")


class Operation:
    def __init__(self, name: str, responses: dict[str, Any], document: Document, schemas: Schemas) -> None:
        self.name, self._document, self._schemas = name, document, schemas
        successes = {status.upper(): each for status, each in responses.items() if status.startswith("2")}
        # Beside a success, `default` describes the errors.
        self._responses = successes or {"2XX": responses.get("default")}
        self._checks: dict[int, OutputSchema] = {}

    @property
    def constrains(self) -> bool:
        found = (schema for status in self._responses for schema in self._contents(status).items())
        return any(
            _is_json(media) and constrains(self._schemas.converted(schema), self._schemas.resolve)
            for media, schema in found
        )

    def schema_for(self, call: Call) -> OutputSchema | Breach | None:
        """A breach if the answer is not even JSON, and None if nothing is declared for it."""
        status = str(call.status or min(self._responses))
        contents = self._contents(status if status in self._responses else "2XX")
        declared = [media for media in contents if _is_json(media)]
        others = [media for media in contents if media not in declared]
        came_as, is_text = call.media_type or "", type(call.response) is str
        if not declared or any(fnmatchcase(came_as, media) or (is_text and not came_as) for media in others):
            return None
        media = came_as if came_as in declared else declared[0]
        schema = contents[media]
        if is_text and not self._may_be_text(schema) and media not in ANY_MEDIA:
            return Breach(None, "type JSON")
        if id(schema) not in self._checks:
            self._checks[id(schema)] = OutputSchema(self._schemas.converted(schema), self._schemas.resolve)
        return self._checks[id(schema)]

    def _contents(self, status: str) -> dict[str, Any]:
        """Schemas by media type."""
        followed = self._document.followed
        content = followed(followed(self._responses.get(status)).get("content"))
        return {
            media.partition(";")[0].strip().lower(): followed(each).get("schema")
            for media, each in content.items()
        }

    def _may_be_text(self, schema: Any) -> bool:
        """Many files give an object its `properties` and no `type`, which would let an HTML page pass."""
        own = self._document.followed(schema)
        return "type" in own or not own.keys() & {"properties", "required", "items", "allOf"}


@dataclass
class _Route:
    """One segment of the paths."""

    fixed: dict[str, "_Route"] = field(default_factory=dict)
    templated: dict[str, "_Route"] = field(default_factory=dict)  # by pattern, the most specific first
    operations: dict[str, Operation] = field(default_factory=dict)

    def add(self, segment: str) -> "_Route":
        if not _PARAMETER.search(segment):
            return self.fixed.setdefault(unquote(segment), _Route())
        pattern = _PARAMETER.sub("?*", re.sub(r"[\[*?]", r"[\g<0>]", segment))
        route = self.templated.setdefault(pattern, _Route())
        self.templated = dict(sorted(self.templated.items(), key=lambda item: -len(item[0])))
        return route

    def find(self, method: str, segments: Sequence[str]) -> Operation | None:
        if not segments:
            return self.operations.get(method)
        routes = [self.fixed[segments[0]]] if segments[0] in self.fixed else []
        routes += (route for pattern, route in self.templated.items() if fnmatchcase(segments[0], pattern))
        return next(filter(None, (route.find(method, segments[1:]) for route in routes)), None)


class Api:
    def __init__(self, rule: OpenApi) -> None:
        self.rule, self._document = rule, Document(rule.file)
        self._root, self.operations = _Route(), list[Operation]()
        schemas, found = Schemas(self._document), list(self._declared())
        ids = Counter(str(operation.get("operationId") or "") for *_, operation in found)
        prefix = rule.name or rule.host
        for method, path, servers, declared in found:
            given, bases = str(declared.get("operationId") or ""), self._bases(servers)
            name = f"{prefix}/{given}" if given and ids[given] == 1 else f"{method} {prefix}{bases[0]}{path}"
            responses = self._document.followed(declared.get("responses"))
            operation = Operation(shorten(name, MAX_LABEL), responses, self._document, schemas)
            self.operations.append(operation)
            for base in bases:
                route = self._root
                for segment in _segments(base + path):
                    route = route.add(segment)
                route.operations.setdefault(method, operation)
        self.contracts = sum(operation.constrains for operation in self.operations)
        self.dead_references = self._document.dead_references()

    def find(self, method: str, host: str, path: str) -> Operation | None:
        hosts = (host, re.sub(r":\d+$", "", host))
        if not any(each == self.rule.host or fnmatchcase(each, self.rule.host.lower()) for each in hosts):
            return None
        return self._root.find(method, list(map(unquote, _segments(path))))

    def _declared(self) -> Iterator[tuple[str, str, Any, dict[str, Any]]]:
        root, followed = self._document.root, self._document.followed
        for (path, item), method in product(followed(root.get("paths")).items(), METHODS):
            if path.startswith("/") and isinstance(operation := followed(item).get(method), dict):
                servers = operation.get("servers") or followed(item).get("servers") or root.get("servers")
                yield method.upper(), path, servers, operation

    def _bases(self, servers: Any) -> list[str]:
        if self.rule.base_path is not None:
            return [self.rule.base_path.rstrip("/")]
        bases = []
        for server in map(self._document.followed, servers if isinstance(servers, list) else ()):
            url = str(server.get("url", ""))
            for name, variable in self._document.followed(server.get("variables")).items():
                url = url.replace(f"{{{name}}}", str(self._document.followed(variable).get("default", "")))
            origin = _ORIGIN.match(url)
            bases.append("".join(f"/{each}" for each in _segments(url[origin.end() if origin else 0 :])))
        return bases or [""]


class Apis:
    """Raises ToolPulseError, naming the file, if one is bad or constrains nothing."""

    def __init__(self, rules: Sequence[OpenApi]) -> None:
        self.all = list(map(_load, rules))

    def find(self, method: str, host: str, path: str) -> Operation | None:
        return next(filter(None, (api.find(method, host, path) for api in self.all)), None)

    def check(self, call: Call, path: str, answer: Any) -> bool:
        """Gives a call its breaches. `answer` is its response, unmasked. False if its schema is of no use."""
        is_success = not call.failed and (call.status or HTTPStatus.OK) < HTTPStatus.MULTIPLE_CHOICES
        if not (self.all and is_success and answer is not UNKNOWN):
            return True
        operation = self.find(call.method or "GET", call.host or "", path)
        if operation is None or (schema := operation.schema_for(call)) is None:
            return True
        found = (schema,) if isinstance(schema, Breach) else schema.breaches(answer)
        call.has_contract = found is not None
        call.breaches += tuple(breach for breach in found or () if not blames_a_mask(breach, call))
        return call.has_contract


def _load(rule: OpenApi) -> Api:
    try:
        stat = rule.file.stat()
        return _loaded(rule, stat.st_mtime_ns, stat.st_size)
    except OSError as error:
        raise ToolPulseError(f"{rule.file}: cannot read it: {error.strerror}") from None
    except RecursionError:
        raise ToolPulseError(f"{rule.file}: a schema holds itself, or is nested too deeply.") from None


@lru_cache(REMEMBERED_FILES)
def _loaded(rule: OpenApi, *_: int) -> Api:
    api = Api(rule)
    if not api.contracts:
        why = "no operation declares the schema of a JSON answer"
        if api.dead_references:
            why += f" within the file, and a $ref such as {api.dead_references[0]!r} is never fetched"
        raise ToolPulseError(f"{rule.file}: it constrains nothing: {why}.")
    return api


def _is_json(media: str) -> bool:
    return media in ANY_MEDIA or _JSON_MEDIA.fullmatch(media) is not None


def _segments(path: str) -> list[str]:
    return [segment for segment in path.split("/") if segment]
