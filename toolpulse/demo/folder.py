"""The demo's data folder. The demo only ever replaces what an earlier demo left."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Final

from toolpulse.capture.local import find_data_dir
from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.capture.proxy_setup.bypass import set_bypass
from toolpulse.capture.proxy_setup.trust import ca_folder
from toolpulse.demo import agent, notes, search
from toolpulse.errors import ToolPulseError
from toolpulse.shield import book
from toolpulse.store import state
from toolpulse.store.layout import OWNER_ONLY_FOLDER, Layout
from toolpulse.store.locks import writer_lock
from toolpulse.store.sqlite import tools

MARKER: Final = "DEMO.txt"
_NOTICE: Final = "This data is made up by `toolpulse demo`, whose next run replaces it.\n"
_ELSEWHERE: Final = "Give the demo a new folder with --data-dir."


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Empties the folder of an earlier demo's data, and keeps other demos out meanwhile."""
    marker = folder / MARKER
    try:
        if folder.resolve() == find_data_dir().resolve() and not marker.exists():
            raise ToolPulseError(f"{folder} is where your real data goes. {_ELSEWHERE}")
        folder.mkdir(OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            marker.write_text(_NOTICE)
        if not marker.is_file() or marker.read_bytes() != _NOTICE.encode():
            raise ToolPulseError(f"{folder} holds files that are not the demo's. {_ELSEWHERE}")
        lock = marker.open()
    except OSError as error:
        raise ToolPulseError(f"Cannot use {folder}: {error.strerror}. {_ELSEWHERE}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ToolPulseError(f"Another demo is running in {folder}. {_ELSEWHERE}") from None
        _clear(folder)
        yield


def _clear(folder: Path) -> None:
    """Files that someone saved beside the data stay."""
    if running_proxy(folder):
        raise ToolPulseError(f"ToolPulse is running on {folder}. Stop it first. {_ELSEWHERE}")
    layout = Layout(folder)
    with writer_lock(layout):
        if others := _other_tools(layout):
            raise ToolPulseError(f"{folder} now also holds calls of {others[0]!r}. {_ELSEWHERE}")
        for place in (layout.tables, layout.published, layout.staging, folder / "spool", ca_folder(folder)):
            if place.exists():
                shutil.rmtree(place)
        for file in (layout.views, folder / book.FILE_NAME, *layout.root.glob(f"{layout.state.name}*")):
            file.unlink(missing_ok=True)
        set_bypass(folder, on=False)


def _other_tools(layout: Layout) -> list[str]:
    if not layout.exists:
        return []
    with closing(state.connect(layout.root)) as db:
        return sorted(
            {status.tool for status in tools.load_all(db)} - {search.TOOL, agent.WRAPPER, notes.TOOL}
        )
