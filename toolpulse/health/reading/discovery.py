"""Lists the files that may be transcripts, and explains why one can't be read."""

import errno
import os
import re
import stat
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final, NamedTuple

# `tool-results` holds what Claude Code's tools printed, which may be any transcript.
SKIPPED_FOLDERS: Final = frozenset({".git", "node_modules", "tool-results"})
DENIED: Final = "permission denied"
ABSENT: Final = "there is no such folder or file"
ACL_ATTRIBUTE: Final = "system.posix_acl_access"
ACL_HEADER_BYTES: Final = 4
ACL_MASK_TAG: Final = 0x10

# Copies of a transcript in other formats, a database's side files, and settings, which may hold credentials.
_SKIPPED = re.compile(r"\.trajectory\.jsonl|\.checkpoint\.[^.]+\.jsonl|(?:-wal|-shm|-journal|\.lock|\.json)$")
_LIKELY = re.compile(r"\.jsonl|^openclaw-agent\.sqlite$")


class Found(NamedTuple):
    path: str
    stamp: str  # changes whenever reading it again might give something else
    modified: float
    is_named: bool = False  # by the user, and not just found in a folder
    problem: str | None = None

    @property
    def has_usual_name(self) -> bool:
        return bool(_LIKELY.search(self.path.rpartition("/")[2]))

    @property
    def is_expected(self) -> bool:
        """Whether it is worth a report if it can't be read."""
        return self.is_named or self.has_usual_name


def usual_folders() -> list[Path]:
    """Where each agent keeps its transcripts, whether or not it is installed."""

    def root(variable: str, usual: str) -> Path:
        return Path(os.environ.get(variable) or f"~/{usual}").expanduser().absolute()

    codex = root("CODEX_HOME", ".codex")
    return [
        root("OPENCLAW_STATE_DIR", ".openclaw") / "agents",
        root("PI_CODING_AGENT_DIR", ".pi/agent") / "sessions",
        root("CLAUDE_CONFIG_DIR", ".claude") / "projects",
        codex / "sessions",
        codex / "archived_sessions",
    ]


def is_absent(path: Path) -> bool:
    """False too where a parent can't be entered, so that this gets reported."""
    try:
        path.stat()
    except OSError as error:
        return error.errno in (errno.ENOENT, errno.ENOTDIR)
    return False


def find(roots: Iterable[Path], leave_out: Path) -> dict[str, Found]:
    """By path. `leave_out` is the data folder."""
    files: dict[str, Found] = {}
    entered = {os.path.realpath(leave_out)}
    for root in roots:
        try:
            status = root.stat()
        except OSError as error:
            absent = Found(str(root), ABSENT, 0.0, problem=ABSENT)
            files[str(root)] = absent if is_absent(root) else _unreadable(str(root), error)
            continue
        if stat.S_ISDIR(status.st_mode):
            files = {found.path: found for found in _walk(str(root), entered)} | files
        else:
            files[str(root)] = _found(str(root), status)._replace(is_named=True)
    return files


def explain(path: str, error: OSError) -> str:
    if not isinstance(error, PermissionError):
        return (error.strerror or str(error)).lower()
    for place in (Path(path), *Path(path).parents):  # the first that can be seen is the one that bars the way
        try:
            status = place.stat()
        except OSError:
            continue
        facts = f"mode {stat.S_IMODE(status.st_mode):04o}, owner {status.st_uid}, group {status.st_gid}"
        if mask := _acl_mask(place):
            facts += f", ACL mask {mask}"
            if "r" not in mask:
                facts += " (which cancels every named user's and group's right to read; chmod resets it)"
        subject = "it" if place == Path(path) else str(place)
        return f"{DENIED} to user {os.geteuid()}: {subject} has {facts}"
    return DENIED


def _walk(top: str, entered: set[str]) -> Iterator[Found]:
    folders = [top]
    while folders:
        folder = folders.pop()
        if (real := os.path.realpath(folder)) in entered:
            continue
        entered.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                yield _unreadable(folder, error)
            continue
        for entry in entries:
            try:
                if entry.is_dir():
                    folders += [] if entry.name in SKIPPED_FOLDERS else [entry.path]
                elif not _SKIPPED.search(entry.name) and stat.S_ISREG((status := entry.stat()).st_mode):
                    yield _found(entry.path, status)
            except OSError as error:
                vanished = isinstance(error, FileNotFoundError) and not entry.is_symlink()
                if _LIKELY.search(entry.name) and not vanished:
                    yield _unreadable(entry.path, error)


def _found(path: str, status: os.stat_result) -> Found:
    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    modified = status.st_mtime
    if (
        not path.endswith(".jsonl") and (log := Path(f"{path}-wal")).exists()
    ):  # a database's new rows lie here
        logged = log.stat()
        stamp += f" {logged.st_size} {logged.st_mtime_ns}"
        modified = max(modified, logged.st_mtime)
    return Found(path, stamp, modified)


def _unreadable(path: str, error: OSError) -> Found:
    problem = explain(path, error)
    return Found(path, problem, 0.0, problem=problem)


def _acl_mask(path: Path) -> str | None:
    try:
        entries = struct.iter_unpack("<HHI", os.getxattr(path, ACL_ATTRIBUTE)[ACL_HEADER_BYTES:])
    except (OSError, AttributeError):  # no ACL, or not Linux
        return None
    return next((stat.filemode(rights)[-3:] for tag, rights, _ in entries if tag == ACL_MASK_TAG), None)
