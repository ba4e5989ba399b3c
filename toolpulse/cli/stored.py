"""What the commands that read or write stored data have in common."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from toolpulse.cli import output
from toolpulse.errors import ToolPulseError
from toolpulse.store.layout import OWNER_ONLY_FILE, Layout, sync

BIN_DIGITS: Final = 2  # more would suggest a precision that bins lack


def no_data(data_dir: Path) -> str:
    return f"{data_dir} has no data yet. Start with `toolpulse run` or `toolpulse replay FILE`."


def has_data(data_dir: Path) -> bool:
    """Asked before opening anything, so that reading a mistyped folder does not create it."""
    layout = Layout(data_dir)
    try:
        if layout.root.exists() and not layout.root.is_dir():
            raise ToolPulseError(f"{data_dir} is a file. --data-dir takes the folder.")
        return layout.exists or layout.tables.exists()
    except OSError as error:
        raise ToolPulseError(f"Cannot read {data_dir}: {error.strerror}") from error


def require_data(data_dir: Path) -> None:
    if not has_data(data_dir):
        raise ToolPulseError(no_data(data_dir))


def print_nothing(message: str, as_json: bool) -> None:
    if as_json:
        output.print_json([])
        output.note(message)
    else:
        output.say(message)


@contextmanager
def new_file(target: Path, *, force: bool) -> Iterator[Path]:
    """A path to write to, which becomes the owner-only `target` once it is whole."""
    try:
        if target.exists() and not target.is_file():
            raise ToolPulseError(f"{target} is not a regular file. Give the name of a file to write.")
        if target.exists() and not force:
            raise ToolPulseError(f"{target} exists. Add --force to replace it.")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".toolpulse-") as folder:
            yield (partial := Path(folder) / "partial")
            partial.chmod(OWNER_ONLY_FILE)
            sync(partial)
            partial.replace(target)
    except OSError as error:
        raise ToolPulseError(f"Cannot write {target}: {error.strerror}") from error
