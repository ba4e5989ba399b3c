"""`toolpulse export`: stored calls as Parquet, CSV or JSON Lines."""

import shutil
import sys
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Final

import typer

from toolpulse import wording
from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, data_dir_from
from toolpulse.cli.periods import Environment, Since, Until, parse_range
from toolpulse.cli.stored import new_file, require_data
from toolpulse.errors import ToolPulseError


class Format(StrEnum):
    parquet = "parquet"
    csv = "csv"
    jsonl = "jsonl"


ENDINGS: Final = {f".{form}": form for form in Format} | {".ndjson": Format.jsonl}


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="Ends in .parquet, .csv or .jsonl; add .gz to compress. - is standard output.",
        ),
    ],
    since: Since = None,
    until: Until = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool.")] = None,
    environment: Environment = None,
    form: Annotated[Format | None, typer.Option("--format", help="Overrides the file's ending.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Write stored calls to a file, in time order. Bodies are not stored, so it has none.

    Example: toolpulse export calls.parquet --since 24h
    """
    from toolpulse.store.queries.export import export_calls
    from toolpulse.store.queries.reader import Reader
    from toolpulse.store.queries.scope import find_tool

    folder = data_dir_from(config, data_dir)
    start, end = parse_range(since, until)
    piped, name = str(file) == "-", file.name.lower()
    gzip = name.endswith(".gz")
    chosen = form or (Format.jsonl if piped else ENDINGS.get(Path(name.removesuffix(".gz")).suffix))
    if chosen is None:
        raise ToolPulseError(
            f"Cannot tell the format of {file}. End it in .parquet, .csv or .jsonl, or add --format."
        )
    if chosen is Format.parquet and (gzip or (piped and sys.stdout.isatty())):
        raise ToolPulseError(
            "Parquet is binary and compressed already. Write it to a file ending in .parquet."
        )
    require_data(folder)

    def write(target: Path) -> int:
        with Reader(folder) as reader:
            only = None if tool is None else find_tool(reader.db, tool)
            return export_calls(
                reader, target, chosen, gzip=gzip, since=start, until=end, tool=only, environment=environment
            )

    if piped:
        with TemporaryDirectory() as scratch:
            rows = write(whole := Path(scratch) / "calls")
            if sys.stdout.isatty():
                output.print_block(whole.read_text(encoding="utf-8"))
            else:
                with whole.open("rb") as source:
                    shutil.copyfileobj(source, sys.stdout.buffer)
    else:
        with new_file(file, force=force) as partial:
            rows = write(partial)
    output.note(f"Wrote {wording.count(rows, 'call')}{'' if piped else f' to {file}'}.")
