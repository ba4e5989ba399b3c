"""Where the running proxy listens, noted in the data folder. The note counts only while it is locked."""

import contextlib
import fcntl
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from toolpulse.errors import ToolPulseError

LIVENESS_PATH = "/.toolpulse/live"
_FILE = "proxy.json"
_LOCK_TRIES = 5  # a command that looks for the proxy holds the lock for a moment
_LOCK_PAUSE_SECONDS = 0.02
_WILDCARDS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


class ProxyAddress(NamedTuple):
    url: str
    ca_certificate: str  # a path
    reverse_target: str | None = None
    needs_credentials: bool = False
    has_upstream_proxy: bool = False
    web_url: str | None = None
    upstream_roots: tuple[str, ...] = ()


def local_url(host: str, port: int) -> str:
    """How this machine reaches a server that listens on `host`."""
    host = _WILDCARDS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.contextmanager
def announce(data_dir: Path, address: ProxyAddress) -> Iterator[None]:
    with (data_dir / _FILE).open("a") as file:
        if not _lock(file):
            raise ToolPulseError(
                f"a proxy is already running on {data_dir}; stop it, or give this one its own --data-dir"
            )
        file.truncate(0)
        file.write(json.dumps(address._asdict()))
        file.flush()
        yield


def running_proxy(data_dir: Path) -> ProxyAddress | None:
    try:
        with (data_dir / _FILE).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                note = json.load(file)
                return ProxyAddress(**{key: note[key] for key in ProxyAddress._fields if key in note})
    except (FileNotFoundError, NotADirectoryError, json.JSONDecodeError):  # the last: it is just starting
        pass
    except OSError as error:
        raise ToolPulseError(f"cannot read {data_dir / _FILE}: {error.strerror}") from None
    return None


def _lock(file: IO[str]) -> bool:
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_LOCK_PAUSE_SECONDS)
        else:
            return True
    return False
