"""The web server. It shares only the store with the monitor, so it still answers when that is down."""

import logging
import socket
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from http import HTTPStatus
from importlib.metadata import version
from typing import Final

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from toolpulse.config import Settings
from toolpulse.config.urls import is_loopback
from toolpulse.errors import ToolPulseError
from toolpulse.web import auth
from toolpulse.web.pages import unknown
from toolpulse.web.routers import ROUTERS

DRAIN_SECONDS: Final = 5

log = logging.getLogger(__name__)


def create_app(settings: Settings) -> FastAPI:
    # FastAPI's own documentation pages need no token and load scripts from a CDN.
    app = FastAPI(title="ToolPulse", version=version("toolpulse"), openapi_url=None, redirect_slashes=False)
    app.state.settings = settings
    app.state.started = time.monotonic()
    app.add_exception_handler(ToolPulseError, _bad_request)
    app.add_exception_handler(HTTPStatus.NOT_FOUND, unknown.answer)
    for router in ROUTERS:
        app.include_router(router)
    return app


def serve(settings: Settings, sock: socket.socket, stop: threading.Event) -> None:
    """Serves on a bound socket until `stop` is set, then finishes the requests in flight.

    It works in any thread, and leaves signals to its caller.
    """
    host = sock.getsockname()[0]
    if not is_loopback(host):  # what the socket is bound to decides whether tokens are needed
        settings = settings.model_copy(update={"web": settings.web.model_copy(update={"host": host})})
    if problem := auth.lockout(settings.web):
        log.warning("%s", problem)
    config = uvicorn.Config(
        create_app(settings),
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    _Server(config, stop).run([sock])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stop: threading.Event) -> None:
        super().__init__(config)
        self._stop = stop

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stop.is_set()


def _bad_request(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, HTTPStatus.BAD_REQUEST)
