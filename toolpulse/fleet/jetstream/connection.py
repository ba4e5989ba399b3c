"""The connection to NATS, for threads. nats-py is asynchronous, so it runs in a thread of its own."""

import asyncio
import ssl
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Final, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.errors import APIError

from toolpulse.config.fleet import FleetSettings
from toolpulse.errors import ToolPulseError

LONGEST_REQUEST_SECONDS: Final = 5.0
PING_SECONDS: Final = 2  # with two unanswered, a silent server is left for another

Result = TypeVar("Result")


class UnavailableError(ToolPulseError):
    """NATS or the storage did not do what was asked. It may have done it all the same, and may later."""


class Connection:
    """It connects when first used, and again whenever it has to."""

    def __init__(self, settings: FleetSettings) -> None:
        self.settings = settings
        self.url = ", ".join(settings.servers)
        # A request that is lost in an election must leave time to renew the lease.
        self._timeout = min(settings.lease_seconds / 4, LONGEST_REQUEST_SECONDS)
        wants_tls = any(server.startswith("tls:") for server in settings.servers)
        self._tls = _tls_context(settings) if wants_tls else None
        self._client: Client | None = None
        self._complaint: Exception | None = None
        self._connecting = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="nats", daemon=True)
        self._thread.start()

    def run(self, work: Callable[[JetStreamContext], Awaitable[Result]]) -> Result:
        return asyncio.run_coroutine_threadsafe(self._run(work), self._loop).result()

    def close(self) -> None:
        with suppress(Exception):
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result(LONGEST_REQUEST_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _run(self, work: Callable[[JetStreamContext], Awaitable[Result]]) -> Result:
        try:
            return await work((await self._connected()).jetstream(timeout=self._timeout))
        except (nats.errors.Error, OSError) as error:
            # The client tells the real cause, such as a refused permission, only to its callback.
            cause, self._complaint = self._complaint or error, None
            if isinstance(error, APIError):
                raise UnavailableError(f"NATS refused: {error.description or error.code}") from None
            text = str(cause).removeprefix("nats: ") or "timeout"
            raise UnavailableError(f"NATS is unavailable ({text})") from None

    async def _connected(self) -> Client:
        if self._client and self._client.is_connected:
            return self._client
        was_waiting = self._connecting.locked()
        async with self._connecting:
            if not was_waiting:
                await self._close()
                self._client = await self._connect()
        if not (self._client and self._client.is_connected):
            raise nats.errors.NoServersError
        return self._client

    async def _connect(self) -> Client:
        try:
            return await self._open()
        except (nats.errors.Error, OSError):
            if isinstance(self._complaint, BrokenPipeError | ConnectionResetError):
                # A server that refuses us hangs up, and the client's next write can fail before it has read
                # why. A verbose client waits for the verdict first, but is too slow to keep.
                await (await self._open(verbose=True)).close()
            raise

    async def _open(self, verbose: bool = False) -> Client:
        settings, client = self.settings, Client()

        async def note(error: Exception) -> None:
            self._complaint = error

        await client.connect(
            list(settings.servers),
            name="toolpulse",
            error_cb=note,
            verbose=verbose,
            tls=self._tls,
            user=settings.user,
            password=settings.password.get_secret_value().strip() if settings.password else None,
            token=settings.token.get_secret_value().strip() if settings.token else None,
            reconnect_time_wait=0,
            max_reconnect_attempts=1,  # then the next request starts afresh, and none waits in a buffer
            pending_size=8 * 2**20,
            ping_interval=PING_SECONDS,
            max_outstanding_pings=2,
        )
        self._complaint = None
        return client

    async def _close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(nats.errors.Error, OSError):
                await client.close()


def _tls_context(settings: FleetSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
    except OSError as error:
        files = ", ".join(map(str, filter(None, (settings.ca_file, settings.cert_file, settings.key_file))))
        cause = "one is not in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
        raise ToolPulseError(f"Cannot use the fleet's TLS files ({files}): {cause}.") from None
    return context
