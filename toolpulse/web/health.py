"""`/healthz`: whether the monitor is at work. It needs no token, so it tells nothing else."""

import sqlite3
import time
from contextlib import closing
from http import HTTPStatus
from typing import Final

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from toolpulse.errors import ToolPulseError
from toolpulse.store.sqlite import counters
from toolpulse.store.state import connect
from toolpulse.web.dependencies import CurrentSettings

# The monitor memberships every 5 s. It gets as long to start as it may stay silent.
SILENCE_SECONDS: Final = 60

router = APIRouter()


@router.get("/healthz")
@router.head("/healthz", include_in_schema=False)
def healthz(request: Request, settings: CurrentSettings) -> JSONResponse:
    try:
        with closing(connect(settings.data_dir)) as db:
            status = monitor_state(request, db)
    except (ToolPulseError, sqlite3.Error):
        status = "store_unreadable"
    code = HTTPStatus.OK if status in ("ok", "starting") else HTTPStatus.SERVICE_UNAVAILABLE
    return JSONResponse({"status": status}, code)


def heartbeat(db: sqlite3.Connection) -> float:
    """When the monitor last showed life, or 0 if it never has."""
    return counters.read_gauges(db).get("heartbeat", {}).get("", 0.0)


def monitor_state(request: Request, db: sqlite3.Connection) -> str:
    if time.time() - heartbeat(db) < SILENCE_SECONDS:
        return "ok"
    return "starting" if time.monotonic() - request.app.state.started < SILENCE_SECONDS else "monitor_down"
