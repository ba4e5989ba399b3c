"""Receives the batches that capture on other machines ships, and hands it the shield's rules."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from http import HTTPStatus
from typing import Final

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from toolpulse.capture.ship import batch
from toolpulse.capture.ship.inbox import Inbox, NotNowError
from toolpulse.config import Settings
from toolpulse.decode.content.bodies import media_type
from toolpulse.shield import book
from toolpulse.web import auth

RETRY_AFTER_SECONDS: Final = 2
AT_ONCE: Final = 2  # batches being unpacked and stored; more would only take the threads that pages need

log = logging.getLogger(__name__)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings: Settings = app.state.settings
    with closing(Inbox(settings.data_dir / "spool", settings.spool.max_bytes)) as inbox:
        try:
            inbox.recover()
        except NotNowError as error:
            log.warning("%s", error)
        app.state.inbox, app.state.inbox_turns = inbox, asyncio.Semaphore(AT_ONCE)
        yield


router = APIRouter(dependencies=[Depends(auth.ingest)], lifespan=_lifespan)


@router.post(batch.PATH, include_in_schema=False)
async def batches(request: Request) -> dict[str, int | float | str]:
    if media_type(request.headers) != batch.MEDIA_TYPE:
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send {batch.MEDIA_TYPE}.")
    try:
        body = await _body(request)
        async with request.app.state.inbox_turns:
            return await run_in_threadpool(
                _receive, body, request.app.state.inbox, request.app.state.settings
            )
    except batch.TooLargeError as error:
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error)) from None
    except NotNowError as error:
        wait = {"retry-after": str(RETRY_AFTER_SECONDS)}
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, str(error), wait) from None


@router.get(batch.RULES_PATH, include_in_schema=False)
def rules(request: Request) -> Response:
    content = book.read(request.app.state.settings.data_dir)
    headers = {"etag": f'"{book.edition(content)}"', "cache-control": "no-store"}
    return Response(content, headers=headers, media_type="application/json")


async def _body(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > batch.MAX_BYTES:
        raise batch.TooLargeError
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > batch.MAX_BYTES:
                raise batch.TooLargeError
    except ClientDisconnect:
        raise batch.DamagedError("its sender hung up") from None
    return bytes(body)


def _receive(body: bytes, inbox: Inbox, settings: Settings) -> dict[str, int | float | str]:
    entries = batch.unpack(body)
    new = inbox.accept(entries) if entries else 0
    edition = book.edition(book.read(settings.data_dir))
    return {"received": len(entries), "new": new, "time": time.time(), "shield": edition}
