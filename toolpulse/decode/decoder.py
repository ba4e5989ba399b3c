"""The one way from records to calls."""

import json
import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Final

import msgspec

from toolpulse.config.settings import Settings
from toolpulse.decode.context import Context
from toolpulse.decode.duplicates import DuplicateFilter
from toolpulse.decode.http import decoder as http
from toolpulse.decode.interfaces import Decoded, RecordDecoder, Stateful
from toolpulse.decode.labels import MAX_LABEL, label, shorten
from toolpulse.decode.naming.namer import Namer
from toolpulse.decode.naming.templates import Templates
from toolpulse.decode.openapi.operations import Apis
from toolpulse.decode.registry import DECODERS, PROTOCOLS
from toolpulse.errors import ToolPulseError
from toolpulse.spool.records import Record

BATCH_SECONDS: Final = 0.25
STATE_VERSION: Final = 1

logger = logging.getLogger(__name__)


class _State(msgspec.Struct):
    version: int
    templates: msgspec.Raw = msgspec.Raw()
    parts: msgspec.Raw = msgspec.Raw()


class Decoder:
    def __init__(self, settings: Settings, state: bytes | None = None) -> None:
        """`state` is an earlier `dump`."""
        counts: Counter[tuple[str, str]] = Counter()
        try:
            saved = msgspec.json.decode(state, type=_State) if state else _State(STATE_VERSION)
            if saved.version > STATE_VERSION:
                raise ToolPulseError("This data folder was written by a newer ToolPulse. Upgrade to use it.")
            self._templates = Templates(counts, bytes(saved.templates))
            parts: dict[str, Any] = json.loads(bytes(saved.parts) or b"{}")
        except ValueError as error:
            raise ToolPulseError(f"The saved tool names in the data folder are damaged: {error}") from error
        namer = Namer(settings.decode.tools, self._templates, Apis(settings.decode.openapi))
        self.context = context = Context(settings, namer, counts)
        protocols = {name: build(context, parts.get(f"http/{name}")) for name, build in PROTOCOLS.items()}
        exchanges = http.HttpDecoder(context, protocols, parts.get("http"))
        decoders = {kind: build(context, parts.get(kind)) for kind, build in DECODERS.items()}
        self._decoders = decoders | dict.fromkeys(http.KINDS, exchanges)
        self._parts: dict[str, Stateful] = {"http": exchanges, **decoders}
        self._parts |= {f"http/{name}": protocol for name, protocol in protocols.items()}
        # Stored checkpoints have this part under the key "twins".
        self._duplicates = self._parts["twins"] = DuplicateFilter(settings.environment, parts.get("twins"))

    def add_kind(self, kind: str, decoder: RecordDecoder) -> None:
        """For records that never lie in a spool. The decoder keeps no state."""
        self._decoders[kind] = decoder

    def decode(self, records: Iterable[Record]) -> list[Decoded]:
        """Never raises: a record that can't be decoded is counted."""
        decoded: list[Decoded] = []
        for record in records:
            decoder = self._decoders.get(record.kind)
            if decoder is None:
                self.context.count("dropped", "unknown_kind")
                continue
            try:
                decoded.extend(decoder.decode(record))
            except Exception as error:
                self._failed(error)
        return self._without_duplicates(decoded, time.time())

    def decode_in_batches(self, records: Iterable[Record]) -> Iterator[list[Decoded]]:
        """Each fits in memory, however its records swell: parsing takes time in proportion to size."""
        remaining = iter(records)

        def for_a_while() -> Iterator[Record]:
            deadline = time.thread_time() + BATCH_SECONDS
            while time.thread_time() < deadline and (record := next(remaining, None)):
                yield record

        for first in remaining:
            yield self.decode(chain([first], for_a_while()))

    def expire(self, now: float) -> list[Decoded]:
        """Give up on unanswered requests and endless streams."""
        decoded: list[Decoded] = []
        for part in self._parts.values():
            try:
                decoded.extend(part.expire(now))
            except Exception as error:
                self._failed(error)
        return self._without_duplicates(decoded, now)

    def drain(self) -> list[Decoded]:
        """The calls that wait for a duplicate. `dump` lacks their bodies, so take them before stopping."""
        return self._duplicates.drain()

    def dump(self) -> bytes:
        """Learned templates and pending pairings, to commit together with the spool's cursors."""
        parts = {name: state for name, part in self._parts.items() if (state := part.dump()) is not None}
        return b'{"version":%d,"templates":%b,"parts":%b}' % (
            STATE_VERSION,
            self._templates.dump(),
            msgspec.json.encode(parts),
        )

    def take_counts(self) -> Counter[tuple[str, str]]:
        """What was dropped or skipped since the last time, by group and reason."""
        counts = self.context.counts.copy()
        self.context.counts.clear()
        return counts

    def take_aliases(self) -> list[tuple[str, str]]:
        """Old and new names of the tools folded since the last time. A new name may itself fold later."""
        aliases, self._templates.aliases = self._templates.aliases, []
        return [(_as_on_calls(old), _as_on_calls(new)) for old, new in aliases]

    def result_form(self, tool: str) -> str:
        """How the results of an MCP tool are read. See `ReadAs`."""
        return next(filter(None, (form_of(tool) for form_of in self.context.result_forms)), "result")

    def forget(self, tool: str) -> None:
        self._templates.forget(tool)
        for part in self._parts.values():
            part.forget(tool)

    def _without_duplicates(self, decoded: list[Decoded], now: float) -> list[Decoded]:
        return self._duplicates.filter(decoded, now)

    def _failed(self, error: Exception) -> None:
        self.context.count("dropped", "bad_record")
        # Only the type, since the message may quote a body.
        logger.debug("A record could not be decoded: %s", type(error).__name__)


def _as_on_calls(name: str) -> str:
    return label(shorten(name, MAX_LABEL)) or name
