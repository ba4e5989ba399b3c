"""`toolpulse sql`: one read-only query over the views."""

import json
import sys
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse.cli import output
from toolpulse.cli.options import ConfigFile, DataDir, Json, data_dir_from
from toolpulse.cli.stored import has_data, no_data, print_nothing

if TYPE_CHECKING:
    from toolpulse.store.queries.adhoc import Answer

TABLE_ROWS: Final = 1_000


def register(app: typer.Typer) -> None:
    app.command()(sql)


def sql(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="DuckDB SQL, or - to read it from standard input.")
    ],
    data_dir: DataDir = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Query stored data with SQL. SHOW TABLES lists the views.

    A table shows the first 1,000 rows, and --json gives them all. Times are in UTC.

    Example: toolpulse sql "SELECT tool, count(*) FROM calls WHERE failed GROUP BY tool"
    """
    from toolpulse.store.queries.adhoc import ask
    from toolpulse.store.queries.reader import Reader

    folder = data_dir_from(config, data_dir)
    if not has_data(folder):
        return print_nothing(no_data(folder), as_json)
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    with Reader(folder) as reader:
        answer = ask(reader, query)
        return _print_json(answer) if as_json else _print_table(answer)


def _print_json(answer: "Answer") -> None:
    """A row a line, as they come, so that a large answer needs little memory."""
    opening = "["
    for row in answer.rows:
        print(opening, json.dumps(dict(zip(answer.columns, row, strict=True))), sep="\n  ", end="")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _print_table(answer: "Answer") -> None:
    rows = list(islice(answer.rows, TABLE_ROWS + 1))
    if answer.columns == ["explain_key", "explain_value"]:
        return output.print_block("\n".join(str(plan) for _, plan in rows))
    numeric = [
        name for i, name in enumerate(answer.columns) if any(type(row[i]) in (int, float) for row in rows)
    ]
    output.print_table(answer.columns, ([_cell(v) for v in row] for row in rows[:TABLE_ROWS]), right=numeric)
    if len(rows) > TABLE_ROWS:
        output.note(f"Only the first {TABLE_ROWS:,} rows are shown. --json prints them all.")
    elif not rows:
        output.note("No rows.")
    return None


def _cell(value: object) -> object:
    if value is None:
        return output.text("NULL", "dim")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
