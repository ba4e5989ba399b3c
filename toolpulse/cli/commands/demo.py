"""`toolpulse demo`: breaks a small search API and an MCP tool, and shows the pages and the shield."""

import shlex
import shutil
import signal
import sys
import textwrap
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final

import typer

from toolpulse.cli import output
from toolpulse.cli.options import Json

if TYPE_CHECKING:
    from toolpulse.demo.steps import DemoSteps

DEFAULT_FOLDER: Final = Path("toolpulse-demo")
LABEL_WIDTH: Final = 9
INTERRUPTED: Final = 128 + signal.SIGINT
INTRODUCTION: Final = (
    "Simulated: a week of history, the two tools, the agent (a script), and PagerDuty.",
    "Real: the requests, the proxy, the monitor, the pages and the shield. Nothing leaves this machine.",
)

Folder = Annotated[
    Path, typer.Option("--data-dir", metavar="DIR", help="A new folder, or an earlier demo's.")
]
Stay = Annotated[bool, typer.Option("--stay", help="Keep the dashboard up after the page, until Ctrl-C.")]


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(data_dir: Folder = DEFAULT_FOLDER, stay: Stay = False, as_json: Json = False) -> None:
    """Watch two tools break under an agent, and see the pages and the shield. Your own settings are not used.

    Example: toolpulse demo --stay
    """
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    data_dir, tell = data_dir.expanduser(), output.note if as_json else output.say
    try:
        from toolpulse.demo.steps import DemoSteps

        with DemoSteps(data_dir.absolute()) as steps:
            show = (lambda _: None) if as_json else _print_page
            show(page := _break_search(steps, tell))
            _shield(steps, page["dedup_key"], tell)
            show(text_page := _break_notes(steps, tell))
            if as_json:
                output.print_json({"data_dir": str(steps.data_dir), "page": page, "text_page": text_page})
            else:
                _print_next_steps(data_dir, stay)
            if stay:
                tell(f"The dashboard stays at {page['client_url']} until you press Ctrl-C.")
                sys.stdout.flush()
                with suppress(KeyboardInterrupt):
                    steps.stay()
    except KeyboardInterrupt:
        output.note("The demo was stopped.")
        raise typer.Exit(INTERRUPTED) from None


def _break_search(steps: "DemoSteps", tell: Callable[[str], None]) -> dict[str, Any]:
    from toolpulse.demo.search import TOOL

    for line in (*INTRODUCTION, ""):
        tell(line)
    tell(f"1. Learning {TOOL} from the simulated week.")
    tell(f"   {steps.backfill():,} calls make its baseline.")
    tell("2. Starting `toolpulse run`, and an agent that searches through its proxy.")
    steps.start_toolpulse()
    tell(f"   {steps.start_agent()} live calls so far, and no page.")
    tell('3. The vendor starts sending "rank": "1" in place of "rank": 1, still with status 200.')
    broken_at = time.monotonic()
    page = steps.break_search()
    tell(f"   {time.monotonic() - broken_at:.1f} s later, on-call gets this:")
    return page


def _shield(steps: "DemoSteps", incident: str, tell: Callable[[str], None]) -> None:
    tell(f"4. On-call runs `toolpulse shield {incident} --on`.")
    tell(f"   The same agent gets its {steps.shield(incident)} results again. The vendor is still broken.")
    totals = steps.poisoned(incident)
    tell(f"   `toolpulse affected {incident}` lists the {totals.reached_agents} bad calls from before that.")


def _break_notes(steps: "DemoSteps", tell: Callable[[str], None]) -> dict[str, Any]:
    from toolpulse.demo.notes import TOOL

    tell(f"5. {TOOL} is an MCP tool that answers in text. Its label `From:` becomes `Author:`.")
    sessions, page = steps.break_notes()
    tell(f"   After {sessions} sessions, on-call gets this:")
    return page


def _print_page(event: dict[str, Any]) -> None:
    """From the event that the stand-in received, and nothing else."""
    payload = event["payload"]
    output.say()
    output.say(output.text(f"[{payload['severity'].upper()}] ", "bold red"), payload["summary"], style="bold")
    output.say()
    for label, value in (payload["custom_details"] | {"link": event["client_url"]}).items():
        title = "SQL" if label == "sql" else label.capitalize()
        lines = value.splitlines() if label in ("sql", "link", "shield") else _wrapped(value)
        for number, line in enumerate(lines):
            output.print_block(f"{'' if number else title + ':':<{LABEL_WIDTH}}{line}")
    output.say()


def _wrapped(value: str) -> list[str]:
    if not sys.stdout.isatty():
        return value.splitlines()
    width = max(shutil.get_terminal_size().columns - LABEL_WIDTH, LABEL_WIDTH)
    wrap = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False).wrap
    return [part for line in value.splitlines() for part in wrap(line)]


def _print_next_steps(data_dir: Path, stay: bool) -> None:
    from toolpulse.demo.search import TOOL

    program, where = _program(), f"--data-dir {shlex.quote(str(data_dir))}"
    query = "SELECT tool, agent, count(*) AS calls FROM calls WHERE empty GROUP BY ALL ORDER BY ALL"
    commands = [f"incidents {where}", f"diff {TOOL} {where}", f'sql {where} "{query}"']
    output.say(f"The data stays in {data_dir}. Try next:")
    for command in commands:
        output.print_block(f"{program} {command}", indent=2)
    if not stay:
        again = "" if data_dir == DEFAULT_FOLDER else f" {where}"
        output.say("To follow the link into the dashboard, run it again and keep it up:")
        output.print_block(f"{program} demo --stay{again}", indent=2)


def _program() -> str:
    """How to run this ToolPulse from the user's shell, where it may not be on the PATH."""
    script, on_path = Path(sys.argv[0]), shutil.which("toolpulse")
    if script.name != "toolpulse":
        return shlex.join([sys.executable, "-m", "toolpulse"])
    if on_path and script.samefile(on_path):
        return "toolpulse"
    return shlex.quote(str(script))
