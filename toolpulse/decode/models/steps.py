"""What the model APIs have in common."""

import ast
import json
import warnings
from collections.abc import Iterable
from typing import Any, Final, NamedTuple, Protocol

from toolpulse.decode.content.bodies import Body, read_text
from toolpulse.decode.content.jsontext import too_deep
from toolpulse.decode.mcp.messages import Message
from toolpulse.decode.mcp.results import Answer, content_error, read_content

MAX_LITERAL: Final = 256 * 1024


class Use(NamedTuple):
    """The model asks for a tool."""

    id: str
    tool: str
    arguments: Any  # a value, or its JSON


class Result(NamedTuple):
    id: str
    content: Any
    error: Any = None
    tool: str | None = None  # where the result names its tool


class Turn(NamedTuple):
    """The model speaks, so it has seen all the results before."""


Step = Use | Result | Turn


class Api(Protocol):
    def history(self, request: Message) -> Iterable[Step]: ...

    def output(self, response: Message) -> Iterable[Step]: ...

    def gather(self, parts: dict[str, Message], event: Message) -> bool:
        """Adds what a stream's event says of tools to `parts`. Whether there was any such thing."""

    def assemble(self, parts: dict[str, Message]) -> Message:
        """The response that a stream's parts stand for."""


def objects(value: Any) -> list[Message]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def qualified(group: Any, name: Any) -> str:
    return f"{group}/{name}" if text(group) and text(name) else text(name)


def read_arguments(arguments: Any) -> Body:
    if isinstance(arguments, str):
        return read_text(arguments) if arguments.strip() else Body({})
    return Body(skipped="too_deep") if too_deep(arguments) else Body({} if arguments is None else arguments)


def read_answer(result: Result) -> Answer:
    if too_deep(result.content):
        return Answer(Body(skipped="too_deep"), result.error)
    body = read_content(result.content)
    error = content_error(result.content) if result.error is True else result.error
    if isinstance(body.value, str):
        body = _read_literal(body.value)
    # OpenAI's APIs have no flag for a failed tool, so Pydantic AI wraps a failure or a retry prompt in this.
    if isinstance(body.value, dict) and body.value.keys() == {"error"}:
        error = error or _described(body.value["error"])
    return Answer(body, error)


def _described(error: Any) -> Any:
    """Of pydantic's errors only the type, since they quote the input."""
    first = objects(error)[:1]
    return {"type": first[0].get("type")} if first and "loc" in first[0] else error


def _read_literal(written: str) -> Body:
    """Python agents often send `str(result)`, not JSON. Nothing in it is run."""
    if not written.startswith(("{", "[")):
        return Body(written)
    if len(written) > MAX_LITERAL:
        return Body(skipped="too_large")
    try:
        with warnings.catch_warnings(action="ignore"):  # they would quote the text
            return read_text(json.dumps(ast.literal_eval(written)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return Body(written)
