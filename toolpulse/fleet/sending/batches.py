"""What travels in the streams: one sender's decoded and masked calls for one partition, as compressed JSON.

A sender sees only part of the traffic. So it leaves two steps of decoding to the partition's owner: learning
the names of REST tools, and dropping a call's second report.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final

import msgspec
import zstandard

from toolpulse.calls import UNKNOWN, Call, Condition
from toolpulse.config import Settings
from toolpulse.decode.context import Context
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.interfaces import Decoded, RecordDecoder
from toolpulse.decode.labels import label
from toolpulse.decode.naming.namer import Address, Namer, parse_address
from toolpulse.decode.naming.templates import Templates, tool_name
from toolpulse.probe_runs import ProbeRun
from toolpulse.spool.records import Record

FORMAT: Final = 2
KIND: Final = "fleet_batch"
BATCH_BYTES: Final = 512 * 1024  # before compression; a larger call goes on its own
MAX_PACKED_BYTES: Final = 2**20 - 4096  # with its headers, within a NATS server's default `max_payload`

# Stand for a REST call's path. No real name ends so, since a segment with a space counts as an id.
_ANSWERED: Final = "{to be named}"
_FAILED: Final = "{to be named, failed}"

Counts = Mapping[tuple[str, str], int]


class _Sent(msgspec.Struct, array_like=True, gc=False):
    call: Call
    knows_request: bool
    knows_response: bool


class _Batch(msgspec.Struct):
    calls: list[_Sent]
    conditions: list[Condition]
    counts: list[tuple[str, str, int]]  # of what the sender dropped or skipped
    probe_runs: list[ProbeRun] = []


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Batch).decode


class _HostNamer(Namer):
    def tool(self, method: str, address: Address, succeeded: bool, answer: Any) -> str:
        unnamed = tool_name(method, address.host, [_ANSWERED if succeeded else _FAILED])
        return self.by_rule(method, address) or unnamed


class SenderDecoder(Decoder):
    def __init__(self, settings: Settings, state: bytes | None) -> None:
        super().__init__(settings, state)
        self.context.namer = _HostNamer(settings.decode.tools, Templates(self.context.counts))

    def _without_duplicates(self, decoded: list[Decoded], now: float) -> list[Decoded]:
        return decoded


class BatchDecoder(RecordDecoder):
    def __init__(self, context: Context) -> None:
        self._context = context

    def decode(self, record: Record) -> Iterator[Decoded]:
        batch = _decode(zstandard.decompress(record.response))
        for group, reason, count in batch.counts:
            self._context.counts[group, reason] += count
        for sent in batch.calls:
            call = sent.call
            call.request = call.request if sent.knows_request else UNKNOWN
            call.response = call.response if sent.knows_response else UNKNOWN
            if call.tool.endswith((_ANSWERED, _FAILED)) and call.url and call.method:
                facts = (parse_address(call.url), call.tool.endswith(_ANSWERED), call.response)
                call.tool = label(self._context.namer.tool(call.method, *facts)) or call.tool
            yield call
        yield from batch.probe_runs
        yield from batch.conditions


def pack(items: Iterable[Decoded], counts: Counts) -> Iterator[bytes]:
    """Messages that NATS will take. The calls must be masked already."""
    parts: defaultdict[type, list[msgspec.Raw]] = defaultdict(list)
    tally, size = [(*key, count) for key, count in counts.items()], 0
    for item in items:
        encoded = _encoded(item) if isinstance(item, Call) else _encode(item)
        if isinstance(item, Call) and len(encoded) > BATCH_BYTES and not _fits(encoded):
            item.request, item.response, item.skipped = UNKNOWN, UNKNOWN, "too_large"
            item.parses = None
            encoded = _encoded(item)
            tally.append(("bodies_skipped", item.skipped, 1))
        if size and size + len(encoded) > BATCH_BYTES:
            yield _packed(parts, [])
            parts, size = defaultdict(list), 0
        parts[type(item)].append(msgspec.Raw(encoded))
        size += len(encoded)
    if size or tally:
        yield _packed(parts, tally)


def unpacked_size(message: bytes) -> int:
    try:
        return max(zstandard.frame_content_size(message), len(message))
    except zstandard.ZstdError:  # decoding will count it
        return len(message)


def _encoded(call: Call) -> bytes:
    knows = (call.request is not UNKNOWN, call.response is not UNKNOWN)
    return _encode(_Sent(call, *knows))


def _fits(encoded: bytes) -> bool:
    return len(zstandard.compress(encoded, 1)) < MAX_PACKED_BYTES * 0.9


def _packed(parts: Mapping[type, list[msgspec.Raw]], counts: list[Any]) -> bytes:
    lists = {"calls": parts[Call], "conditions": parts[Condition], "probe_runs": parts[ProbeRun]}
    return zstandard.compress(_encode(lists | {"counts": counts}), 1)
