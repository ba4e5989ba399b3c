"""Pinned listings: snapshots in the folder of baselines, against which a server's listing is held."""

import json
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Final, Literal, TypeVar

import msgspec

from toolpulse.decode.content.jsontext import too_deep
from toolpulse.decode.context import Context
from toolpulse.decode.digests import digest
from toolpulse.decode.mcp.definitions import Definition, define
from toolpulse.decode.mcp.messages import Message, Peer
from toolpulse.decode.recent import Recent
from toolpulse.errors import ToolPulseError
from toolpulse.redact import REDACTED, is_secret_key, scrub_text

PIN_SUFFIX: Final = ".listing.json"
MAX_FILE_BYTES: Final = 256 * 2**20
REMEMBERED_FILES: Final = 256
REMEMBERED_TOOLS: Final = 10_000

_FREE_TEXT: Final = frozenset({"description", "title", "default", "examples", "example", "$comment"})
_SAMPLES: Final = ("default", "examples", "example")
_LISTED: Final = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")

Content = TypeVar("Content")


class _Pin(msgspec.Struct):
    toolpulse_snapshot: Literal[1]
    name: str
    tools: list[Message]


class PinnedListing(msgspec.Struct, frozen=True):
    id: str
    server: str
    definitions: dict[str, Definition]  # by the tool's own name


class Pins:
    """Holds an audience's first listing against the pin, and so again whenever the pin changes."""

    def __init__(self, context: Context, saved: dict[str, str]) -> None:
        self._folder = context.settings.detection.baselines
        self._applied = saved
        self._scrubbed: Recent[str] = Recent(REMEMBERED_TOOLS)

    def note(self, peer: Peer, audience: str, tools: Mapping[str, Message]) -> None:
        """A pin has no secrets, so a tool is compared with it as it would be saved."""
        if self.due(peer, audience):
            for name, tool in tools.items():
                self._scrubbed.put(digest(audience, name), define(scrubbed_tool(tool)).id)

    def take(
        self, peer: Peer, audience: str, listing: Mapping[str, Definition]
    ) -> dict[str, Definition] | None:
        """What a whole listing should have been, if it has not been held against this pin yet."""
        if (pin := self.due(peer, audience)) is None:
            return None
        self._applied[audience] = pin.id
        # A server lists no outputSchema to a client that is too old for one.
        is_structured = any(each.output_schema for each in listing.values())
        pinned = {}
        for own_name, definition in pin.definitions.items():
            name = peer.tool(own_name)
            if name in listing and self._scrubbed.pop(digest(audience, name)) == definition.id:
                definition = listing[name]
            elif not is_structured:
                definition = msgspec.structs.replace(definition, facts=definition.facts | {"response": {}})
            pinned[name] = definition
        return pinned

    def dump(self, audiences: Container[str]) -> dict[str, str]:
        self._applied = {key: pin for key, pin in self._applied.items() if key in audiences}
        return self._applied

    def due(self, peer: Peer, audience: str) -> PinnedListing | None:
        for file in pin_files(self._folder):
            with suppress(ToolPulseError):  # the monitor's rules report a bad file
                if (pin := load_pin(file)).server == peer.server:
                    return None if self._applied.get(audience) == pin.id else pin
        return None


def pin_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"*{PIN_SUFFIX}"))


def pin_file(folder: Path, server: str) -> Path:
    return folder / (re.sub(r"[^\w.-]+", "_", server).strip("_.") + PIN_SUFFIX)


def load_pin(file: Path) -> PinnedListing:
    try:
        stat = file.stat()
    except OSError as error:
        raise ToolPulseError(f"{file}: cannot read it: {error.strerror}") from None
    return _load_pin(file, stat.st_mtime_ns, stat.st_size)


@lru_cache(REMEMBERED_FILES)
def _load_pin(file: Path, *_: int) -> PinnedListing:
    pin = read_snapshot(file, _Pin)
    named = {tool["name"]: define(tool) for tool in pin.tools if isinstance(tool.get("name"), str)}
    return PinnedListing(digest({name: each.id for name, each in named.items()}), pin.name, named)


def read_snapshot(file: Path, content: type[Content]) -> Content:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolPulseError(f"{file}: larger than {MAX_FILE_BYTES >> 20} MiB")
        document = json.loads(file.read_bytes())
        if not isinstance(document, dict) or "toolpulse_snapshot" not in document:
            raise ValueError("it lacks the key toolpulse_snapshot")
        if too_deep(document.get("tools")):
            raise ValueError("its listing is too deep")
        return msgspec.convert(document, content)
    except OSError as error:
        raise ToolPulseError(f"{file}: cannot read it: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ToolPulseError(f"{file} is not a snapshot that `toolpulse snapshot` wrote: {error}") from None


def scrubbed_tool(tool: Message) -> Message:
    """A tool's entry in a listing, fit to save. Only free text and sample values can hold a secret."""
    return {key: _scrubbed(tool[key], key in _FREE_TEXT, False) for key in _LISTED if key in tool}


def _scrubbed(value: Any, is_free: bool, is_secret: bool) -> Any:
    if isinstance(value, list):
        return [_scrubbed(item, is_free, is_secret) for item in value]
    if isinstance(value, dict):
        return {
            key: _scrubbed(item, key in _FREE_TEXT, is_secret_key(key) or (is_secret and key in _SAMPLES))
            for key, item in value.items()
        }
    if isinstance(value, str) and is_free and value:
        return REDACTED if is_secret else scrub_text(value)
    return value
