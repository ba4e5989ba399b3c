"""The spool's folder: its segments, and the note in which the reader tells writers its limits and position.

A segment is named `WRITER-NUMBER.seg`. Its writer holds a lock on it while it may still grow. The system
frees that lock when a process dies, so an unlocked segment is sealed.
"""

import contextlib
import fcntl
import json
import os
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from toolpulse.spool.frames import read_frames

SUFFIX = ".seg"
OWNER_ONLY_FOLDER = 0o700
OWNER_ONLY_FILE = 0o600
DEFAULT_MAX_BYTES = 1024**3
DEFAULT_MAX_AGE_SECONDS = 24 * 3600.0
_NOTE = "reader.json"
_HOLD = "follower.json"
HOLD_SECONDS = 60  # after a segment's last write, so that a slow or dead follower never fills the spool
_UNLOCKED_AT_BIRTH_SECONDS = 60  # a writer creates a segment first, and locks it a moment later


class Note(NamedTuple):
    max_bytes: int = DEFAULT_MAX_BYTES
    max_age_seconds: float = DEFAULT_MAX_AGE_SECONDS
    cursors: dict[str, int] | None = None


def make_private(folder: Path) -> None:
    folder.parent.mkdir(OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
    folder.mkdir(OWNER_ONLY_FOLDER, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(OWNER_ONLY_FOLDER)


def segment_name(writer: str, number: int) -> str:
    return f"{writer}-{number:010d}{SUFFIX}"


def writer_of(segment: str) -> str:
    return segment.rpartition("-")[0]


def list_segments(folder: Path) -> dict[str, os.stat_result]:
    """Every segment by name, each writer's in the order written."""
    segments = {}
    with contextlib.suppress(FileNotFoundError):
        for name in sorted(os.listdir(folder)):  # noqa: PTH208 (a Path for each entry is slow)
            if name.endswith(SUFFIX):
                with contextlib.suppress(FileNotFoundError):
                    segments[name] = os.stat(f"{folder}/{name}")  # noqa: PTH116
    return segments


def measure(path: Path) -> tuple[int, bool]:
    """A segment's size, and whether that is final."""
    with path.open("rb", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return os.fstat(file.fileno()).st_size, False
        stat = os.fstat(file.fileno())
    return stat.st_size, stat.st_size > 0 or time.time() - stat.st_mtime > _UNLOCKED_AT_BIRTH_SECONDS


def expire(path: Path, stored_up_to: int) -> Counter[str]:
    """Deletes a sealed segment, and returns what was lost with it."""
    losses: Counter[str] = Counter()
    try:
        size, sealed = measure(path)
        if not sealed:
            return losses
        for frame in read_frames(path, stored_up_to, size, sealed=True):
            losses.update({"expired": 1} if frame.record else frame.losses)
        path.unlink()
    except FileNotFoundError:  # another process deleted it, and counts it
        losses.clear()
    return losses


def read_note(folder: Path) -> Note:
    try:
        note = json.loads((folder / _NOTE).read_bytes())
        return Note(*(note[field] for field in Note._fields))
    except (OSError, ValueError, KeyError):
        return Note()


def write_note(folder: Path, note: Note) -> None:
    _replace(folder / _NOTE, note._asdict())


def read_hold(folder: Path) -> dict[str, int] | None:
    """The cursors of a follower, if there is one. What lies past them is not deleted at once."""
    try:
        path = folder / _HOLD
        return (
            dict(json.loads(path.read_bytes())) if time.time() - path.stat().st_mtime < HOLD_SECONDS else None
        )
    except (OSError, ValueError):
        return None


def write_hold(folder: Path, cursors: dict[str, int]) -> None:
    _replace(folder / _HOLD, cursors)


def drop_hold(folder: Path) -> None:
    (folder / _HOLD).unlink(missing_ok=True)


def _replace(path: Path, content: object) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.touch(OWNER_ONLY_FILE)
    draft.write_text(json.dumps(content))
    draft.replace(path)
