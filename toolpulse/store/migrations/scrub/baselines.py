"""Scrubs the monitor's checkpoints, so that they hold what today's rules would have counted.

A tool's checkpoint is a vocabulary of fields and of signals, whose cells number the columns of its counts.
"""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np
import zstandard

from toolpulse.redact import REDACTED
from toolpulse.store.migrations.scrub.leaks import Leaks, Place, ToolLeaks
from toolpulse.store.migrations.scrub.records import Scrubber, scrubbed_json
from toolpulse.store.sqlite import checkpoints

_STREAM: Final = "stream "
_ROW: Final = "row "
_MONITOR: Final = "monitor"


class _Cut(NamedTuple):
    """The cells of one enum."""

    seen: int  # counts the calls that showed any of its values
    kept: list[int]
    dropped: list[int]


def vocabularies(db: sqlite3.Connection) -> Iterator[tuple[str, Place, list[str]]]:
    """Each tool's fields with their enum values, which may be older than any stored row."""
    for space in checkpoints.namespaces(db, _STREAM):
        vocabulary = _unpacked(checkpoints.get(db, space, "vocabulary"))
        values = {
            field: list(cells) for _, field, aspect, _, cells in vocabulary["signals"] if aspect == "value"
        }
        for field in vocabulary["fields"]:
            if field["root"] in ("request", "response"):
                yield _tool(space), _place(field), values.get(field["id"], [])


def scrub(db: sqlite3.Connection, leaks: Leaks) -> None:
    for space in checkpoints.namespaces(db, _STREAM):
        _scrub_stream(db, space, leaks)
    if blob := checkpoints.get(db, _MONITOR, "pipeline"):
        checkpoints.put(db, _MONITOR, "pipeline", _packed(Scrubber(leaks).record(_unpacked(blob))))
    if blob := checkpoints.get(db, _MONITOR, "decoder"):
        checkpoints.put(db, _MONITOR, "decoder", scrubbed_json(blob.decode(), leaks).encode())


def _scrub_stream(db: sqlite3.Connection, space: str, all_leaks: Leaks) -> None:
    tool, blobs = _tool(space), dict(checkpoints.items(db, space))
    leaks, vocabulary, saved = all_leaks.of(tool), _unpacked(blobs["vocabulary"]), _unpacked(blobs["state"])
    fields = vocabulary["fields"]
    enums = {
        number: _place(fields[field])
        for number, field, aspect, *_ in vocabulary["signals"]
        if aspect == "value"
    }
    cuts = dict(_cut_enums(vocabulary, enums, leaks))

    scrubber = Scrubber(all_leaks, enums)
    state = saved["state"] = scrubber.record(saved["state"])
    for name, blob in saved["detectors"].items():
        detector = scrubber.record(msgspec.msgpack.decode(blob), tool)
        if "runs" in detector:  # evidence that is still gathering, by signal and outcome
            detector["runs"] = {key: run for key, run in detector["runs"].items() if key[0] not in cuts}
        saved["detectors"][name] = msgspec.msgpack.encode(detector)
    for field in fields:
        side, path = _place(field)
        if (hidden := leaks.path(side, path, REDACTED)) != path:  # as if it had been folded into `*`
            field["path"], field["retired"] = hidden, field["retired"] or state["clock"]
            saved["ledger"]["aliased"].append(field["id"])

    changed = {}
    if cuts:
        for name in ("window", "lifetime"):
            kind, shape, data = state[name]
            state[name] = [kind, shape, _cut_counts(data, kind, cuts, vocabulary["width"])]
        for key in filter(lambda key: key.startswith(_ROW), blobs):
            *about, shares = msgspec.msgpack.decode(blobs[key])
            changed[key] = msgspec.msgpack.encode(
                [*about, _cut_counts(shares, "<f2", cuts, vocabulary["width"])]
            )
    checkpoints.put_many(db, space, changed | {"vocabulary": _packed(vocabulary), "state": _packed(saved)})


def _cut_enums(vocabulary: Any, enums: dict[int, Place], leaks: ToolLeaks) -> Iterator[tuple[int, _Cut]]:
    """Gives secret values their placeholders. The monitor frees such cells once it finds them empty."""
    for number, place in enums.items():
        signal, hidden = vocabulary["signals"][number], leaks.values.get(place, {})
        _, field, _, seen, cells = signal
        afresh = place in leaks.uncertain
        if dropped := [cell for value, cell in cells.items() if afresh or value in hidden]:
            signal[-1] = {hidden.get(value, value): cell for value, cell in cells.items()}
            if afresh:
                vocabulary["fields"][field]["texts"] = 0  # on trial as an enum again
            yield number, _Cut(seen, [cell for cell in cells.values() if cell not in dropped], dropped)


def _cut_counts(data: bytes, kind: str, cuts: dict[int, _Cut], width: int) -> bytes:
    old = np.frombuffer(data, kind)
    counts = np.zeros(max(width, len(old)), kind)
    counts[: len(old)] = old
    for cut in cuts.values():
        counts[cut.dropped] = 0
        counts[cut.seen] = min(counts[cut.seen], counts[cut.kept].sum())
    return counts[: len(old)].tobytes()


def _tool(space: str) -> str:
    return str(json.loads(space.removeprefix(_STREAM))[0])


def _place(field: dict[str, Any]) -> Place:
    return field["root"], tuple(field["path"])


def _unpacked(blob: bytes | None) -> Any:
    return msgspec.msgpack.decode(zstandard.decompress(blob or b""))


def _packed(value: Any) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(value), 1)
