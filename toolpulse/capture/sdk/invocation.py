"""One call of a decorated function, from its first hook to its record.

`begin` and `end` are generators that yield whatever a hook returns, so that one course of events serves
functions that can await it and functions that can't.
"""

import copy
import logging
import os
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any, Final, NamedTuple

from toolpulse.capture.sdk import clients, hooks, scope
from toolpulse.capture.sdk.arguments import Parameters, describe, masked, withheld_secrets
from toolpulse.capture.sdk.expectation import ModelExpectation, SchemaExpectation
from toolpulse.capture.sdk.hooks import NO_RESULT, Cancelled, Hook, Middleware, Stopped, ToolCall
from toolpulse.capture.sdk.recording import destination, may_be_terminated
from toolpulse.capture.sdk.snapshot import Snapshot, snapshot
from toolpulse.redact.fingerprints import META_KEY, fingerprints
from toolpulse.spool.records import Record

KIND: Final = "sdk"
_ID_BYTES: Final = 16
_NO_BODY: Final = Snapshot()
# Frameworks raise these to pause a run or hand it on, which says nothing about the tool.
_SIGNALS: Final = frozenset({"GraphBubbleUp", "ApprovalRequired", "CallDeferred"})

Steps = Generator[Any, Any, None]

logger = logging.getLogger("toolpulse")


class Tool(NamedTuple):
    name: str
    parameters: Parameters
    expectation: SchemaExpectation | ModelExpectation | None
    approve: Hook | None
    middleware: tuple[Middleware, ...]


class Invocation:
    """As a context manager it goes around the function's work, and keeps what that raises for `outcome`."""

    def __init__(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._tool = tool
        self._meta: dict[str, Any] = scope.labels()
        self.call = ToolCall(
            os.urandom(_ID_BYTES).hex(), tool.name, tool.parameters.named(args, kwargs), self._meta
        )
        self._unrecorded = tool.parameters.unrecorded(args, kwargs)
        self._secrets: set[str] = set()
        self.streamed: Snapshot | None = None  # a generator's items, in place of a result
        self._run = scope.current_run.get()
        self._parent = scope.Parent(self.call.id)
        self._listeners = hooks.listeners
        self._entered: list[Middleware] = []
        self._request: Snapshot | None = None  # None unless the call is to be recorded
        self._hook_error: BaseException | None = None

    @property
    def is_settled(self) -> bool:
        return self.call.has_result or self.call.error is not None

    def begin(self) -> Steps:
        call = self.call
        for listener, _ in self._listeners:
            yield from self._tell(listener)
        try:
            if self._run and self._run.stopped is not None:
                raise Stopped(self._run.stopped)
            for layer in hooks.middleware + self._tool.middleware:
                yield layer.before(call)
                self._entered.append(layer)
                if call.has_result:
                    break
            if self._tool.approve and not call.has_result and (yield self._tool.approve(call)) is not True:
                raise Cancelled(f"{call.tool} was not approved")
        except Exception as error:
            self._fail(error)
            return
        with suppress(Exception):  # such as a working directory that is gone
            if destination().record:
                clients.hook_imported(scope.raw_headers)
                self._meta.update(scope.trace_labels(), id=call.id, tool=call.tool, time=time.time())
                self._secrets = withheld_secrets(call.arguments, self._unrecorded)
                self._request = snapshot(masked(call.arguments))

    def __enter__(self) -> None:
        self._token = scope.current_parent.set(self._parent)
        self._started = time.perf_counter()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        call = self.call
        call.duration_ms = (call.duration_ms or 0.0) + (time.perf_counter() - self._started) * 1000
        with suppress(ValueError):  # an abandoned coroutine is closed from some other context
            scope.current_parent.reset(self._token)
        if error is None or isinstance(error, Exception):
            call.error = error
            return True
        # No hook may hold up a cancellation or an interrupt. The first is how agents time a tool out.
        self._parent.id = None
        if type(error).__name__ == "CancelledError":
            self._record(NO_RESULT, error)
        return False

    def end(self) -> Steps:
        call = self.call
        self._parent.id = None
        own_outcome = (call._result, call.error)
        for layer in reversed(self._entered):
            try:
                yield layer.after(call)
            except Exception as error:
                self._fail(error)
        # What middleware raised is no fault of the tool's.
        by_hook = call.error is not None and call.error is self._hook_error
        self._record(*(own_outcome if by_hook else (call._result, call.error)))
        for _, listener in self._listeners:
            yield from self._tell(listener)

    def outcome(self) -> Any:
        error, result = self.call.error, self.call.result
        if error is None:
            return result
        context = error.__context__
        try:
            raise error
        finally:
            error.__context__ = context  # raising it again would put the caller's exception there

    def _fail(self, error: Exception) -> None:
        self.call._result = NO_RESULT
        self.call.error = self._hook_error = error
        if isinstance(error, Stopped) and self._run:
            self._run.stopped = str(error) or "stopped"

    def _tell(self, listener: Hook | None) -> Steps:
        try:
            if listener:
                yield listener(copy.copy(self.call))  # so that it can't replace the result
        except Exception:
            logger.exception("A listener failed on a call to %s.", self.call.tool)

    def _record(self, result: Any, error: BaseException | None) -> None:
        if self._request is None or (error is not None and _is_signal(error)):
            return
        writer = None
        try:
            writer, meta, response = destination().writer, self._meta, _NO_BODY
            if error is not None:
                meta["error"] = describe(error, self.call.arguments, self._secrets)
            else:
                response = self.streamed or snapshot(result)
                if self._secrets:
                    meta[META_KEY] = fingerprints(self._secrets)
                if response.data and self._tool.expectation:
                    meta.update(self._check(result, response.data))
                if (book := destination().shield.current()) and not self.streamed and self.call.error is None:
                    from toolpulse.capture.sdk.shielding import shield  # most processes never need it

                    meta.update(shield(book, self.call, meta.get("environment"), self._request, response))
            if self.call.duration_ms is not None:
                meta["duration_ms"] = round(self.call.duration_ms, 3)
            if self._request.skipped:
                meta["request_skipped"] = self._request.skipped
            if response.skipped:
                meta["response_skipped"] = response.skipped
            writer.append(Record(KIND, meta, self._request.data, response.data), wait=may_be_terminated())
        except Exception:
            if writer:
                writer.count_loss("capture_error")

    def _check(self, result: Any, data: bytes) -> dict[str, Any]:
        assert self._tool.expectation
        try:
            return self._tool.expectation.meta(result, data)
        except Exception as error:  # a validator's own fault, or a model that is not fully defined
            return {"unchecked": type(error).__name__}


def _is_signal(error: BaseException) -> bool:
    return isinstance(error, Cancelled | Stopped) or any(k.__name__ in _SIGNALS for k in type(error).__mro__)
