"""Sends a test alert the way a real one goes: through routing, an outbox and the dispatcher."""

import sqlite3
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

import msgspec

from toolpulse.alerts import status
from toolpulse.alerts.dispatcher import Dispatcher
from toolpulse.alerts.outbox import Outbox
from toolpulse.alerts.routing import Routing
from toolpulse.alerts.transport import own_proxy_port
from toolpulse.calls import Severity
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.findings import Finding, Incident
from toolpulse.store.state import connect, transaction


def send_test_alert(
    settings: Settings, *, tool: str, severity: Severity, channel: str | None, hold: float, timeout: float
) -> list[status.Delivery]:
    """Triggers an alert, and resolves it after `hold` seconds or on Ctrl-C.

    The outbox is a fresh one. In the data folder's, a running monitor would send the test with its own
    settings, and a failed test would page someone hours later.
    """
    incident = _test_incident(tool, settings.environment, severity)
    _check_heard(Routing(settings), incident, channel)
    with tempfile.TemporaryDirectory(prefix="toolpulse-") as folder:
        proxy = settings.proxy.model_copy(update={"port": own_proxy_port(settings)})
        settings = settings.model_copy(update={"data_dir": Path(folder), "proxy": proxy})
        with closing(connect(settings.data_dir)) as db:
            try:
                _send(db, incident, settings, channel, timeout)
                if any(sent.state == "delivered" for sent in status.deliveries(db, incident.id)):
                    time.sleep(hold)
            finally:
                ended = msgspec.structs.replace(incident, resolved_at=time.time())
                _send(db, ended, settings, channel, timeout)
            return status.deliveries(db, incident.id)


def _send(
    db: sqlite3.Connection, incident: Incident, settings: Settings, channel: str | None, timeout: float
) -> None:
    with transaction(db):
        Outbox(settings).reconcile(db, [incident])
        # Neither the channels that were not asked for, nor a resolve for one that never took the trigger.
        db.execute(
            """DELETE FROM outbox WHERE channel != coalesce(?, channel)
               OR (state = 'pending' AND alert_id IN (SELECT alert_id FROM outbox WHERE state = 'failed'))""",
            (channel,),
        )
    Dispatcher(settings).flush(timeout)
    db.execute(
        "UPDATE outbox SET state = 'failed', error = coalesce(error, 'no answer') WHERE state = 'pending'"
    )


def _test_incident(tool: str, environment: str, severity: Severity) -> Incident:
    now, name, title = (
        time.time(),
        f"test-{uuid.uuid4().hex[:12]}",
        "this is a test alert, and nothing is wrong",
    )
    about = {"id": name, "tool": tool, "environment": environment, "kind": "test", "summary": title}
    return Incident(
        findings=[msgspec.convert(about | {"severity": severity, "onset": now, "detected_at": now}, Finding)],
        id=name,
        tool=tool,
        environment=environment,
        severity=severity,
        onset=now,
        opened_at=now,
        paged_at=now if severity == "page" else None,
        title=title,
        story="Someone ran `toolpulse alert test`. This alert resolves by itself, and has no incident page.",
    )


def _check_heard(routing: Routing, incident: Incident, channel: str | None) -> None:
    if not routing.channels:
        raise ToolPulseError(
            "No alert channel is set up. Set TOOLPULSE_ALERTS__PAGERDUTY__ROUTING_KEY, or add "
            "[alerts.pagerduty], [alerts.alertmanager], [alerts.slack] or [alerts.webhook] to toolpulse.toml."
        )
    if channel and channel not in routing.channels:
        raise ToolPulseError(f"No channel is named {channel!r}. There are: {', '.join(routing.channels)}.")
    hearing = routing.hearing(incident)
    if not hearing or (channel and channel not in hearing):
        raise ToolPulseError(
            f"A {incident.severity} about {incident.tool!r} in the environment {incident.environment!r} goes "
            f"to {', '.join(hearing) or 'no channel'}. Try another --tool, --severity or --environment."
        )
