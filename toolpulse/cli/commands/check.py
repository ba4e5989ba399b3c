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
    from toolpulse.monitor.check import Verdict, Violation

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

    rules = load_rules(settings_from(config, data_dir, detection={"baselines": baselines}))
    with reading() as progress:
        verdicts = checking.check(rules, files, progress.on_problem, progress.on_progress)
    cases = list(map(_case, verdicts))
    if junit:
        unread = TestCase("files", "reading", "error", (f"{wording.count(progress.problems, 'problem')}",))
        write_junit(junit, "toolpulse check", cases + [unread] * bool(progress.problems))
    if as_json:
        output.print_json(list(map(_document, verdicts, cases)))
    for case in () if as_json else cases:
        word, style = {"passed": ("ok", "green"), "failure": ("FAILED", "bold red")}.get(
            case.outcome, ("skipped", "dim")
        )
        output.say(output.text(word, style), f" {case.name}")
        for line in case.lines:
            output.say(line, indent=2)
    if any(verdict.failed for verdict in verdicts):
        raise typer.Exit(VIOLATED)
    if not any(verdict.checked for verdict in verdicts):
        raise ToolPulseError(
            f"Nothing was checked: no answer has a baseline in {rules.settings.detection.baselines} or a "
            "contract. `toolpulse baseline export` writes baselines."
        )
    if progress.problems:
        raise ToolPulseError(
            f"The rest passed, but {wording.count(progress.problems, 'problem')} kept calls from being read."
        )


def _case(verdict: "Verdict") -> "TestCase":
    from toolpulse.cli.junit import TestCase

    violations = sorted(verdict.violations.values(), key=lambda violation: not violation.fails)
    lines = tuple(_line(violation, verdict.calls) for violation in violations)
    if verdict.failed:
        return TestCase("tools", verdict.tool, "failure", lines)
    if verdict.checked:
        return TestCase(
            "tools", verdict.tool, "passed", (*lines, f"{wording.count(verdict.checked, 'call')} checked")
        )
    return TestCase(
        "tools", verdict.tool, "skipped", ("no answer with a baseline or a contract to check against",)
    )


def _line(violation: "Violation", calls: int) -> str:
    breach = violation.breach
    place = " ".join(filter(None, (breach.side, breach.field)))
    return (
        f"{'' if violation.fails else 'warning: '}{place}: {breach.rule}, against its {violation.against}, "
        f"in {violation.calls:,} of {wording.count(calls, 'call')}, "
        f"first at {output.moment(violation.first_time)}"
    )


def _document(verdict: "Verdict", case: "TestCase") -> dict[str, object]:
    from toolpulse.store.documents import iso

    violations = [
        {"side": v.breach.side, "field": v.breach.field, "rule": v.breach.rule, "against": v.against}
        | {"fails": v.fails, "calls": v.calls, "first_time": iso(v.first_time)}
        for v in verdict.violations.values()
    ]
    result = "failed" if verdict.failed else case.outcome
    return {
        "tool": verdict.tool,
        "result": result,
        "calls": verdict.calls,
        "checked": verdict.checked,
        "violations": violations,
    }
