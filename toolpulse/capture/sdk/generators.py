"""Wraps generator functions. Their answer is the array of their items, each copied as it is handed on."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from typing import Any

from toolpulse.capture.sdk import steps
from toolpulse.capture.sdk.invocation import Invocation, Tool
from toolpulse.capture.sdk.snapshot import MAX_BYTES, Snapshot, snapshot


class _Items:
    def __init__(self) -> None:
        self._kept: list[bytes] = []
        self._bytes = 0
        self.skipped: str | None = None

    def add(self, item: Any) -> None:
        if not self.skipped:
            data, self.skipped = snapshot(item)
            self._kept.append(data)
            self._bytes += len(data) + 1
            if self._bytes > MAX_BYTES:
                self.skipped = "too_large"

    def settle(self, invocation: Invocation, returned: Any = None) -> None:
        if invocation.call.error is None:
            invocation.call.result = returned
            whole = b"[%b]" % b",".join(self._kept)
            invocation.streamed = Snapshot(skipped=self.skipped) if self.skipped else Snapshot(whole)


def wrap(function: Callable[..., Generator[Any, Any, Any]], tool: Tool) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        invocation = Invocation(tool, args, kwargs)
        steps.run(invocation.begin())
        if invocation.is_settled:
            steps.run(invocation.end())
            return (yield from invocation.outcome())
        items, inner, returned = _Items(), None, None
        method, value = "send", None
        while True:
            finished = True
            with invocation:
                inner = inner or function(*args, **kwargs)
                try:
                    item, finished = getattr(inner, method)(value), False
                except StopIteration as stop:
                    returned = stop.value
            if finished:
                break
            items.add(item)
            try:
                method, value = "send", (yield item)
            except GeneratorExit:
                assert inner
                items.skipped = "incomplete"
                with invocation:
                    inner.close()
                break
            except BaseException as thrown:
                method, value = "throw", thrown
        items.settle(invocation, returned)
        steps.run(invocation.end())
        return invocation.outcome()

    return wrapper


def wrap_async(function: Callable[..., AsyncGenerator[Any, Any]], tool: Tool) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        invocation = Invocation(tool, args, kwargs)
        await steps.run_async(invocation.begin())
        if invocation.is_settled:
            await steps.run_async(invocation.end())
            for item in invocation.outcome():
                yield item
            return
        items, inner = _Items(), None
        method, value = "asend", None
        while True:
            finished = True
            with invocation, suppress(StopAsyncIteration):
                inner = inner or function(*args, **kwargs)
                item, finished = await getattr(inner, method)(value), False
            if finished:
                break
            items.add(item)
            try:
                method, value = "asend", (yield item)
            except GeneratorExit:
                assert inner
                items.skipped = "incomplete"
                with invocation:
                    await inner.aclose()
                break
            except BaseException as thrown:
                method, value = "athrow", thrown
        items.settle(invocation)
        await steps.run_async(invocation.end())
        invocation.outcome()

    return wrapper
