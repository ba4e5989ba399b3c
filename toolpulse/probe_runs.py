"""What came of running a probe. It travels through the spool beside calls and conditions."""

from typing import Annotated, Literal

import msgspec

# Bounded, so that a record which no table could hold is refused when it is decoded.
_Time = Annotated[float, msgspec.Meta(ge=0, lt=2**33)]
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]

CheckVerdict = Literal["passed", "failed", "unknown"]
Outcome = Literal["passed", "failed", "unknown", "timeout", "rate_limited", "error"]


class CheckResult(msgspec.Struct, frozen=True):
    check: str  # its key in the probe file
    verdict: CheckVerdict
    expected: str
    got: str


class ProbeRun(msgspec.Struct, kw_only=True):
    """One run of one probe, free of secrets. The details are those of its last attempt."""

    id: str
    time: _Time
    probe: str
    environment: str
    agent: str | None = None
    outcome: Outcome
    summary: str = ""
    attempts: list[Outcome] = []
    duration_ms: float | None = None
    trace_id: str = ""
    answer: str | None = None
    tools: list[str] = []  # those that it was seen to call
    checks: list[CheckResult] = []
    incident_id: str | None = None  # the incident that set it off
    judge_input_tokens: _Count = 0
    judge_output_tokens: _Count = 0

    @property
    def tool(self) -> str:
        """A probe stands where a tool would."""
        return self.probe
