"""Shows probes' runs: in the terminal, as JSON, as JUnit XML and as an exit code."""

from pathlib import Path
from typing import TYPE_CHECKING, Final

import typer

from toolpulse.cli import output

if TYPE_CHECKING:
    import sqlite3

    from toolpulse.cli.junit import TestCase
    from toolpulse.findings import Incident
    from toolpulse.probe_runs import ProbeRun

FAILED: Final = 1
UNDECIDED: Final = 3
STYLES: Final = {"passed": "green", "failed": "bold red"}


def report(runs: "list[ProbeRun]", junit: Path | None, as_json: bool) -> None:
    """Exits with a code of its own unless all passed."""
    from toolpulse.cli.junit import write_junit
    from toolpulse.probes.review import run_document

    if as_json:
        output.print_json(list(map(run_document, runs)))
    else:
        for result in runs:
            _print_run(result)
    if junit:
        write_junit(junit, "toolpulse probe", map(_case, runs))
    outcomes = {result.outcome for result in runs}
    if outcomes != {"passed"}:
        raise typer.Exit(FAILED if "failed" in outcomes else UNDECIDED)


def print_probe_results(db: "sqlite3.Connection", incident: "Incident") -> None:
    from toolpulse.probes.review import results_for

    if latest := [runs[0] for _, runs in results_for(db, incident) if runs]:
        output.say()
        output.say("Probes, as they last ran during this incident:", style="bold")
    for result in latest:
        _print_run(result)


def _print_run(result: "ProbeRun") -> None:
    case = _case(result)
    word = output.text(result.outcome.replace("_", " "), STYLES.get(result.outcome, "yellow"))
    output.say(word, f" {result.probe}", f" ({case.seconds:.1f} s)" if result.duration_ms else "")
    for line in case.lines:
        output.say(line, indent=2)


def _case(result: "ProbeRun") -> "TestCase":
    from toolpulse.cli.junit import TestCase

    lines = [
        f"{'not known: ' if each.verdict == 'unknown' else ''}expected {each.expected}, but {each.got}"
        for each in result.checks
        if each.verdict != "passed"
    ] or list(filter(None, [result.summary]))
    if result.outcome != "passed" and result.answer is not None:
        lines.append(f"answer: {result.answer}")
    if len(result.attempts) > 1:
        lines.append(f"attempts: {', '.join(result.attempts)}")
    if result.judge_input_tokens:
        lines.append(f"judge's tokens: {result.judge_input_tokens:,} in, {result.judge_output_tokens:,} out")
    case = TestCase(
        result.environment, result.probe, "passed", tuple(lines), (result.duration_ms or 0) / 1000
    )
    if result.outcome == "passed":
        return case
    return case._replace(outcome="failure" if result.outcome == "failed" else "error")
