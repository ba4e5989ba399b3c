"""A comparison as text, JSON, JUnit cases and Markdown."""

import re
from collections.abc import Iterator
from typing import Final

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.junit import TestCase
from toolpulse.compare.comparison import Comparison, Found, ToolResult, Version
from toolpulse.compare.records import BREAK, quoted
from toolpulse.findings import RANK

LEVELS: Final = {BREAK: "break", "warning": "warning", "notice": "notice"}
STYLES: Final = {BREAK: "bold red", "warning": "yellow", "notice": "dim"}
SOURCES: Final = {
    "file": "",
    "snapshot": " from the snapshot",
    "examples": " from stored examples",
    "none": "",
}
LONGEST_CALL: Final = 160
MOST_MARKDOWN: Final = 60_000  # characters. A comment on GitHub may have 65,536

_MARKUP = re.compile(r"[\\*_\[\]<>|~&#!]")


def print_text(comparison: Comparison, with_notices: bool) -> None:
    output.print_facts({"Old": _title(comparison.old), "New": _title(comparison.new)})
    # Without a break or a warning, the notices are all the news.
    with_notices = with_notices or not (comparison.count(BREAK) or comparison.count("warning"))
    for tool in _worst_first(comparison):
        shown = [found for found in tool.found if with_notices or found.change.severity != "notice"]
        if shown or tool.skipped:
            print()
            output.say(tool.tool, style="bold")
        for found in shown:
            level = output.text(f"{LEVELS[found.change.severity]:<9}", STYLES[found.change.severity])
            output.say(level, _sentence(found, tool), indent=2)
            if found.example and found.change.severity == BREAK:
                output.say(f"as in {quoted(str(found.example), LONGEST_CALL)}", style="dim", indent=11)
        for line in _skips(tool):
            output.say(output.text("skipped  ", "yellow"), line, indent=2)
    print()
    hidden = " --all shows the notices." if comparison.count("notice") and not with_notices else ""
    output.say(f"{verdict(comparison)} {_extent(comparison)}{hidden}")


def verdict(comparison: Comparison) -> str:
    counts = [wording.count(n, word) for level, word in LEVELS.items() if (n := comparison.count(level))]
    if not counts:
        return "No difference was found."
    return f"{', '.join(counts if comparison.count(BREAK) else ['No break', *counts])}."


def document(comparison: Comparison, result: str) -> dict[str, object]:
    tools = _worst_first(comparison)
    return {
        "result": result,
        "old": {"side": comparison.old.title, "version": comparison.old.version},
        "new": {"side": comparison.new.title, "version": comparison.new.version},
        "name": comparison.plan.name,
        "calls": comparison.compared,
        "calls_from": comparison.plan.source if comparison.compared else "none",
        "findings": [
            {"tool": tool.tool}
            | found.change._asdict()
            | {"severity": LEVELS[found.change.severity], "calls": found.calls}
            | {"example": found.example and str(found.example)}
            for tool in tools
            for found in tool.found
        ],
        "skipped": [
            {"tool": tool.tool, "calls": calls, "reason": reason}
            for tool in tools
            for reason, calls in tool.skipped.items()
        ],
    }


def junit_cases(comparison: Comparison, failing: tuple[str, ...]) -> Iterator[TestCase]:
    for tool in _worst_first(comparison):
        lines = (
            *(f"{LEVELS[each.change.severity]}: {_sentence(each, tool)}" for each in tool.found),
            *_skips(tool),
        )
        if any(found.change.severity in failing for found in tool.found):
            yield TestCase(comparison.plan.name, tool.tool, "failure", lines)
        else:
            outcome = "skipped" if tool.skipped and not tool.compared else "passed"
            yield TestCase(comparison.plan.name, tool.tool, outcome, lines)  # type: ignore[arg-type]


def markdown(comparison: Comparison, problem: str | None) -> str:
    head = [
        f"### ToolPulse: {_safe(problem or verdict(comparison)).removesuffix('.')}",
        "",
        f"{_code(_title(comparison.old))} → {_code(_title(comparison.new))}",
        "",
        _extent(comparison),
    ]
    tools, body = _worst_first(comparison), []
    for level, word in LEVELS.items():
        items = [
            f"- {_code(tool.tool)}: {_safe(_sentence(found, tool))}"
            + (
                f"<br>as in {_code(quoted(str(found.example), LONGEST_CALL)[1:-1])}"
                if found.example and level == BREAK
                else ""
            )
            for tool in tools
            for found in tool.found
            if found.change.severity == level
        ]
        body += ["", f"#### {word.title()}s", "", *items] if items else []
    skips = [f"- {_code(tool.tool)}: {_safe(line)}" for tool in tools for line in _skips(tool)]
    text = "\n".join([*head, *body, *(["", "#### Skipped", "", *skips] if skips else [])])
    if len(text) > MOST_MARKDOWN:
        text = text[:MOST_MARKDOWN].rpartition("\n")[0] + "\n\nThe rest is cut. `--json` has it all."
    return text + "\n"


def _worst_first(comparison: Comparison) -> list[ToolResult]:
    return sorted(
        comparison.tools,
        key=lambda tool: (-max((RANK[f.change.severity] for f in tool.found), default=-1), tool.tool),
    )


def _title(side: Version) -> str:
    return f"{side.title} (it says {side.version})" if side.version else side.title


def _sentence(found: Found, tool: ToolResult) -> str:
    share = f", in {found.calls:,} of {tool.compared:,} calls" if found.calls and tool.compared > 1 else ""
    return found.change.summary + share


def _skips(tool: ToolResult) -> list[str]:
    return [f"{wording.count(calls, 'call')}: {reason}" for reason, calls in tool.skipped.items()]


def _extent(comparison: Comparison) -> str:
    """What the verdict covers."""
    listed, tools = comparison.listed, comparison.tools
    parts = [] if listed is None else [f"the listing of {wording.count(listed, 'tool')}"]
    if comparison.compared:
        called = wording.count(sum(tool.compared > 0 for tool in tools), "tool")
        parts.append(
            f"{wording.count(comparison.compared, 'call')}{SOURCES[comparison.plan.source]} to {called}"
        )
    lacking = ", but no answers" if parts and not comparison.compared else ""
    sentences = [f"Compared {', and '.join(parts) or 'nothing'}{lacking}."]
    if failing := sum(tool.failing for tool in tools):
        sentences.append(f"Both sides fail on {wording.count(failing, 'call')}.")
    if ignored := sum(tool.ignored for tool in tools):
        sentences.append(f"Your rules ignore {wording.count(ignored, 'change')}.")
    return " ".join(sentences)


def _code(text: str) -> str:
    return "`{}`".format(output.printable(text).replace("`", "'"))


def _safe(sentence: str) -> str:
    """What a server said stands between backticks, where Markdown leaves it alone."""
    pieces = output.printable(sentence).split("`")
    return "".join(
        _code(piece or " ")
        if number % 2
        else _MARKUP.sub(r"\\\g<0>", piece).replace("@", "@&#8203;").replace("://", ":&#8203;//")
        for number, piece in enumerate(pieces)
    )
