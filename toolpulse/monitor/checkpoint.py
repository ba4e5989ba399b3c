"""Saves and loads the monitor's memory, so that a restart carries on as if there had been none."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any, Final, TypeVar

import msgspec
import numpy as np
import zstandard

from toolpulse.baseline.history import History, Row
from toolpulse.detect.detection import Detection, DetectionState
from toolpulse.detect.detectors import DETECTORS
from toolpulse.monitor.rules import Rules
from toolpulse.monitor.tool import Tool, Usage
from toolpulse.profile.vocabulary import Vocabulary
from toolpulse.store.sqlite import checkpoints

MONITOR: Final = "monitor"
PIPELINE: Final = "pipeline"
DECODER: Final = "decoder"
CURSORS: Final = "cursors"
_TOOL: Final = "stream "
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
    state: DetectionState
    usage: Usage
    detectors: dict[str, bytes]


def namespace(tool: str, environment: str) -> str:
    return _TOOL + json.dumps([tool, environment])


def of(tool: Tool) -> Blobs:
    """What has changed since the last time. The caller must write it."""
    detection, vocabulary = tool.detection, tool.detection.profiler.vocabulary
    state = msgspec.structs.replace(detection.state, call_pattern=detection.state.call_pattern.for_saving())
    detectors = {name: msgspec.msgpack.encode(d, enc_hook=_pack) for name, d in detection.detectors.items()}
    blobs: Blobs = {"state": encode(_Saved(state, tool.usage, detectors))}
    if tool.saved_vocabulary != vocabulary.version:
        blobs["vocabulary"], tool.saved_vocabulary = encode(vocabulary), vocabulary.version
    for start, row in detection.history.unsaved_rows().items():
        blobs[f"{_ROW}{start:.0f}"] = msgspec.msgpack.encode(row) if row else None
    detection.history.mark_saved()
    return blobs


def write(db: sqlite3.Connection, space: str, blobs: Blobs) -> None:
    checkpoints.put_many(db, space, {key: blob for key, blob in blobs.items() if blob is not None})
    checkpoints.delete(db, space, [key for key, blob in blobs.items() if blob is None])


def load_tools(db: sqlite3.Connection, rules: Rules) -> Iterator[Tool]:
    read_row = msgspec.msgpack.Decoder(Row).decode
    for space in checkpoints.namespaces(db, _TOOL):
        blobs = dict(checkpoints.items(db, space))
        saved, vocabulary = decode(blobs["state"], _Saved), decode(blobs["vocabulary"], Vocabulary)
        history = History([read_row(blob) for key, blob in blobs.items() if key.startswith(_ROW)])
        detectors = {
            kind.name: msgspec.msgpack.decode(saved.detectors[kind.name], type=kind, dec_hook=_unpack)
            for kind in DETECTORS
            if kind.name in saved.detectors
        }
        tool = Tool(Detection(saved.state, vocabulary, history, detectors), saved.usage, rules)
        tool.saved_vocabulary = 0
        yield tool
