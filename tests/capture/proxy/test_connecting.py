import asyncio
import contextlib
import socket
import sys
import threading

import pytest

from toolpulse.capture.proxy import connecting


def addresses_of(*servers):
    return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", server.getsockname()) for server in servers]


async def peer_of(host):
    _, writer = await asyncio.wait_for(asyncio.open_connection(host, 80), 20)
    with contextlib.closing(writer):
        return writer.get_extra_info("peername")


def run(coroutine):
    with asyncio.Runner() as runner:
        connecting.configure(runner.get_loop())
        return runner.run(coroutine)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, which ignores callers past the backlog")
def test_a_host_whose_first_address_never_answers_is_reached_at_its_second(monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
        socket.create_server(("127.0.0.1", 0)) as tool,
    ):
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: addresses_of(full, tool))
        assert run(peer_of("tool.test")) == tool.getsockname()


def test_a_name_that_resolves_slowly_holds_up_no_other(monkeypatch):
    resolved = threading.Event()

    def resolve(host, *_):
        if host == "slow.test":
            resolved.wait(60)
        return addresses_of(tool)

    async def call():
        slow = asyncio.gather(*(asyncio.get_running_loop().getaddrinfo("slow.test", 80) for _ in range(40)))
        await asyncio.sleep(0)
        try:
            return await peer_of("quick.test")
        finally:
            resolved.set()
            await slow

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with socket.create_server(("127.0.0.1", 0)) as tool:
        assert run(call()) == tool.getsockname()
