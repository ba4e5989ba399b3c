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
# OpenAI's APIs have no flag for a failed tool. This is how the OpenAI Agents SDK and LangChain report one.
_FAILURE_START: Final = ("An error occurred while running the tool", "Error invoking tool ")
_FAILURE_END: Final = "Please fix your mistakes."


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
        if body.value.startswith(_FAILURE_START) or body.value.endswith(_FAILURE_END):
            error = error or body.value
        body = _read_literal(body.value)
    return Answer(body, error)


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
