"""`toolpulse probe`: known questions, with an expectation."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, settings_from
from toolpulse.cli.periods import Environment
from toolpulse.cli.probe_runs import report
from toolpulse.cli.stored import has_data, no_data, print_nothing, require_data
from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from toolpulse.config import Settings
    from toolpulse.probe_runs import ProbeRun
    from toolpulse.probes.definitions.probe import Probe


Paths = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[PATH]...", help="Probe files or folders.", show_default="probes"),
]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Ask agents and tools known questions.", no_args_is_help=True)
    for name, command in (
        ("run", run),
        ("check", check),
        ("status", status),
        ("suggest", suggest),
        ("smoke", smoke),
        ("mark-false", mark_false),
    ):
        group.command(name)(command)
    app.add_typer(group, name="probe")


def run(
    paths: Paths = None,
    only: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only these, such as arr or 'support/*'.")
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Store the results, and raise and resolve incidents.")
    ] = False,
    junit: Junit = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Run probes once.

    Exits 0 if all pass, 1 if one fails, 2 on bad input, and 3 if none fails but one could not be decided.

    Example: toolpulse probe run probes/support.yaml --junit report.xml
    """
    from toolpulse.probes import recording
    from toolpulse.probes.definitions.probe import names_tool
    from toolpulse.store import state
    from toolpulse.store.sqlite.probes import PREFIX

    settings = settings_from(config, data_dir)
    probes = _load(paths, settings)
    if only:
        probes = [p for p in probes if names_tool(only.removeprefix(PREFIX), p.name.removeprefix(PREFIX))]
    if not probes:
        raise ToolPulseError(f"No probe is named {only!r}. `toolpulse probe check` lists them.")
    runs = _run_all(probes, settings)
    if record:
        with closing(state.connect(settings.data_dir)) as db:
            for probe, result in zip(probes, runs, strict=True):
                recording.record(db, settings.data_dir, probe, result)
    report(runs, junit, as_json)


def check(
    paths: Paths = None, data_dir: DataDir = None, config: ConfigFile = None, as_json: Json = False
) -> None:
    """Check probe files and list their probes, without sending anything.

    Example: toolpulse probe check prompts/
    """
    probes = _load(paths, settings_from(config, data_dir))
    if as_json:
        return output.print_json(
            [
                {"probe": p.name, "environment": p.environment, "file": str(p.file)}
                | {"every_seconds": p.definition.every}
                for p in probes
            ]
        )
    rows = ((p.name, p.environment, wording.duration(p.definition.every), p.file) for p in probes)
    return output.print_table(["Probe", "Environment", "Every", "File"], rows)


def status(data_dir: DataDir = None, config: ConfigFile = None, as_json: Json = False) -> None:
    """Show each probe's last result, flakiness and false alarms.

    Example: toolpulse probe status --json
    """
    from toolpulse.probes.recording import unstored_runs
    from toolpulse.probes.review import histories
    from toolpulse.store import state
    from toolpulse.store.sqlite import probes

    settings = settings_from(config, data_dir)
    if not has_data(settings.data_dir):
        return print_nothing(no_data(settings.data_dir), as_json)
    unstored = list(unstored_runs(settings.data_dir))
    with closing(state.connect(settings.data_dir)) as db:
        found, problems = histories(db, unstored=unstored), probes.load_problems(db)
    for line in "\n".join(problems.values()).splitlines():
        output.note(line)
    if not found:
        return print_nothing("No probe has been scheduled. `toolpulse run` runs those in probes/.", as_json)
    if as_json:
        return output.print_json([each.document() for each in found])
    rows = []
    for each in found:
        last = (each.result, output.moment(each.runs[0].time) if each.runs else None)
        false = f"{each.false_alarms} of {each.alarms}" if each.alarms else None
        rows.append((each.state.probe, each.state.environment, *last, wording.percent(each.flakiness), false))
    return output.print_table(["Probe", "Environment", "Result", "At", "Flakiness", "False alarms"], rows)


