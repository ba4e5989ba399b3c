"""`@toolpulse.tool`."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from toolpulse.capture.sdk import generators, hooks, steps
from toolpulse.capture.sdk.arguments import Parameters
from toolpulse.capture.sdk.expectation import expectation
from toolpulse.capture.sdk.invocation import Invocation, Tool

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def tool(
    function: Function,
    /,
    *,
    name: str | None = None,
    expect: Any = None,
    approve: hooks.Hook | None = None,
    middleware: Iterable[hooks.Middleware] = (),
    ignore: Iterable[str] = (),
) -> Function: ...


@overload
def tool(
    *,
    name: str | None = None,
    expect: Any = None,
    approve: hooks.Hook | None = None,
    middleware: Iterable[hooks.Middleware] = (),
    ignore: Iterable[str] = (),
) -> Callable[[Function], Function]: ...


def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    expect: Any = None,
    approve: hooks.Hook | None = None,
    middleware: Iterable[hooks.Middleware] = (),
    ignore: Iterable[str] = (),
) -> Any:
    """Records each call of a function. Its results and exceptions reach the caller untouched.

    `name` defaults to the function's. `expect` is a pydantic model or a JSON Schema that results must fit.
    `approve` must return True for the function to run. `ignore` names parameters to keep out of the record.
    """
    layers = hooks.checked(tuple(middleware))

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if isinstance(function, str):
            raise TypeError(f"give the tool's name as @toolpulse.tool(name={function!r})")
        if not callable(function) or not (name or hasattr(function, "__name__")):
            raise TypeError(
                f"@toolpulse.tool can't wrap a {type(function).__name__}: put it right above the function, "
                "below any framework's decorator, and give name= for a callable that has none"
            )
        described = Tool(
            name or function.__name__, Parameters(function, ignore), expectation(expect), approve, layers
        )
        return functools.wraps(function)(_wrap(function, described))

    return decorate if function is None else decorate(function)


def _wrap(function: Callable[..., Any], tool: Tool) -> Callable[..., Any]:
    """A function of the same kind, since frameworks choose how to call it by that."""
    if inspect.isgeneratorfunction(function):
        return generators.wrap(function, tool)
    if inspect.isasyncgenfunction(function):
        return generators.wrap_async(function, tool)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        invocation = Invocation(tool, args, kwargs)
        steps.run(invocation.begin())
        if not invocation.is_settled:
            with invocation:
                invocation.call.result = function(*args, **kwargs)
        steps.run(invocation.end())
        return invocation.outcome()

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        invocation = Invocation(tool, args, kwargs)
        await steps.run_async(invocation.begin())
        if not invocation.is_settled:
            with invocation:
                invocation.call.result = await function(*args, **kwargs)
        await steps.run_async(invocation.end())
        return invocation.outcome()

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return async_wrapper if is_async else wrapper
