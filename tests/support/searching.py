"""Looks for planted secrets in a folder, through every kind of compression that the store uses."""

import contextlib
import sqlite3

import pyarrow.parquet
import zstandard
from pyarrow.types import is_primitive

from toolpulse.alerts.report import report
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import incidents

ZSTD = b"\x28\xb5\x2f\xfd"
SQLITE = b"SQLite format 3\0"


def contents(folder):
    """Each file's bytes, and also the rows of Parquet files and the unpacked checkpoints."""
    found = {}
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = file.read_bytes()
        found[str(file)] = _unpacked(data).replace(b"\0" * 64, b"\0").decode("latin-1")
        if file.suffix == ".parquet":
            columns = pyarrow.parquet.ParquetFile(file).read().columns
            texts = [
                column.unique() if column.type == "string" else column
                for column in columns
                if not is_primitive(column.type)
            ]
            found[f"rows of {file}"] = repr([column.to_pylist() for column in texts])
        elif data.startswith(SQLITE):
            with contextlib.closing(sqlite3.connect(file)) as db:
                for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
                    cells = (cell for row in db.execute(f"SELECT * FROM {table}") for cell in row)
                    found[f"{table} of {file}"] = repr([_unpacked(cell) for cell in cells])
    return found


def everything(settings):
    """The data folder, and both reports of each incident."""
    places = contents(settings.data_dir)
    with Reader(settings.data_dir) as reader:
        for incident in incidents.load_all(reader.db):
            for vendor in (True, False):
                text = report(reader, incident, settings, for_vendor=vendor)
                places[f"report {incident.id} {vendor}"] = text
    return places


def leaks(secrets, places):
    return [(secret, place) for place, text in places.items() for secret in secrets if secret in text]


def _unpacked(data):
    """With each zstd frame that lies within it, as in a fleet's files or a free page of SQLite."""
    if not isinstance(data, bytes):
        return data
    parts, start = [data], -1
    while (start := data.find(ZSTD, start + 1)) >= 0:
        with contextlib.suppress(zstandard.ZstdError):
            parts.append(_unpacked(zstandard.ZstdDecompressor().decompressobj().decompress(data[start:])))
    return b"\n".join(parts)
