"""Runs an invocation's steps, waiting for the hooks that are `async`."""

import inspect
from collections.abc import Awaitable
from typing import Any

from toolpulse.capture.sdk.invocation import Steps


def run(steps: Steps) -> None:
    try:
        value = next(steps)
        while True:
            try:
                value = _wait(value) if inspect.isawaitable(value) else value
            except Exception as error:
                value = steps.throw(error)
            else:
                value = steps.send(value)
    except StopIteration:
        return


async def run_async(steps: Steps) -> None:
    try:
        value = next(steps)
        while True:
            try:
                value = await value if inspect.isawaitable(value) else value
            except Exception as error:
                value = steps.throw(error)
            else:
                value = steps.send(value)
    except StopIteration:
        return


def _wait(awaitable: Awaitable[Any]) -> Any:
    import asyncio

    async def result() -> Any:
        return await awaitable

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        if inspect.iscoroutine(awaitable):
            awaitable.close()
        raise TypeError(
            "an async hook can't run around a sync tool inside an event loop; make the tool async"
        )
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # leaves the thread's own loop set
        return runner.run(result())
