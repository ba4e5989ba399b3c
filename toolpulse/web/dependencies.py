"""What routes may ask for: `def page(settings: CurrentSettings, db: Database)`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

from fastapi import Depends, Request

from toolpulse.config import Settings
from toolpulse.store.state import connect


def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


CurrentSettings = Annotated[Settings, Depends(_settings)]


def _database(settings: CurrentSettings) -> Iterator[sqlite3.Connection]:
    with closing(connect(settings.data_dir)) as db:
        yield db


Database = Annotated[sqlite3.Connection, Depends(_database)]
