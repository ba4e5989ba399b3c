"""Printing for people and for programs.

Names, values and errors come from tools, so nothing printed here is read as markup, and control characters
are shown as escapes. Plain strings are always safe to pass; `text` adds a style.
"""

import json
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Final

from toolpulse.wording import NOTHING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

STYLES: Final = {"page": "bold red", "warning": "yellow", "notice": "cyan", "learning": "cyan"}
PIPE_WIDTH: Final = 100_000  # a pipe gets whole lines, so that grep works

# Control characters, marks that reorder or break a line, and lone surrogates.
_UNSAFE: Final = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """One line, with anything that a terminal would act on spelled out."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def text(value: object, style: str = "") -> "Text":
    from rich.text import Text

    if isinstance(value, Text):
        return value
    return Text(NOTHING if value is None else printable(value), style=style)


def badge(word: str) -> "Text":
    """A severity or a tool's state, in its colour."""
    return text(word, STYLES.get(word, ""))


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else PIPE_WIDTH
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def say(*parts: object, style: str = "", indent: int = 0) -> None:
    """Prints the parts as one paragraph, with nothing between them."""
    from rich.text import Text

    screen = console()
    for line in Text.assemble(*map(text, parts), style=style).wrap(screen, screen.width - indent):
        line.rstrip()
        screen.print(Text(" " * indent) + line)


def note(message: str) -> None:
    """A remark on standard error, where it cannot spoil piped output."""
    console(stderr=True).print(text(message, "dim"), soft_wrap=True)


def print_block(block: str, indent: int = 0) -> None:
    """Several lines, such as a query, never wrapped so that they can be copied."""
    for line in block.splitlines():
        print(" " * indent + printable(line))


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    whole: Collection[str] = (),
    indent: int = 0,
) -> None:
    """Columns named in `right` align to the right. Long cells wrap, except in columns named in `whole`."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(
            text(header),
            justify="right" if header in right else "left",
            overflow="fold",
            no_wrap=header in whole,
        )
    for row in rows:
        table.add_row(*map(text, row))
    _print_trimmed(table, indent)


def print_facts(facts: Mapping[str, object], indent: int = 0) -> None:
    """Labels beside their values. A fact without a value is left out."""
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in facts.items():
        if value not in (None, ""):
            grid.add_row(text(label), text(value))
    _print_trimmed(grid, indent)


def _print_trimmed(table: "Table", indent: int) -> None:
    from rich.padding import Padding

    screen = console()
    with screen.capture() as captured:
        screen.print(Padding.indent(table, indent))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def moment(seconds: float | None) -> str:
    return NOTHING if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}Z"
