"""A short-lived DuckDB connection to the views."""

import re
import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final, Self, TypeVar

import duckdb

from toolpulse.errors import ToolPulseError
from toolpulse.store import state
from toolpulse.store.layout import Layout
from toolpulse.store.parquet import catalog
from toolpulse.store.parquet.files import Files
from toolpulse.store.parquet.tables import TABLES
from toolpulse.store.views.database import literal, seed

ATTEMPTS: Final = 5
# DuckDB names no file, and has no class of error, for most damage inside one.
_SIGNS_OF_DAMAGE: Final = re.compile(r"parquet|zstd|thrift|TProtocol|TTransport|out of buffer", re.IGNORECASE)
_MISTAKES: Final = (duckdb.ParserException, duckdb.CatalogException, duckdb.ConversionException)

Result = TypeVar("Result")


class Reader:
    """A context manager, for one thread. `db` is the SQLite state beside the views."""

    db: sqlite3.Connection

    def __init__(self, data_dir: Path) -> None:
        self.layout = Layout(data_dir)

    def __enter__(self) -> Self:
        with ExitStack() as held:
            self.db = held.enter_context(closing(state.connect(self.layout.root)))
            self._files = Files(self.db, self.layout)
            spill = held.enter_context(TemporaryDirectory(prefix="toolpulse-"))
            self._duck = held.enter_context(
                duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": spill})
            )
            self._duck.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            if not self._files.are_published():
                self._refresh(rebuild=False)
            try:
                self._attach()
            except duckdb.Error:
                self._refresh(rebuild=True)
                self._attach()
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def rows(self, query: str, values: Mapping[str, object] | None = None) -> list[tuple[Any, ...]]:
        """Select times with `epoch()`: fetching a timestamp with a time zone would need pytz."""
        return self.run(lambda duck: duck.execute(query, values).fetchall())

    def run(self, work: Callable[[duckdb.DuckDBPyConnection], Result]) -> Result:
        """Runs `work` again if a file was compacted away beneath it, or had to be set aside."""
        for _ in range(ATTEMPTS - 1):
            try:
                return work(self._duck)
            except _MISTAKES:
                raise
            except duckdb.Error as error:
                if not self._mend(error):
                    raise
        return work(self._duck)

    def _attach(self) -> None:
        self._duck.execute(f"ATTACH {literal(self.layout.views)} AS toolpulse (READ_ONLY); USE toolpulse")

    def _refresh(self, *, rebuild: bool) -> None:
        try:
            with self._files.locked():
                self._files.bring_views_up_to_date(rebuild=rebuild)
        except (OSError, sqlite3.OperationalError) as error:
            # On a full disk, slightly old views are far better than none.
            if rebuild or not self.layout.views.exists():
                raise ToolPulseError(f"Cannot build {self.layout.views}: {error}") from error

    def _mend(self, error: duckdb.Error) -> bool:
        """Whether trying again may help."""
        message = str(error)
        disposable = [self.layout.published, *(seed(self.layout, table) for table in TABLES.values())]
        if any(str(path) in message for path in disposable):
            self._refresh(rebuild=True)
            return True
        if str(self.layout.tables) in message:
            with self._files.locked():
                self._files.adopt_strays()
                named = [file for file in catalog.everything(self.db) if file.name in message]
                if any(file.hidden_at is not None for file in named):
                    self._files.sweep(time.time())
                else:
                    self._files.check(named, deeply=True)
            return True
        if type(error) is not duckdb.Error and not _SIGNS_OF_DAMAGE.search(message):
            return False
        damaged = 0
        for file in catalog.live(self.db):
            if self._files.read(file) is None:
                with self._files.locked():
                    damaged += catalog.is_live(self.db, file) and self._files.check([file], deeply=True)
        return damaged > 0
