"""`toolpulse check`: tests recorded traffic in CI."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.progress import Recordings, reading
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.cli.junit import TestCase
    from toolpulse.monitor.check import ToolResult, Violation

VIOLATED: Final = 1


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    files: Recordings,
    baselines: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The pinned baselines.", show_default="baselines")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Test recorded calls against pinned baselines and contracts.

    Exits 0 if all pass, 1 on a violation, and 2 on bad input or if nothing could be checked.

    Example: toolpulse check staging.har --junit report.xml
    """
    from toolpulse.cli.junit import TestCase, write_junit
    from toolpulse.monitor import check as checking
    from toolpulse.monitor.rules import load_rules

    rules = load_rules(settings_from(config, data_dir, detection={"baselines": baselines}), strict=True)
    with reading() as progress:
        checked = checking.check(rules, files, progress.on_problem, progress.on_progress)
    cases = list(map(_case, checked))
    if junit:
        unread = TestCase("files", "reading", "error", (f"{wording.count(progress.problems, 'problem')}",))
        write_junit(junit, "toolpulse check", cases + [unread] * bool(progress.problems))
    if as_json:
        output.print_json(list(map(_document, checked, cases)))
    for case in () if as_json else cases:
        word, style = {"passed": ("ok", "green"), "failure": ("FAILED", "bold red")}.get(
            case.outcome, ("skipped", "dim")
        )
        output.say(output.text(word, style), f" {case.name}")
        for line in case.lines:
            output.say(line, indent=2)
    if any(each.failed for each in checked):
        raise typer.Exit(VIOLATED)
    if not any(each.checked for each in checked):
        raise ToolPulseError(
            f"Nothing was checked: no answer has a baseline in {rules.settings.detection.baselines} or a "
            "contract. `toolpulse baseline export` writes baselines."
        )
    if progress.problems:
        raise ToolPulseError(
            f"The rest passed, but {wording.count(progress.problems, 'problem')} kept calls from being read."
        )


def _case(tool: "ToolResult") -> "TestCase":
    from toolpulse.cli.junit import TestCase

    violations = sorted(tool.violations.values(), key=lambda violation: not violation.fails)
    lines = tuple(_line(violation, tool.calls) for violation in violations)
    if tool.failed:
        return TestCase("tools", tool.tool, "failure", lines)
    if tool.checked:
        return TestCase(
            "tools", tool.tool, "passed", (*lines, f"{wording.count(tool.checked, 'call')} checked")
        )
    return TestCase(
        "tools", tool.tool, "skipped", ("no answer with a baseline or a contract to check against",)
    )


def _line(violation: "Violation", calls: int) -> str:
    breach = violation.breach
    place = " ".join(filter(None, (breach.side, breach.field)))
    return (
        f"{'' if violation.fails else 'warning: '}{place}: {breach.rule}, against its {violation.against}, "
        f"in {violation.calls:,} of {wording.count(calls, 'call')}, "
        f"first at {output.moment(violation.first_time)}"
    )


def _document(tool: "ToolResult", case: "TestCase") -> dict[str, object]:
    from toolpulse.store.documents import iso

    violations = [
        {"side": v.breach.side, "field": v.breach.field, "rule": v.breach.rule, "against": v.against}
        | {"fails": v.fails, "calls": v.calls, "first_time": iso(v.first_time)}
        for v in tool.violations.values()
    ]
    result = "failed" if tool.failed else case.outcome
    return {
        "tool": tool.tool,
        "result": result,
        "calls": tool.calls,
        "checked": tool.checked,
        "violations": violations,
    }