def suggest(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="A name from `toolpulse tools`.")],
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Vouch that a tool not called by GET changes nothing.")
    ] = False,
    environment: Environment = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Print a draft of a contract probe, from a tool's observed traffic.

    Example: toolpulse probe suggest crm_lookup > probes/crm.yaml
    """
    from toolpulse.decode.decoder import Decoder
    from toolpulse.monitor import checkpoint
    from toolpulse.probes.definitions import suggest as drafting
    from toolpulse.profile.vocabulary import Vocabulary
    from toolpulse.store.queries.reader import Reader
    from toolpulse.store.queries.scope import find_subject
    from toolpulse.store.sqlite import checkpoints

    settings = settings_from(config, data_dir)
    require_data(settings.data_dir)
    with Reader(settings.data_dir) as reader:
        subject = find_subject(reader.db, tool, environment, settings.environment)
        decoder = Decoder(settings, checkpoints.get(reader.db, checkpoint.MONITOR, checkpoint.DECODER))
        saved = checkpoints.get(reader.db, checkpoint.namespace(*subject), "vocabulary")
        vocabulary = checkpoint.decode(saved, Vocabulary) if saved else Vocabulary()
        how = drafting.HowRead(decoder.result_form(subject.tool), vocabulary.format)
        draft = drafting.suggest(
            reader, subject, how, read_only=read_only, default_environment=settings.environment
        )
    output.print_block(draft)


def smoke(
    url: Annotated[str, typer.Option("--url", metavar="URL", help="An OpenAI-compatible API's base.")],
    model: Annotated[str, typer.Option(metavar="NAME", help="The model to try.")],
    junit: Junit = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Tell whether a model can call tools at all: read, write, and recover from an error.

    A key, if one is needed, comes from SMOKE_API_KEY. It exits as `probe run` does.

    Example: toolpulse probe smoke --url http://localhost:8080/v1 --model my-model
    """
    from toolpulse.probes.definitions.files import SMOKE_SET
    from toolpulse.probes.definitions.loading import load

    settings = settings_from(config, data_dir)
    loaded = load([SMOKE_SET], settings, {**os.environ, "SMOKE_URL": url, "SMOKE_MODEL": model})
    if loaded.problems:
        raise ToolPulseError(
            "Give --url a whole URL, --model a name, and SMOKE_API_KEY one word if it is set."
        )
    report(_run_all(loaded.probes, settings), junit, as_json)


def mark_false(
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="Its id, or the start of it.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it was false.")] = "",
    probe: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this one of the incident's probes.")
    ] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Mark a failed probe's incident as a false alarm, and end it if it is open.

    Example: toolpulse probe mark-false 3fa9 --reason "the customer's ARR really rose"
    """
    from toolpulse.cli.actions import see_through
    from toolpulse.monitor import operations
    from toolpulse.probes import review
    from toolpulse.store import state
    from toolpulse.store.sqlite import actions, incidents

    settings, actor = settings_from(config, data_dir), actions.local_actor()
    require_data(settings.data_dir)
    with closing(state.connect(settings.data_dir)) as db:
        found = incidents.find(db, incident)
        if shown := review.mark_false(db, found, actor=actor, reason=reason, only=[probe] if probe else None):
            operations.accept(db, found.id, actor=actor, reason=reason, shown=shown)
    see_through(settings)
    output.say(f"Marked {found.id} of {probe or found.tool} as a false alarm.")


def _load(paths: list[Path] | None, settings: "Settings") -> "list[Probe]":
    from toolpulse.probes.definitions.files import configured_paths, find_files
    from toolpulse.probes.definitions.loading import load

    places = paths or configured_paths(settings)
    files = find_files(places)
    if empty := [place for place in places if not find_files([place])] if paths or not files else []:
        raise ToolPulseError(f"There is no probe file (*.yaml or *.yml) at {', '.join(map(str, empty))}.")
    if not files:
        raise ToolPulseError("The setting probes.paths is empty. Name a probe file.")
    return load(files, settings).checked()


def _run_all(probes: "list[Probe]", settings: "Settings") -> "list[ProbeRun]":
    import asyncio

    from toolpulse.probes.runner import Runner

    async def together() -> "list[ProbeRun]":
        return await asyncio.gather(*map(Runner(settings).run, probes))

    return asyncio.run(together())
