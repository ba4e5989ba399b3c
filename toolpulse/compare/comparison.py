"""Runs a comparison, and gathers its changes by tool under the user's rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from msgspec import UNSET

from toolpulse.compare.answers import answer_changes, why_untelling
from toolpulse.compare.asking import Asking, Heard
from toolpulse.compare.fields import index
from toolpulse.compare.plan import Plan
from toolpulse.compare.records import BREAK, Change, Request
from toolpulse.compare.sides import Side, masked_request
from toolpulse.decode.mcp.results import STRUCTURED
from toolpulse.findings import RANK, Finding
from toolpulse.incidents.policy import Policy

CONFIRMATIONS: Final = 2  # further rounds that a break in an answer must outlast
UNSAVED: Final = "the snapshot lacks it"
ANY_VALUE_KINDS: Final = ("value", "enum", "empty_rate", "error_rate", "error_body", "takeover", "format")


class Version(NamedTuple):
    title: str
    version: str | None


@dataclass
class Found:
    """One change, and the calls that show it."""

    change: Change
    calls: int = 0
    example: Request | None = None  # redacted


@dataclass
class ToolResult:
    tool: str
    compared: int = 0  # calls
    failing: int = 0  # of those, the ones that fail on both sides
    found: list[Found] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # calls, by reason
    ignored: int = 0  # changes, by the user's rules


@dataclass
class Comparison:
    old: Version
    new: Version
    plan: Plan
    listed: int | None  # tools, on the old side
    tools: list[ToolResult]

    @property
    def compared(self) -> int:
        return sum(tool.compared for tool in self.tools)

    def count(self, severity: str) -> int:
        return sum(found.change.severity == severity for tool in self.tools for found in tool.found)


async def compare(old: Side, new: Side, plan: Plan, policy: Policy) -> Comparison:
    """The old side is asked on either side of the new one, so that a clock cannot tick unseen."""
    asking = Asking(plan, old, new)
    await asking.start()
    await asking.ask_new()
    await asking.ask_old()
    result = _Judge(asking, policy).comparison()
    for _ in range(0 if asking.is_known_to_write() else CONFIRMATIONS):
        if not any(
            each.calls and each.change.severity == BREAK for tool in result.tools for each in tool.found
        ):
            break
        await asking.ask_old()
        await asking.ask_new()
        result = _Judge(asking, policy).comparison()
    return result


class _Judge:
    def __init__(self, asking: Asking, policy: Policy) -> None:
        self._asking, self._policy, self._plan = asking, policy, asking.plan
        self._results: dict[str, ToolResult] = {}
        self._found: dict[tuple[object, ...], Found] = {}
        self._listings = asking.listings if asking.plan.is_mcp else None

    def comparison(self) -> Comparison:
        old, new = self._asking.old, self._asking.new
        if self._listings:
            for name in self._listings.old.tools:
                self._result(name)
            for name, change in self._listings.changes(old.listings[1:], self._asking.requests):
                self._note(name, change, None)
        places: dict[str, list[int]] = defaultdict(list)
        for place, request in enumerate(self._asking.requests):
            places[request.tool].append(place)
        for name, own in places.items():
            self._calls(self._result(name), own)
        for (name, reason), calls in self._plan.skipped.items():
            self._result(name).skipped[reason] += calls
        for result in self._results.values():
            result.found.sort(key=lambda found: -RANK[found.change.severity])
        versions = (Version(heard.side.title, heard.version) for heard in (old, new))
        listed = len(self._listings.old.tools) if self._listings else None
        return Comparison(next(versions), next(versions), self._plan, listed, list(self._results.values()))

    def _calls(self, result: ToolResult, places: list[int]) -> None:
        old, new = self._asking.old, self._asking.new
        worked = [answer for place in places for answer in old.answers[place] if not answer.failed]
        usual = index(body for each in worked for body in (each.body, each.structured) if body is not UNSET)
        for place in places:
            request, olds, news = self._asking.requests[place], old.answers[place], new.answers.get(place)
            if not olds or news == []:
                result.skipped[UNSAVED] += 1
            elif news is None:
                result.skipped["the new side lacks the tool"] += 1
            elif (why := why_untelling(olds)) and why_untelling(news):
                result.skipped[f"neither side answers it. The old one gives {why}"] += 1
            elif all(answer.unread not in (None, "binary") for answer in olds):
                result.skipped[
                    f"the old answer cannot be read: it is {olds[0].unread}".replace("_", " ")
                ] += 1
            else:
                result.compared += 1
                result.failing += all(answer.failed for answer in (*olds, *news))
                changes = answer_changes(olds, news, request.arguments, usual)
                for change in {_key(each): each for each in (*changes, *self._breaches(place))}.values():
                    self._note(result.tool, change, request)

    def _breaches(self, place: int) -> Iterator[Change]:
        """Official clients reject an answer that breaks the outputSchema of its own server."""
        if not self._listings:
            return
        tool = self._asking.requests[place].tool
        before = _broken_rules(self._asking.old, tool, place)
        for rule, where in _broken_rules(self._asking.new, self._listings.name_on_new(tool) or tool, place):
            if (rule, where) not in before:
                summary = (
                    f"{f'`{where}`' if where else 'the answer'} breaks the server's outputSchema ({rule})"
                )
                yield Change("contract", BREAK, summary, where, "as declared", rule)

    def _note(self, tool: str, change: Change, request: Request | None) -> None:
        result = self._result(tool)
        if (key := (tool, *_key(change))) not in self._found:
            severity = self._policy.severity(self._as_finding(tool, change))
            self._found[key] = Found(
                change._replace(severity=severity or "notice"), 0, request and masked_request(request)
            )
            result.found += [self._found[key]] if severity else []
            result.ignored += not severity
        self._found[key].calls += request is not None

    def _as_finding(self, tool: str, change: Change) -> Finding:
        return Finding(
            id="",
            tool=f"{self._plan.name}/{tool}" if self._listings else tool,
            kind=change.kind,
            side=change.side,
            field=change.field,
            severity=change.severity,
            onset=0,
            detected_at=0,
            summary=change.summary,
        )

    def _result(self, tool: str) -> ToolResult:
        return self._results.setdefault(tool, ToolResult(tool))


def _key(change: Change) -> tuple[object, ...]:
    """The same for the calls that show one change, each with values of its own."""
    is_about_values = change.kind in ANY_VALUE_KINDS or (change.kind == "new_field" and not change.field)
    return change.kind, change.severity, change.side, change.field, "" if is_about_values else change.after


def _broken_rules(heard: Heard, tool: str, place: int) -> list[tuple[str, str | None]]:
    """Of shape alone, since a masked value may break any other rule that the real one met."""
    schema = heard.listings[0].definitions[tool].output_schema
    answer = heard.answers[place][0]
    if schema is None or answer.failed or answer.unread:
        return []
    if answer.structured is UNSET:
        return [(f"required {STRUCTURED}", None)]
    breaches = heard.listings[0].output_schema(tool).breaches(answer.structured) or ()
    return [
        (each.rule, each.field)
        for each in breaches
        if each.rule.startswith(("type", "required", "additional"))
    ]
