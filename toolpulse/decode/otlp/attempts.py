"""Finds retries among spans that hold no arguments to compare."""

from typing import Final, NamedTuple

from toolpulse.calls import RETRY_WITHIN, Call
from toolpulse.decode.recent import Recent

MOST_FAILURES: Final = 10_000
# Repeats weigh nothing as errors. Unbounded, a tool that is down would look like one call being retried.
MOST_ATTEMPTS: Final = 3


class _Failure(NamedTuple):
    first_attempt: str
    attempts: int
    began_at: float
    ended_at: float


class Attempts:
    """A call repeats a failed one if it is the same caller's next call of that tool, and comes soon after."""

    def __init__(self) -> None:
        self._failures: Recent[_Failure] = Recent(MOST_FAILURES)

    def first_of(self, call: Call) -> str:
        """The id of the call's first attempt, which may be its own."""
        key = repr((call.session or call.trace_id, call.agent, call.environment, call.tool, call.method))
        failure = self._failures.get(key)
        if failure and call.time < failure.ended_at:
            return call.id  # it ran beside the one that failed
        self._failures.pop(key)
        first, attempts = call.id, 1
        if failure and call.time - failure.began_at <= RETRY_WITHIN:
            first, attempts = failure.first_attempt, failure.attempts + 1
        if call.failed and attempts < MOST_ATTEMPTS:
            ended_at = call.time + (call.duration_ms or 0.0) / 1000
            self._failures.put(key, _Failure(first, attempts, call.time, ended_at))
        return first
