"""Runs a probe: asks, checks, and tries again before it believes bad news."""

import asyncio
import logging
import secrets
import sqlite3
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Final

from toolpulse.calls import UNKNOWN
from toolpulse.config import Settings
from toolpulse.decode.content.bodies import read_text
from toolpulse.errors import ToolPulseError
from toolpulse.incidents.policy import Policy
from toolpulse.probe_runs import CheckResult, Outcome, ProbeRun
from toolpulse.probes.checks.answer import check_answer
from toolpulse.probes.checks.judge import Judge
from toolpulse.probes.checks.observed_calls import CallObserver
from toolpulse.probes.checks.tool_use import check_tool_use
from toolpulse.probes.definitions.probe import Probe
from toolpulse.probes.targets import chat, http, mcp
from toolpulse.probes.targets.client import HttpClient, NoAnswerError
from toolpulse.probes.targets.reply import Reply, ToolCall
from toolpulse.probes.values import as_text
from toolpulse.redact import redact

ASK: Final = {"http": http.ask, "openai": chat.ask, "mcp": mcp.ask}
MOST_TOOLS: Final = 50
UNANSWERED: Final = frozenset({"timeout", "rate_limited", "error"})

log = logging.getLogger(__name__)


@dataclass
class _Attempt:
    trace_id: str
    outcome: Outcome = "unknown"
    trouble: str = ""
    retry_after: float = 0.0
    seconds: float | None = None
    answer: Any = UNKNOWN
    calls: list[ToolCall] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)


class Runner:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._client, self._policy = settings, HttpClient(settings), Policy(settings)
        self._slots = asyncio.Semaphore(settings.probes.concurrency)

    async def run(self, probe: Probe) -> ProbeRun:
        """Bad news must come twice: two wrong answers, or none twice. One of each earns a third attempt."""
        judge = Judge(self._settings.probes.judge, self._client) if self._settings.probes.judge else None
        outcomes: list[Outcome] = []
        async with self._slots:
            began = time.time()
            while True:
                attempt = await self._attempt(probe, judge)
                outcomes.append(attempt.outcome)
                unanswered = sum(outcome in UNANSWERED for outcome in outcomes)
                if attempt.outcome in ("passed", "unknown") or max(unanswered, outcomes.count("failed")) > 1:
                    break
                await asyncio.sleep(max(self._settings.probes.retry_seconds, attempt.retry_after))
        tokens = judge.tokens if judge else Counter()
        checks = [
            CheckResult(c.check, c.verdict, probe.safe(c.expected), probe.safe(c.got)) for c in attempt.checks
        ]
        return ProbeRun(
            id=secrets.token_hex(8),
            time=began,
            probe=probe.name,
            environment=probe.environment,
            agent=probe.definition.agent and probe.safe(probe.definition.agent),
            outcome=attempt.outcome,
            summary=probe.safe(attempt.trouble or _summary(attempt.outcome, checks)),
            attempts=outcomes,
            duration_ms=None if attempt.seconds is None else attempt.seconds * 1000,
            trace_id=attempt.trace_id,
            answer=self._kept(probe, attempt.answer),
            tools=[
                probe.safe(call.tool) if probe.definition.tools else call.tool
                for call in attempt.calls[:MOST_TOOLS]
            ],
            checks=checks,
            judge_input_tokens=tokens["input"],
            judge_output_tokens=tokens["output"],
        )

    async def _attempt(self, probe: Probe, judge: Judge | None) -> _Attempt:
        attempt = _Attempt(probe.new_trace_id())
        try:
            await self._ask_and_check(probe, attempt, judge)
        except NoAnswerError as error:
            attempt.outcome, attempt.trouble, attempt.retry_after = (
                error.outcome,
                str(error),
                error.retry_after,
            )
        except (ToolPulseError, sqlite3.Error) as error:
            attempt.trouble = f"ToolPulse could not read its own data: {error}"
        except Exception as error:  # a fault of ours is never the agent's, and must not stop other probes
            attempt.trouble = f"ToolPulse could not run the probe: {type(error).__name__}"
            place = "".join(traceback.format_tb(error.__traceback__))  # the message might quote a secret
            log.error("%s in %s\n%s", type(error).__name__, probe.name, place)
        else:
            verdicts = {check.verdict for check in attempt.checks}
            attempt.outcome = (
                "failed" if "failed" in verdicts else "unknown" if "unknown" in verdicts else "passed"
            )
        return attempt

    async def _ask_and_check(self, probe: Probe, attempt: _Attempt, judge: Judge | None) -> None:
        spec, expect = probe.definition, probe.definition.expect
        observer = None
        if (expect.wanted_tools or expect.never_uses) and not spec.tools:
            observer = await asyncio.to_thread(CallObserver, self._settings, probe, attempt.trace_id)
        began = time.monotonic()
        reply = await self._ask(probe, attempt.trace_id)
        attempt.answer, attempt.seconds, answered_at = reply.answer, time.monotonic() - began, time.time()
        # In a thread, or a slow check would count against the time of other probes.
        attempt.checks = await asyncio.to_thread(list, check_answer(probe, reply.answer, attempt.seconds))
        if observer:
            attempt.checks[:0] = await self._check_traffic(probe, attempt, observer, answered_at)
        else:
            attempt.calls = reply.calls or []
            attempt.checks[:0] = check_tool_use(expect, attempt.calls)
        # A run that has already failed needs no tokens spent on it.
        if judge and all(check.verdict != "failed" for check in attempt.checks):
            question, answer = (
                probe.hide(spec.ask or as_text(spec.arguments)),
                probe.hide(as_text(reply.answer)),
            )
            attempt.checks += [await judge.rule(probe.hide(each), question, answer) for each in expect.judge]

    async def _ask(self, probe: Probe, trace_id: str) -> Reply:
        spec = probe.definition
        ask = next(ask for key, ask in ASK.items() if getattr(spec, key))
        try:
            async with asyncio.timeout(spec.timeout):
                return await ask(probe, self._client, f"00-{trace_id}-{secrets.token_hex(8)}-01")
        except TimeoutError:
            raise NoAnswerError("timeout", f"no answer within {spec.timeout:g} s") from None

    async def _check_traffic(
        self, probe: Probe, attempt: _Attempt, observer: CallObserver, answered_at: float
    ) -> list[CheckResult]:
        """A call that is there settles the matter at once. That one is missing holds only after a wait."""
        expect, settled_at = probe.definition.expect, answered_at + self._settings.probes.settle_seconds
        settled = time.time() >= settled_at
        while True:
            observed = await observer.look(answered_at)
            attempt.calls = observed.calls
            checks = list(check_tool_use(expect, attempt.calls, observed.doubt))
            all_there = not expect.never_uses and all(check.verdict == "passed" for check in checks)
            if settled or all_there or observed.why_unseen:
                return checks
            await asyncio.sleep(min(settled_at - time.time(), self._settings.probes.settle_seconds))
            settled = True

    def _kept(self, probe: Probe, answer: Any) -> str | None:
        if answer is UNKNOWN or any(
            self._policy.rule(name).shape_only for name in (probe.name, *probe.tools)
        ):
            return None
        # Hidden before it is cut short, or the start of a secret could remain.
        value = read_text(probe.hide(as_text(answer))).value
        return probe.safe(value if isinstance(value, str) else as_text(redact(value)))


def _summary(outcome: Outcome, checks: list[CheckResult]) -> str:
    if outcome == "passed":
        return ""
    return "; ".join(
        f"expected {each.expected}, but {each.got}" for each in checks if each.verdict == outcome
    )
