"""What an agent's own code may do around a call: listen, approve, and step in as middleware."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Final

NO_RESULT: Final = object()


class Cancelled(Exception):  # noqa: N818 (a signal, not a fault)
    """The tool was not run: its approval was refused, or middleware raised this."""


class Stopped(Exception):  # noqa: N818
    """Raised by middleware to end the agent's loop. Every later call in the same `context` raises it too."""


class Blocked(Exception):  # noqa: N818
    """The tool is broken, and the shield has withheld its result. The message is written for a model."""


class ToolCall:
    """One call, as hooks see it."""

    __slots__ = ("_result", "agent", "arguments", "duration_ms", "error", "id", "session", "tool")

    def __init__(self, call_id: str, tool: str, arguments: dict[str, Any], labels: Mapping[str, str]) -> None:
        self.id = call_id
        self.tool = tool
        self.arguments: Mapping[str, Any] = MappingProxyType(arguments)
        self.agent = labels.get("agent")
        self.session = labels.get("session")
        self.error: BaseException | None = None
        self.duration_ms: float | None = None  # of the function alone, and None unless it ran
        self._result: Any = NO_RESULT

    @property
    def has_result(self) -> bool:
        return self._result is not NO_RESULT

    @property
    def result(self) -> Any:
        """Middleware sets it to answer in the tool's place, or to replace the tool's result or error."""
        return None if self._result is NO_RESULT else self._result

    @result.setter
    def result(self, value: Any) -> None:
        self._result, self.error = value, None

    def __repr__(self) -> str:
        return f"<ToolCall {self.tool} {self.id}>"


Hook = Callable[[ToolCall], Any]


class Middleware:
    """Override either method, with `def` or `async def`. What they raise reaches the tool's caller."""

    def before(self, call: ToolCall) -> Any:
        """Runs in order of registration, until one sets `call.result` or raises."""

    def after(self, call: ToolCall) -> Any:
        """Runs in reverse order, if this one's `before` returned. `call.result` or `call.error` is set."""


# Replaced whole on each change, so that a call under way keeps the ones that it began with.
middleware: tuple[Middleware, ...] = ()
listeners: tuple[tuple[Hook | None, Hook | None], ...] = ()


def use(*added: Middleware) -> Callable[[], None]:
    """Adds middleware to every tool, outside each tool's own. Returns a function that removes it."""
    global middleware
    middleware += checked(added)

    def remove() -> None:
        global middleware
        middleware = tuple(kept for kept in middleware if not any(kept is gone for gone in added))

    return remove


def listen(*, before: Hook | None = None, after: Hook | None = None) -> Callable[[], None]:
    """Reports every call. What a listener raises is only logged. Returns a function that removes them."""
    global listeners
    added = (before, after)
    listeners += (added,)

    def remove() -> None:
        global listeners
        listeners = tuple(kept for kept in listeners if kept is not added)

    return remove


def checked(layers: tuple[Middleware, ...]) -> tuple[Middleware, ...]:
    for layer in layers:
        if not isinstance(layer, Middleware):
            raise TypeError(
                f"middleware must be an instance of a toolpulse.Middleware subclass; got {layer!r}"
            )
    return layers
