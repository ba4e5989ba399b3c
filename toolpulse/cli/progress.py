"""Shows how far the reading of files has come, and the problems met on the way."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from toolpulse.cli import output

if TYPE_CHECKING:
    from rich.progress import Progress

MOST_PROBLEMS_SHOWN: Final = 50

Recordings = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Call logs, HAR files or mitmproxy dumps. - is standard input."),
]


class Reading:
    def __init__(self, bar: "Progress") -> None:
        self.problems = 0
        self._bar, self._task = bar, bar.add_task("Reading", total=None)

    def on_problem(self, problem: str) -> None:
        self.problems += 1
        if self.problems <= MOST_PROBLEMS_SHOWN:
            self._bar.console.print(output.text(problem, "yellow"), soft_wrap=True)

    def on_progress(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total)


@contextmanager
def reading() -> Iterator[Reading]:
    """The bar is on standard error, and only in a terminal."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    screen = output.console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        progress = Reading(bar)
        yield progress
    if progress.problems > MOST_PROBLEMS_SHOWN:
        output.note(f"{progress.problems - MOST_PROBLEMS_SHOWN:,} more problems are not shown.")
