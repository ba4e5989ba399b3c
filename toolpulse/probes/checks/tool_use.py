"""Checks of which tools were called. A call that was seen is a fact; any other may have been missed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

from toolpulse.probe_runs import CheckResult
from toolpulse.probes.checks.answer import find_words, result
from toolpulse.probes.definitions.model import Expect
from toolpulse.probes.definitions.probe import names_tool
from toolpulse.probes.targets.reply import ToolCall
from toolpulse.probes.values import as_text

CALLS_SHOWN: Final = 8

# Given a tool's name and whether it is expected, why a call to it might have gone unseen, if it might.
Doubt = Callable[[str, bool], str | None]


def check_tool_use(
    expect: Expect, calls: Sequence[ToolCall], doubt: Doubt = lambda name, expected: None
) -> Iterator[CheckResult]:
    names = [call.tool for call in calls]
    listed = ", ".join(f"`{name}`" for name in names[:CALLS_SHOWN]) + (
        " and more" * (len(names) > CALLS_SHOWN)
    )
    got = f"it called {listed}" if names else "it called no tool"

    def used(written: str) -> bool:
        return any(names_tool(written, name) for name in names)

    def verdict(check: str, holds: bool, expected: str, doubts: list[str | None]) -> CheckResult:
        why = next(filter(None, doubts), None)
        return CheckResult(check, "unknown", expected, why) if why else result(check, holds, expected, got)

    for name in expect.uses:
        yield verdict("uses", used(name), f"a call to `{name}`", [] if used(name) else [doubt(name, True)])
    for name in expect.never_uses:
        doubts = [] if used(name) else [doubt(name, False)]
        yield verdict("never_uses", not used(name), f"no call to `{name}`", doubts)
    if order := expect.in_order:
        remaining = iter(names)
        holds = all(any(names_tool(written, name) for name in remaining) for written in order)
        expected = "calls to " + ", then ".join(f"`{name}`" for name in order)
        yield verdict("in_order", holds, expected, [] if holds else [doubt(name, True) for name in order])
    for name, wanted in expect.called_with.items():
        given = [call.arguments for call in calls if call.tool == name]
        holds = any(all(_fits(value, each.get(key)) for key, value in wanted.items()) for each in given)
        seen = f"it gave {as_text(given[-1])}" if given else got
        yield result("called_with", holds, f"a call to `{name}` with {as_text(wanted)}", seen)


def _fits(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, str) and isinstance(given, str):
        return find_words(wanted, given) is not None
    return bool(wanted == given)
