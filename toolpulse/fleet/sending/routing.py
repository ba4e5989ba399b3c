"""Which partition a tool belongs to. Stored data lies by this rule, so it never changes."""

import re
import zlib
from functools import lru_cache
from typing import Final

PROBING_PARTITION: Final = 0  # its holder runs the probes, and stores their schedule

_NAMED_BY_ADDRESS = re.compile(r"[A-Z][A-Z-]* ([^/ ]*)/")


@lru_cache(maxsize=8192)
def partition_of(tool: str, partitions: int) -> int:
    """By host for a tool that is named after its URL, since a host's paths are learned together.

    Otherwise by its name without its MCP server, since `docs/search` and `search` may report one call.
    """
    address = _NAMED_BY_ADDRESS.match(tool)
    key = address[1] if address else tool.rpartition("/")[2]
    return zlib.crc32(key.encode()) % partitions
