"""The switch that stops inspection: a file in the data folder, so it reaches every worker and lasts."""

import contextlib
import threading
from pathlib import Path

from toolpulse.errors import ToolPulseError

POLL_SECONDS = 0.25
_FILE = "bypass"


def is_bypassed(data_dir: Path) -> bool:
    return (data_dir / _FILE).exists()


def set_bypass(data_dir: Path, on: bool) -> None:
    if not data_dir.is_dir():
        raise ToolPulseError(f"there is no data folder at {data_dir}; give the proxy's with --data-dir")
    try:
        if on:
            (data_dir / _FILE).touch()
        else:
            (data_dir / _FILE).unlink(missing_ok=True)
    except OSError as error:
        raise ToolPulseError(f"cannot change {data_dir / _FILE}: {error.strerror}") from None


class BypassWatch:
    """Follows the switch from a thread, so that a stuck disk never holds up a request."""

    def __init__(self, data_dir: Path) -> None:
        self.on = is_bypassed(data_dir)
        self._data_dir = data_dir
        self._closed = threading.Event()
        threading.Thread(target=self._follow, name="toolpulse-bypass", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _follow(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            with contextlib.suppress(OSError):
                self.on = is_bypassed(self._data_dir)
