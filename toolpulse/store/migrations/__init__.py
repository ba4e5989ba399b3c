"""The steps that take a data folder from one format to the next. Each step is a module of this package.

All steps of an upgrade run in order, inside one SQLite transaction and under the folder's files lock. A new
folder goes through them too, with empty tables. A step reads the stored bytes and not today's records, which
will change. Every command imports this package, so a step imports heavy packages only once it has work.
It may stage Parquet files and hide others, which are swapped once the transaction has committed.
"""

import sqlite3
from collections.abc import Callable
from typing import Final

from toolpulse.store.layout import Layout
from toolpulse.store.migrations.one_lifecycle import reshape_checkpoints
from toolpulse.store.migrations.queued_probe_runs import store_queued_probe_runs
from toolpulse.store.migrations.scrub import scrub_secrets

Step = Callable[[sqlite3.Connection, Layout], None]

FORMAT_2: Final[list[Step]] = [scrub_secrets, store_queued_probe_runs, reshape_checkpoints]

# The files in `schema/` are format 1. Entry i takes a folder from format i + 1 to i + 2.
MIGRATIONS: Final[list[list[Step]]] = [FORMAT_2]
