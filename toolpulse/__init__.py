"""ToolPulse learns what an agent's tools normally return, and says when that changes.

These names are the whole Python API. They load on first use, and need only the standard library.
"""

TYPE_CHECKING = False  # importing `typing` would be most of the cost of importing this package
if TYPE_CHECKING:
    from toolpulse.capture.sdk.decorator import tool
    from toolpulse.capture.sdk.hooks import Blocked, Cancelled, Middleware, Stopped, ToolCall, listen, use
    from toolpulse.capture.sdk.recording import configure, flush
    from toolpulse.capture.sdk.scope import context, headers

__all__ = [
    "Blocked",
    "Cancelled",
    "Middleware",
    "Stopped",
    "ToolCall",
    "configure",
    "context",
    "flush",
    "headers",
    "listen",
    "tool",
    "use",
]

if not TYPE_CHECKING:  # type checkers would otherwise accept any name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'toolpulse' has no attribute {name!r}")
        from toolpulse.capture.sdk import decorator, hooks, recording, scope

        home = next(module for module in (scope, hooks, recording, decorator) if hasattr(module, name))
        globals()[name] = getattr(home, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
