"""Rewrites one settings file: checked before it is written, whole or not at all, and with a backup."""

import codecs
import copy
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any, Final

from tomlkit.exceptions import TOMLKitError

from toolpulse.capture.stdio_setup import servers
from toolpulse.capture.stdio_setup.documents import Json, Place, Syntax, Toml
from toolpulse.capture.stdio_setup.servers import Outcome
from toolpulse.errors import ToolPulseError

BACKUP_SUFFIX: Final = ".toolpulse-backup"
MAX_BYTES: Final = 64 * 1024**2

_BOM: Final = codecs.BOM_UTF8
_KEEP_BAD_BYTES: Final = "surrogateescape"

Decide = Callable[[Place, dict[str, Any]], Outcome | None]


@dataclass(frozen=True)
class Rewrite:
    path: Path
    before: bytes
    after: bytes
    outcomes: list[Outcome]

    @property
    def backup(self) -> Path:
        return self.path.with_name(self.path.name + BACKUP_SUFFIX)


def wrapping(path: Path, program: Sequence[str], flags: Sequence[str]) -> Rewrite:
    return _rewrite(path, _read(path), partial(servers.wrapped, program=program, flags=flags))


def unwrapping(path: Path) -> Rewrite:
    """Later changes to the file stay. Without any, it gets back the very bytes that it had."""
    rewrite = _rewrite(path, _read(path), servers.unwrapped)
    with suppress(ToolPulseError):
        original = _read(rewrite.backup)
        again = _rewrite(path, original, partial(servers.wrapped, program=["/toolpulse"], flags=[])).after
        is_original = _rewrite(path, original, servers.unwrapped).after == original
        if is_original and _rewrite(path, again, servers.unwrapped).after == rewrite.after != rewrite.before:
            return Rewrite(path, rewrite.before, original, rewrite.outcomes)
    return rewrite


def save(rewrite: Rewrite, *, with_backup: bool) -> None:
    target = rewrite.path.resolve()  # a link into somebody's dotfiles stays a link
    try:
        if not os.access(target, os.W_OK):
            raise ToolPulseError(f"{rewrite.path} is read-only.")
        if with_backup:
            _replace(rewrite.backup, rewrite.before, like=None)
        if _read(target) != rewrite.before:
            raise ToolPulseError(f"{rewrite.path} has just changed. Close its client, and try again.")
        _replace(target, rewrite.after, like=target.stat())
        if not with_backup and rewrite.backup.is_file() and _read(rewrite.backup) == rewrite.after:
            rewrite.backup.unlink()
    except OSError as error:
        raise ToolPulseError(f"Cannot write {rewrite.path}: {error.strerror}") from error


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise ToolPulseError(f"{path} should be a settings file of at most {MAX_BYTES >> 20} MiB.")
        return path.read_bytes()
    except OSError as error:
        raise ToolPulseError(f"Cannot read {path}: {error.strerror}") from error


def _rewrite(path: Path, content: bytes, decide: Decide) -> Rewrite:
    syntax: Syntax = Toml() if path.suffix.lower() == ".toml" else Json()
    if b"\0" in content[:8]:
        raise ToolPulseError(f"{path} is not UTF-8, which MCP clients need. Save it as that.")
    text = content.decode("utf-8-sig", _KEEP_BAD_BYTES)
    try:
        settings = syntax.parse(text)
    except (ValueError, RecursionError) as error:
        raise ToolPulseError(f"{path} is not {syntax.name}: {error}") from None
    outcomes = list(filter(None, (decide(*each) for each in servers.servers(settings))))
    if not (edits := [outcome.edit for outcome in outcomes if outcome.edit]):
        return Rewrite(path, content, content, outcomes)
    expected = copy.deepcopy(settings)
    for edit in edits:
        server = reduce(getitem, edit.place, expected)
        server |= {"command": edit.command, "args": edit.added + (server.get("args") or [])[edit.dropped :]}
    with suppress(ValueError, TOMLKitError):
        if syntax.parse(text := syntax.edited(text, edits)) == expected:
            after = _BOM * content.startswith(_BOM) + text.encode("utf-8", _KEEP_BAD_BYTES)
            return Rewrite(path, content, after, outcomes)
    raise ToolPulseError(f"{path} is laid out in a way that can't be changed safely. Edit it by hand.")


def _replace(target: Path, content: bytes, like: os.stat_result | None) -> None:
    """Without a file to be `like`, only the owner may read it: settings often hold keys."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".toolpulse-") as folder:
        with (staged := Path(folder) / "staged").open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        staged.chmod(like.st_mode if like else 0o600)
        if like:
            with suppress(PermissionError):
                os.chown(staged, like.st_uid, like.st_gid)
        staged.replace(target)
