"""The state of ToolPulse itself, and the time that charts end at."""

import sqlite3
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgspec
from fastapi import Response

from toolpulse.alerts import status as delivery
from toolpulse.alerts.routing import Routing
from toolpulse.capture.proxy_setup.bypass import is_bypassed
from toolpulse.config import Settings
from toolpulse.findings import RANK, ToolStatus
from toolpulse.store.documents import iso
from toolpulse.store.sqlite import incidents, tools
from toolpulse.web import health
from toolpulse.web.api.routing import answer, api_router
from toolpulse.web.dependencies import CurrentSettings, Database

router = api_router()


@dataclass(frozen=True)
class OwnStatus:
    monitor_running: bool
    bypassed: bool
    latest_call: float | None
    present: float
    channels: list[delivery.ChannelStatus]  # those that are set up


def own_status(db: sqlite3.Connection, settings: Settings, statuses: list[ToolStatus]) -> OwnStatus:
    configured = Routing(settings).channels
    return OwnStatus(
        monitor_running=time.time() - health.heartbeat(db) < health.SILENCE_SECONDS,
        bypassed=is_bypassed(settings.data_dir),
        latest_call=max((status.last_seen for status in statuses), default=None),
        present=tools.present(statuses),
        channels=[each for each in delivery.channels(db, configured) if each.channel in configured],
    )


def delivery_document(record: delivery.Delivery | delivery.ChannelStatus) -> dict[str, Any]:
    plain = msgspec.structs.asdict(record)
    return {key: iso(value) if value and key.endswith("_at") else value for key, value in plain.items()}


@router.get("/status")
def status(db: Database, settings: CurrentSettings) -> Response:
    statuses = tools.load_all(db)
    found = own_status(db, settings, statuses)
    severities = Counter(incident.severity for incident in incidents.load_open(db))
    return answer(
        {
            "monitor_running": found.monitor_running,
            "bypassed": found.bypassed,
            "latest_call_at": found.latest_call and iso(found.latest_call),
            "tools": len(statuses),
            "open_incidents": {severity: severities[severity] for severity in RANK},
            "channels": [delivery_document(each) | {"failing": each.failing} for each in found.channels],
        }
    )
