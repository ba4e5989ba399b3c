"""`--record`: writes calls to a call log, with their bodies and without their secrets.

It runs in a process of its own, so that no fault or slowness here can reach a call or a page.
"""

import logging
import math
import os
import pickle
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Final

import msgspec

from toolpulse import paths
from toolpulse.calls import ANY_SITE, UNKNOWN, Call
from toolpulse.config import Settings, load_settings
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.mcp.results import STRUCTURED
from toolpulse.incidents.policy import Policy
from toolpulse.profile.masking import SIDES
from toolpulse.profile.readable_masking import ReadableMasker
from toolpulse.spool.folder import OWNER_ONLY_FILE
from toolpulse.spool.follower import Follower
from toolpulse.spool.records import Record
from toolpulse.store.documents import iso

READ_BYTES: Final = 2**20
PAUSE_SECONDS: Final = 0.25

_LABELS: Final = ("agent", "session", "release", "trace_id", "parent_id", "status", "error", "duration_ms")

log = logging.getLogger(__name__)


def open_log(file: Path) -> IO[bytes]:
    """It is added to and never replaced, so that restarts and several servers can share one file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    return open(file, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, OWNER_ONLY_FILE))


class Recording:
    def __init__(self, settings: Settings, file: Path, since: float = 0.0) -> None:
        self._settings, self._file, self._since = settings, file, since
        self._decoder, self._policy = Decoder(settings), Policy(settings)
        self._masker = ReadableMasker(os.urandom(16).hex())
        self._lost = 0

    def take(self, records: Iterable[Record]) -> None:
        for decoded in self._decoder.decode_in_batches(records):
            self._write(decoded)

    def expire(self, now: float) -> None:
        self._write(self._decoder.expire(now))

    def close(self) -> None:
        self._write([*self._decoder.expire(math.inf), *self._decoder.drain()])
        if self._lost:
            log.error("%s lacks %d calls.", self._file, self._lost)

    def _write(self, decoded: Iterable[object]) -> None:
        calls = [each for each in decoded if isinstance(each, Call) and self._is_wanted(each)]
        if not calls:
            return
        try:
            with open_log(self._file) as log_file:
                lines = memoryview(b"".join(msgspec.json.encode(self._entry(call)) + b"\n" for call in calls))
                while lines:
                    lines = lines[log_file.write(lines) :]
        except OSError as error:
            if not self._lost:
                log.error("Cannot write %s: %s. Calls go on, unrecorded.", self._file, error.strerror)
            self._lost += len(calls)

    def _is_wanted(self, call: Call) -> bool:
        """The decoder makes a second call of a new structuredContent, which no agent made."""
        return call.time >= self._since and not call.id.endswith(f".{STRUCTURED}")

    def _entry(self, call: Call) -> dict[str, Any]:
        entry: dict[str, Any] = {"time": iso(call.time), "tool": call.tool, "host": call.host}
        entry |= {name: getattr(call, name) for name in _LABELS} | {"probe": call.probe or None}
        if call.environment != self._settings.environment or "environment" in self._settings.model_fields_set:
            entry["environment"] = call.environment
        keeps_bodies = not self._policy.rule(call.tool).shape_only
        if call.is_plain_http and keeps_bodies:
            entry |= {"method": call.method, "url": call.url}
            if call.tool == ANY_SITE or call.tool.startswith(f"{call.method} {call.host}/"):
                del (
                    entry["tool"],
                    entry["host"],
                )  # a learned name may yet change, so the reader learns its own
        entry = {name: value for name, value in entry.items() if value is not None}
        return entry | self._bodies(call) if keeps_bodies else entry

    def _bodies(self, call: Call) -> dict[str, Any]:
        self._masker.mask(call)
        bodies: dict[str, Any] = {
            side: body for side in SIDES if (body := getattr(call, side)) is not UNKNOWN
        }
        if call.tool == ANY_SITE:
            bodies.pop("request", None)  # it only repeats the URL
        masked = {
            side: sorted({at or paths.WHOLE_BODY for of, at in call.masked if of == side}) for side in SIDES
        }
        return bodies | ({"masked": {side: at for side, at in masked.items() if at}} if call.masked else {})


def follow_spool(settings: Settings, file: Path, since: float, stop: threading.Event) -> None:
    """For `run` and `capture`. Calls from before `since` are those of an earlier run."""
    recording, follower = Recording(settings, file, since), Follower(settings.data_dir / "spool")
    while True:
        is_last = stop.is_set()
        recording.take(follower.read(READ_BYTES))
        follower.release(follower.cursors())
        if follower.is_caught_up:
            if is_last:
                break
            recording.expire(time.time())
            stop.wait(PAUSE_SECONDS)
    recording.close()
    follower.close()


def follow_pipe(pipe: IO[bytes], file: Path, config: Path | None) -> None:
    """For `mcp`, whose relay sends a copy of each record."""
    recording = Recording(load_settings(config), file)
    for record in _records(pipe):
        recording.take([record])
    recording.close()


def _records(pipe: IO[bytes]) -> Iterator[Record]:
    while True:
        try:
            yield pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            return
