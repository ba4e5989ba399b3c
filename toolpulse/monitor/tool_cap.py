"""Which tools are watched once there are more than `detection.max_tools`. docs/naming.md has the rules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import Final, NamedTuple

from toolpulse.calls import ANY_SITE, DAY, Call
from toolpulse.decode.recent import Recent
from toolpulse.incidents.lifecycle import Subject
from toolpulse.monitor.rules import Rules
from toolpulse.monitor.tool import Tool

IDLE_AFTER: Final = 8 * DAY  # by then its baseline has run out
ESTABLISHED_CALLS: Final = 15  # from here on, a tool has learned too much to give way to a busier one
BUSIER_BY: Final = 2  # times, so that two tools of one volume don't keep changing places
MOST_WAITING: Final = 10_000  # tools without a place whose calls are counted


class Claim(IntEnum):
    """To a place, weakest first."""

    IGNORED = auto()
    IDLE = auto()
    ORDINARY = auto()
    CONFIGURED = auto()


class Places(NamedTuple):
    admitted: list[Call]  # the first of each tool, in the order of their times
    displaced: list[Tool]


class _Holder(NamedTuple):
    claim: Claim
    calls: float
    tool: Tool


class ToolCap:
    def __init__(self) -> None:
        self._waiting: Recent[int] = Recent(MOST_WAITING)

    def allot(
        self,
        newcomers: Sequence[Sequence[Call]],
        watched: Mapping[Subject, Tool],
        rules: Rules,
        is_in_use: Callable[[Subject], bool],
    ) -> Places:
        """Takes the calls of each tool that has no place. A tool that `is_in_use` stays, unless ignored."""
        free, places = rules.settings.detection.max_tools - len(watched), Places([], [])
        holders: list[_Holder] = []
        if len(newcomers) > free:
            holders = list(_holders(watched, rules, is_in_use, newcomers[0][0].time))
            holders.sort(key=lambda holder: (holder.claim, holder.calls, holder.tool.usage.last_seen))
            holders.reverse()
        bids = [(_claim(rules, c[0].tool, c[0].environment), self._waited(c), c[0]) for c in newcomers]
        for claim, calls, first in sorted(bids, key=lambda bid: bid[:2], reverse=True):
            if free > 0:
                free -= 1
            elif holders and _gives_way(holders[-1], claim, calls):
                places.displaced.append(holders.pop().tool)
            else:
                self._waiting.put(_name(first), calls)
                continue
            places.admitted.append(first)
        places.admitted.sort(key=lambda first: first.time)
        return places

    def _waited(self, calls: Sequence[Call]) -> int:
        return (self._waiting.pop(_name(calls[0])) or 0) + len(calls)


def _holders(
    watched: Mapping[Subject, Tool], rules: Rules, is_in_use: Callable[[Subject], bool], time: float
) -> Iterator[_Holder]:
    for key, tool in watched.items():
        claim = _claim(rules, *key)
        if claim == Claim.IGNORED or not is_in_use(key):
            is_idle = claim > Claim.IGNORED and time - tool.usage.last_seen > IDLE_AFTER
            yield _Holder(Claim.IDLE if is_idle else claim, tool.usage.totals.get("calls", 0), tool)


def _claim(rules: Rules, tool: str, environment: str) -> Claim:
    rule = rules.policy.rule(tool)
    if rule.ignore:
        return Claim.IGNORED
    # A table that any fetched page would match too says nothing about this tool.
    has_table = bool(rule.model_fields_set) and rule != rules.policy.rule(ANY_SITE)
    is_configured = has_table or rules.pin(tool, environment) or rules.contracts(tool)
    return Claim.CONFIGURED if is_configured else Claim.ORDINARY


def _gives_way(holder: _Holder, claim: Claim, calls: int) -> bool:
    if holder.claim == claim > Claim.IGNORED:
        return holder.calls < min(ESTABLISHED_CALLS, calls / BUSIER_BY)
    return holder.claim < claim


def _name(call: Call) -> str:
    return f"{call.environment}\n{call.tool}"
