"""Makes a worker reach tools as readily as their own clients do."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

# Threads are started as needed. With asyncio's few, one name that resolves slowly holds up all the others.
_LOOKUPS_AT_ONCE = 256
# Before a host's next address is tried as well, as RFC 8305 advises. Its first may never answer.
_NEXT_ADDRESS_SECONDS = 0.25


def configure(loop: asyncio.AbstractEventLoop) -> None:
    loop.set_default_executor(ThreadPoolExecutor(_LOOKUPS_AT_ONCE, "toolpulse-lookup"))
    racing = partial(loop.create_connection, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
    loop.create_connection = racing  # type: ignore[method-assign]
