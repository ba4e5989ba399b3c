"""What differs between two MCP listings, and what they say of which calls are safe."""

from collections.abc import Iterator
from typing import Any

from toolpulse.calls import Severity, Side
from toolpulse.compare.records import BREAK, Change, Request, quoted
from toolpulse.decode.digests import digest
from toolpulse.decode.mcp.changes import Difference, assess, differences
from toolpulse.decode.mcp.definitions import Definition, Fact, declared, define
from toolpulse.decode.mcp.messages import Message, part
from toolpulse.decode.mcp.output_schema import OutputSchema
from toolpulse.decode.mcp.renames import is_respelled, renames
from toolpulse.detect.phrases import listed
from toolpulse.findings import RANK
from toolpulse.paths import WHOLE_BODY, render

Declared = tuple[list[Any], dict[str, Any]]


class Listing:
    def __init__(self, tools: list[Message]) -> None:
        self.tools = {tool["name"]: tool for tool in tools if isinstance(tool.get("name"), str)}
        self.definitions = {name: define(tool) for name, tool in self.tools.items()}
        self._schemas: dict[str, OutputSchema] = {}

    def output_schema(self, name: str) -> OutputSchema:
        if name not in self._schemas:
            self._schemas[name] = OutputSchema(self.definitions[name].output_schema)
        return self._schemas[name]

    def only_reads(self, name: str) -> bool | None:
        """None if the server doesn't say."""
        hints = part(self.tools.get(name), "annotations")
        if isinstance(hint := hints.get("readOnlyHint"), bool):
            return hint
        return False if hints.get("destructiveHint") is True else None


class Listings:
    def __init__(self, old: Listing, new: Listing) -> None:
        self.old, self.new = old, new
        self.successors = renames(old.definitions, new.definitions)

    def only_reads(self, name: str) -> bool | None:
        """One side's word is enough, since older servers say nothing, unless the other side denies it."""
        successor = self.successors.get(name, name)
        hints = {
            self.old.only_reads(name),
            self.new.only_reads(successor if is_respelled(name, successor) else name),
        }
        return False if False in hints else True if True in hints else None

    def name_on_new(self, name: str) -> str | None:
        """A rename is a guess, so a call follows it only to a respelled name, or to a tool that reads."""
        if name in self.new.tools:
            return name
        successor = self.successors.get(name)
        return (
            successor
            if successor and (is_respelled(name, successor) or self.new.only_reads(successor))
            else None
        )

    def changes(self, old_again: list[Listing], requests: list[Request]) -> Iterator[tuple[str, Change]]:
        """By tool. What differs between the old side's own listings is left out."""
        for name in self.old.tools | self.new.tools:
            if name in self.successors.values():
                continue
            old, successor = self.old.definitions.get(name), self.successors.get(name)
            unsteady = {
                each[:2] for again in old_again for each in differences(old, again.definitions.get(name))
            }
            found = list(differences(old, self.new.definitions.get(name)))
            if successor:
                found = [
                    found[0]._replace(successor=successor),
                    *differences(old, self.new.definitions[successor]),
                ]
            if _is_undeclared(old) and any(each.aspect == "request" for each in found):
                found = [each for each in found if each.aspect != "request"]
                summary = "the old inputSchema declares nothing, so the arguments cannot be compared"
                yield name, Change("input_schema", "warning", summary, side="request")
            sent = {render((key,)) for each in requests if each.tool == name for key in each.arguments or ()}
            yield from ((name, self._change(name, each, sent)) for each in found if each[:2] not in unsteady)
            if self.old.only_reads(name) and name in self.new.tools and not self.new.only_reads(name):
                yield name, Change("description", "warning", "the tool no longer says that it only reads")

    def _change(self, name: str, difference: Difference, sent: set[str | None]) -> Change:
        """The monitor's assessment, sharpened by what it lacks: both schemas whole, and the calls."""
        aspect, field, old, new, _ = difference
        kind, severity, summary, before, after = assess(difference)
        side: Side = "request" if aspect == "request" else "response"
        change = Change(kind, severity, summary, None if field == WHOLE_BODY else field, before, after, side)
        if severity == BREAK or aspect in ("listing", "description"):
            return change
        if old is None:
            return change._replace(severity="notice")
        if new is None:
            if side == "response" or not (old.required or field in sent):
                return change
            why = "was required" if old.required else "the calls send it"
            return change._replace(severity=BREAK, summary=f"{summary}, and {why}")
        tools = (self.old.tools[name], self.new.tools[self.successors.get(name, name)])
        key = "inputSchema" if side == "request" else "outputSchema"
        details = list(_details(side, old, new, *(declared(part(tool, key), field) for tool in tools)))
        if not details:
            return change
        noun = "argument" if side == "request" else "field"
        subject = f"the {key}" if field == WHOLE_BODY else f"the declared {noun} `{field}`"
        return change._replace(
            severity=max((level for level, _ in details), key=RANK.__getitem__),
            summary=f"{subject} {', and '.join(words for _, words in details)}",
        )


def _is_undeclared(tool: Definition | None) -> bool:
    """As when a server's schema library doesn't match its generator. It has arguments all the same."""
    return tool is not None and tool.facts["request"] == {WHOLE_BODY: Fact()}


def _details(
    side: Side, old: Fact, new: Fact, was: Declared, now: Declared
) -> Iterator[tuple[Severity, str]]:
    """An argument may allow more than it did, and a field of the answer less, without harm to a caller."""
    tighter: Severity = "warning" if side == "request" else "notice"
    looser: Severity = "notice" if side == "request" else "warning"
    if old.types != new.types:
        before, after = (" or ".join(fact.types) or "any type" for fact in (old, new))
        is_wider = not new.types or (old.types and {*old.types} - {"integer"} < {*new.types})
        is_narrower = not old.types or (new.types and {*new.types} - {"integer"} < {*old.types})
        level = (
            looser if is_wider and not is_narrower else tighter if is_narrower and not is_wider else "warning"
        )
        yield level, f"changed from {before} to {after}"
    if old.required != new.required:
        yield (tighter, "is now required") if new.required else (looser, "is no longer required")
    lost, gained = _lacking(was[0], now[0]), _lacking(now[0], was[0])
    if lost and now[0]:
        yield BREAK if side == "request" else tighter, f"no longer allows {lost}"
    elif lost:
        yield looser, "now allows any value"
    if gained:
        yield (looser, f"now also allows {gained}") if was[0] else (tighter, f"now allows only {gained}")
    for rule in was[1] | now[1]:
        first, second = (quoted(rules[rule]) if rule in rules else "none" for _, rules in (was, now))
        if rule == "closed" and first != second:
            yield (tighter, "now refuses other keys") if rule in now[1] else (looser, "now allows other keys")
        elif first != second:
            level = (
                "warning"
                if rule == "default" or rule in was[1].keys() & now[1]
                else looser
                if second == "none"
                else tighter
            )
            yield level, f"changed its {rule} from {first} to {second}"
    if old.words != new.words:
        yield "warning" if old.words and side == "request" else "notice", "has another description"


def _lacking(values: list[Any], others: list[Any]) -> str:
    known = set(map(digest, others))
    return listed([quoted(value) for value in values if digest(value) not in known], "")
