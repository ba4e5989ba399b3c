"""Backups: one tar file with the state and the Parquet files of a single moment."""

import hashlib
import io
import math
import os
import re
import shutil
import sqlite3
import tarfile
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Final

import msgspec

from toolpulse.errors import ToolPulseError
from toolpulse.store import state
from toolpulse.store.layout import OWNER_ONLY_FILE, OWNER_ONLY_FOLDER, Layout, sync
from toolpulse.store.locks import files_lock, writer_lock
from toolpulse.store.migrations.scrub import upgrade_replaced
from toolpulse.store.parquet import catalog
from toolpulse.store.parquet.files import Files

INDEX_NAME: Final = "toolpulse-backup.json"
MAX_INDEX_BYTES: Final = 64 * 2**20
MEMBER_NAME: Final = re.compile(r"state\.sqlite|tables/\w+/[\w-]+/[\w-][\w.-]*\.parquet")


class Index(msgspec.Struct):
    """The archive's first member."""

    format: int
    created_at: float
    calls: int
    sha256: dict[str, str]


def back_up(data_dir: Path, target: Path) -> Index:
    """Safe beside a running monitor, which waits only while the files are linked."""
    layout = Layout(data_dir)
    layout.refuse_view()
    try:
        with _scratch(layout) as copy:
            calls = _freeze(layout, copy)
            paths = [copy.state, *sorted(copy.tables.glob("*/*/*"))]
            members = {path.relative_to(copy.root).as_posix(): path for path in paths}
            digests = {name: _digest(path) for name, path in members.items()}
            index = Index(state.format_version(), time.time(), calls, digests)
            with tarfile.open(target, "w", dereference=True) as archive:
                header = tarfile.TarInfo(INDEX_NAME)
                header.size = len(encoded := msgspec.json.encode(index))
                archive.addfile(header, io.BytesIO(encoded))
                for name, path in members.items():
                    archive.add(path, name)
    except (OSError, sqlite3.Error) as error:
        raise ToolPulseError(f"The backup failed: {error}") from error
    return index


def restore(source: Path, data_dir: Path, *, replace: bool = False) -> tuple[Index, Path | None]:
    """Checks the whole backup before it touches anything. Also returns where replaced data went."""
    layout = Layout(data_dir)
    layout.refuse_view()
    try:
        layout.root.mkdir(mode=OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
        with writer_lock(layout):
            if (layout.exists or layout.tables.exists()) and not replace:
                raise ToolPulseError(
                    f"{layout.root} already holds data. Add --replace, or choose another --data-dir."
                )
            with _scratch(layout) as copy:
                index = _unpack(source, copy)
                state.connect(copy.root).close()  # an older format is upgraded before it takes over
                with files_lock(layout):
                    replaced = _move_away(layout)
                    copy.tables.rename(layout.tables)
                    copy.state.rename(layout.state)
                    sync(layout.root)
            with closing(state.connect(layout.root)) as db, (files := Files(db, layout)).locked():
                files.bring_views_up_to_date(rebuild=True)
            if replaced:
                upgrade_replaced(replaced)
    except (OSError, sqlite3.Error) as error:
        raise ToolPulseError(f"The restore failed: {error}") from error
    return index, replaced


@contextmanager
def _scratch(layout: Layout) -> Iterator[Layout]:
    """Among the snapshots, where retention and purge would clear up after a crash."""
    layout.snapshots.mkdir(mode=OWNER_ONLY_FOLDER, exist_ok=True)
    with TemporaryDirectory(dir=layout.snapshots, prefix="partial-", ignore_cleanup_errors=True) as folder:
        copy = Layout(Path(folder))
        copy.tables.mkdir(mode=OWNER_ONLY_FOLDER)
        copy.state.touch(mode=OWNER_ONLY_FILE)
        yield copy


def _freeze(layout: Layout, copy: Layout) -> int:
    """Copies the folder as of one commit, and counts its calls."""
    with closing(state.connect(layout.root)) as db, closing(sqlite3.connect(copy.state)) as saved:
        with (files := Files(db, layout)).locked():
            files.check(catalog.live(db), deeply=False)
            db.execute("BEGIN")  # from its first read, this connection sees no later commit
            live = catalog.live(db)
            for file in live:
                (copy.tables / file.folder).mkdir(parents=True, exist_ok=True)
                try:
                    os.link(layout.tables / file.path, copy.tables / file.path)
                except OSError:  # some file systems have no hard links
                    shutil.copyfile(layout.tables / file.path, copy.tables / file.path)
        db.backup(saved)
        with saved:
            catalog.remove(saved, catalog.hidden(saved, math.inf))
            catalog.show_for_good(saved, math.inf)
    return sum(file.rows for file in live if file.table == "calls")


def _unpack(source: Path, copy: Layout) -> Index:
    try:
        with tarfile.open(source) as archive:
            header = archive.next()
            if header is None or header.name != INDEX_NAME or header.size > MAX_INDEX_BYTES:
                raise tarfile.ReadError(f"it does not begin with {INDEX_NAME}")
            encoded = _open(archive, INDEX_NAME).read()
            state.refuse_newer(msgspec.json.decode(encoded, type=_Versioned).format, source)
            index = msgspec.json.decode(encoded, type=Index)
            if copy.state.name not in index.sha256:
                raise tarfile.ReadError(f"it lacks {copy.state.name}")
            for name, digest in index.sha256.items():
                if not MEMBER_NAME.fullmatch(name):
                    raise tarfile.ReadError(f"{name!r} does not belong in it")
                (path := copy.root / name).parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(_open(archive, name), file)
                sync(path)
                if _digest(path) != digest:
                    raise tarfile.ReadError(f"{name} fails its checksum")
    except (tarfile.TarError, msgspec.DecodeError, EOFError, zlib.error) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise ToolPulseError(
            f"{source} is not a whole ToolPulse backup ({cause}). Nothing was changed."
        ) from None
    return index


class _Versioned(msgspec.Struct):
    format: int


def _open(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    with suppress(KeyError):
        if (member := archive.getmember(name)).isfile() and (content := archive.extractfile(member)):
            return content
    raise tarfile.ReadError(f"it lacks {name}")


def _move_away(layout: Layout) -> Path | None:
    state_files = layout.root.glob(f"{layout.state.name}*")  # with its log
    parts = [part for part in (*state_files, layout.tables, layout.staging) if part.exists()]
    if not parts:
        return None
    kept = layout.snapshots / f"before-restore-{time.time_ns()}"
    kept.mkdir()
    for part in parts:
        part.rename(kept / part.name)
    return kept


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
