"""Saves and loads the monitor's memory, so that a restart carries on as if there had been none."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any, Final, TypeVar

import msgspec
import numpy as np
import zstandard

from toolpulse.detect.history import History, Row
from toolpulse.detect.registry import DETECTORS
from toolpulse.detect.watch import Watch, WatchState
from toolpulse.monitor.rules import Rules
from toolpulse.monitor.stream import Ledger, Stream
from toolpulse.profile.vocabulary import Vocabulary
from toolpulse.store.sqlite import checkpoints

MONITOR: Final = "monitor"
PIPELINE: Final = "pipeline"
DECODER: Final = "decoder"
CURSORS: Final = "cursors"
_STREAM: Final = "stream "
_ROW: Final = "row "

T = TypeVar("T")
Blobs = dict[str, bytes | None]  # None deletes


def _pack(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else (value.dtype.str, value.shape, value.tobytes())


def _unpack(_: type, packed: Any) -> Any:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


def encode(value: Any) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(value, enc_hook=_pack), 1)


def decode(blob: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zstandard.decompress(blob), type=kind, dec_hook=_unpack)


class _Saved(msgspec.Struct):
    state: WatchState
    ledger: Ledger
    detectors: dict[str, bytes]


def namespace(tool: str, environment: str) -> str:
    return _STREAM + json.dumps([tool, environment])


def take_changes(stream: Stream) -> Blobs:
    watch, vocabulary = stream.watch, stream.watch.profiler.vocabulary
    state = msgspec.structs.replace(watch.state, rhythm=watch.state.rhythm.for_saving())
    detectors = {name: msgspec.msgpack.encode(d, enc_hook=_pack) for name, d in watch.detectors.items()}
    blobs: Blobs = {"state": encode(_Saved(state, stream.ledger, detectors))}
    if stream.saved_vocabulary != vocabulary.version:
        blobs["vocabulary"], stream.saved_vocabulary = encode(vocabulary), vocabulary.version
    for start, row in watch.history.take_changes().items():
        blobs[f"{_ROW}{start:.0f}"] = msgspec.msgpack.encode(row) if row else None
    return blobs


def write(db: sqlite3.Connection, space: str, blobs: Blobs) -> None:
    checkpoints.put_many(db, space, {key: blob for key, blob in blobs.items() if blob is not None})
    checkpoints.delete(db, space, [key for key, blob in blobs.items() if blob is None])


def load_streams(db: sqlite3.Connection, rules: Rules) -> Iterator[Stream]:
    read_row = msgspec.msgpack.Decoder(Row).decode
    for space in checkpoints.namespaces(db, _STREAM):
        blobs = dict(checkpoints.items(db, space))
        saved, vocabulary = decode(blobs["state"], _Saved), decode(blobs["vocabulary"], Vocabulary)
        history = History([read_row(blob) for key, blob in blobs.items() if key.startswith(_ROW)])
        detectors = {
            kind.name: msgspec.msgpack.decode(saved.detectors[kind.name], type=kind, dec_hook=_unpack)
            for kind in DETECTORS
            if kind.name in saved.detectors
        }
        stream = Stream(Watch(saved.state, vocabulary, history, detectors), saved.ledger, rules)
        stream.saved_vocabulary = 0
        yield stream
