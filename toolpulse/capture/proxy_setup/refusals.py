"""The hosts for which a client lately refused the proxy's certificate, noted in the data folder.

Such a call fails before it has a URL, so it never reaches the spool. Each host has a file, which holds the
outcome and is as old as the refusal.
"""

import contextlib
import os
import time
from pathlib import Path
from typing import Final, NamedTuple
from urllib.parse import quote, unquote

REFUSED: Final = "refused"  # the client said so
HUNG_UP: Final = "hung_up"  # it left without a word, as Node does, but so does a cancelled call
ACCEPTED_SINCE: Final = "accepted_since"  # after a refusal, some client accepted the certificate

KEPT_SECONDS: Final = 3600
MAX_HOSTS: Final = 100
_FOLDER: Final = "refusals"


class Refusal(NamedTuple):
    host: str
    outcome: str
    at: float


def note_refusal(data_dir: Path, refusal: Refusal) -> None:
    folder = data_dir / _FOLDER
    with contextlib.suppress(OSError):
        folder.mkdir(exist_ok=True)
        (file := folder / quote(refusal.host, safe="")).write_text(refusal.outcome)
        os.utime(file, (refusal.at, refusal.at))
        for oldest in sorted(folder.iterdir(), key=lambda each: each.stat().st_mtime)[:-MAX_HOSTS]:
            oldest.unlink()


def forget_refusal(data_dir: Path, host: str) -> None:
    with contextlib.suppress(OSError):
        (data_dir / _FOLDER / quote(host, safe="")).unlink()


def recent_refusals(data_dir: Path) -> list[Refusal]:
    """The newest first."""
    found = []
    for file in (data_dir / _FOLDER).glob("*"):
        with contextlib.suppress(FileNotFoundError):
            found.append(Refusal(unquote(file.name), file.read_text(errors="replace"), file.stat().st_mtime))
    recent = [refusal for refusal in found if time.time() - refusal.at < KEPT_SECONDS]
    return sorted(recent, key=lambda refusal: -refusal.at)
