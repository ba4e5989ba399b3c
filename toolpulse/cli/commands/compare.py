"""`toolpulse compare` and `toolpulse snapshot`: test an upgrade before it ships."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.compare.comparison import Comparison

BROKEN: Final = 1
TIMEOUT: Final = 30.0

_HEADER = re.compile(r"([\w-]+):\s*([\x20-\x7e]*)", re.ASCII)

Calls = Annotated[
    Path | None,
    typer.Option("--calls", metavar="FILE", help="A call log. All its calls are sent, each more than once."),
]
NoCalls = Annotated[bool, typer.Option("--no-calls", help="Send no call, not even a stored example.")]
Name = Annotated[
    str | None,
    typer.Option(
        "--name", metavar="NAME", help="The server's name or host in recordings, examples and rules."
    ),
]
ReadOnly = Annotated[
    bool, typer.Option("--read-only", help="Of the listed calls, send only those that read.")
]
Allow = Annotated[
    list[str] | None,
    typer.Option("--allow", metavar="TOOL", help="Send this tool's calls though they may change something."),
]
Headers = Annotated[
    list[str] | None, typer.Option("--header", metavar="'NAME: VALUE'", help="Send this header to every URL.")
]
Timeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", min=0.01, help="The wait for one answer.")
]


def register(app: typer.Typer) -> None:
    app.command()(compare)
    app.command()(snapshot)


def compare(
    old: Annotated[
        str, typer.Option(metavar="SIDE", help="A URL, an MCP server's command line, or a snapshot.")
    ],
    new: Annotated[str, typer.Option(metavar="SIDE", help="The same, for the version to test.")],
    calls: Calls = None,
    no_calls: NoCalls = False,
    name: Name = None,
    read_only: ReadOnly = False,
    allow: Allow = None,
    header: Headers = None,
    timeout: Timeout = TIMEOUT,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")] = False,
    with_notices: Annotated[bool, typer.Option("--all", help="Print the notices too.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write Markdown.")] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Send the same calls to two versions of a server, and report what an agent would notice.

    Without --calls, it sends a snapshot's calls, or else the stored examples that only read.
    Exits 1 on a break, 0 on none, and 2 on bad input or if nothing could be compared.

    \b
    Examples:
      toolpulse compare --old "uvx mcp-server-git==2025.1.14" --new "uvx mcp-server-git" --calls calls.jsonl
      toolpulse compare --old search.snapshot.json --new http://localhost:7700 --markdown report.md
    """
    import asyncio

    from toolpulse.cli import comparisons
    from toolpulse.cli.junit import TestCase, write_junit
    from toolpulse.compare import comparison as comparing
    from toolpulse.compare.plan import Wishes, plan_for
    from toolpulse.compare.records import BREAK
    from toolpulse.compare.sides import Options, side_from
    from toolpulse.decode.decoder import Decoder
    from toolpulse.incidents.policy import Policy

    settings = settings_from(config, data_dir)
    options = Options(settings, _headers(header), timeout)
    sides = side_from(old, "--old", options), side_from(new, "--new", options)
    plan = plan_for(sides, Wishes(calls, no_calls, name, read_only, allow or ()), Decoder(settings).context)
    result = asyncio.run(comparing.compare(*sides, plan, Policy(settings)))
    failing = (BREAK, "warning") if strict else (BREAK,)
    is_broken = any(map(result.count, failing))
    problem = None if is_broken else _problem(result)
    if junit:
        unfinished = [TestCase(plan.name, "calls", "error", (problem,))] if problem else []
        write_junit(junit, "toolpulse compare", [*comparisons.junit_cases(result, failing), *unfinished])
    if markdown:
        _write(markdown, comparisons.markdown(result, problem).encode())
    if as_json:
        output.print_json(
            comparisons.document(result, "failed" if is_broken else "error" if problem else "passed")
        )
    else:
        comparisons.print_text(result, with_notices or strict)
    for note in plan.notes:
        output.note(note)
    if problem:
        raise ToolPulseError(problem)
    if is_broken:
        raise typer.Exit(BROKEN)


def snapshot(
    server: Annotated[str, typer.Argument(metavar="SERVER", help="A URL, or an MCP server's command line.")],
    file: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to.")] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Pin the listing, in the folder of baselines.")] = False,
    calls: Calls = None,
    no_calls: NoCalls = False,
    name: Name = None,
    read_only: ReadOnly = False,
    allow: Allow = None,
    header: Headers = None,
    timeout: Timeout = TIMEOUT,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Save a server's listing and its redacted answers, to stand for it in `toolpulse compare`.

    \b
    Examples:
      toolpulse snapshot "uvx mcp-server-git" --calls calls.jsonl -o git.snapshot.json
      toolpulse snapshot "uvx mcp-server-git" --name git --pin
    """
    import asyncio

    import msgspec

    from toolpulse.compare.asking import take_snapshot
    from toolpulse.compare.plan import Wishes, plan_for
    from toolpulse.compare.sides import Options, side_from
    from toolpulse.decode.decoder import Decoder
    from toolpulse.decode.mcp.pins import pin_file

    if pin == bool(file):
        raise ToolPulseError("Give either -o FILE, or --pin to pin an MCP server's listing.")
    settings = settings_from(config, data_dir)
    side = side_from(server, "SERVER", Options(settings, _headers(header), timeout))
    wishes = Wishes(calls, no_calls or (pin and not calls), name, read_only, allow or ())
    plan = plan_for([side], wishes, Decoder(settings).context)
    if pin and not plan.is_mcp:
        raise ToolPulseError(
            "Only an MCP server has a listing to pin. `toolpulse baseline export` pins answers."
        )
    saved = asyncio.run(take_snapshot(side, plan))
    file = file or pin_file(settings.detection.baselines, saved.name)
    _write(file, msgspec.json.format(msgspec.json.encode(saved)) + b"\n")
    for (tool, reason), count in plan.skipped.items():
        output.note(f"Skipped {wording.count(count, 'call')} of {tool}: {reason}.")
    for note in plan.notes:
        output.note(note)
    tools, asked = len(saved.tools or ()), len(saved.calls)
    if as_json:
        output.print_json({"file": str(file), "name": saved.name, "tools": tools, "calls": asked})
    else:
        listed = f"{wording.count(tools, 'tool')} and " if plan.is_mcp else ""
        output.say(f"{file}: {saved.name}, with {listed}{wording.count(asked, 'call')}.")


def _problem(result: "Comparison") -> str | None:
    """A gate must not pass on calls that it was given and never compared."""
    from toolpulse.compare.comparison import UNSAVED

    if lacking := sum(tool.skipped[UNSAVED] for tool in result.tools):
        return f"The snapshot lacks {wording.count(lacking, 'call')}. Save it again with the same --calls."
    was_given_calls = result.plan.source == "file" or (
        result.plan.source == "snapshot" and result.plan.candidates
    )
    if not result.compared and (was_given_calls or not result.plan.is_mcp):
        return "No call could be compared."
    return None


def _headers(given: list[str] | None) -> dict[str, str]:
    found = [_HEADER.fullmatch(each.strip()) for each in given or ()]
    if not all(found):
        raise ToolPulseError("--header takes a name, a colon and a value in ASCII, as in 'X-Team: search'.")
    return {each[1].lower(): each[2] for each in found if each}


def _write(file: Path, content: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise ToolPulseError(f"Cannot write {file}: {error.strerror}") from None
