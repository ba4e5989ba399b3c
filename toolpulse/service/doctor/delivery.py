"""Checks that pages can get out, from the settings and the record of past deliveries. It sends nothing."""

import time
from typing import Final

from toolpulse.alerts import status
from toolpulse.alerts.routing import Routing
from toolpulse.calls import MINUTE
from toolpulse.service.doctor.installation import Diagnoses, Diagnosis, Installation, ago
from toolpulse.service.doctor.pipeline import ELSEWHERE

LONGEST_WAIT: Final = 5 * MINUTE


def check_alerts(installation: Installation) -> Diagnoses:
    if installation.ships_its_calls:
        yield ELSEWHERE
        return
    settings = installation.settings
    configured = Routing(settings).channels
    # The running monitor may have channels that this shell's variables lack, so used ones are shown too.
    used = installation.read(lambda db: status.channels(db, configured))
    for channel in used or map(status.ChannelStatus, configured):
        yield _judge(channel, is_configured=channel.channel in configured)
    if not any("page" in channel.settings.severities for channel in configured.values()):
        fix = "Unless you page through Prometheus, set TOOLPULSE_ALERTS__PAGERDUTY__ROUTING_KEY or its like."
        yield Diagnosis("warning", "No channel in these settings takes pages.", fix)
    if settings.detection.shadow:
        yield Diagnosis("warning", "Shadow mode is on, so no alert is sent.", "Set detection.shadow = false.")


def _judge(channel: status.ChannelStatus, is_configured: bool) -> Diagnosis:
    name, test = channel.channel, f"`toolpulse alert test --channel {channel.channel}`"
    if channel.failing and (is_configured or channel.pending):
        summary = f"{name} failed {ago(channel.last_error_at or 0)}: {channel.last_error}"
        return Diagnosis("problem", summary, f"Mend its URL or key, restart ToolPulse, and try {test}.")
    if channel.oldest_pending_at and time.time() - channel.oldest_pending_at > LONGEST_WAIT:
        summary = f"{name} has alerts waiting, the first from {ago(channel.oldest_pending_at)}."
        return Diagnosis("problem", summary, "Start the monitor with this channel in its settings.")
    if channel.last_delivered_at:
        return Diagnosis("ok", f"{name} last took an alert {ago(channel.last_delivered_at)}.")
    if not is_configured:
        return Diagnosis("skipped", f"{name} is not in these settings.")
    return Diagnosis("ok", f"{name} is set up, and has had no alert yet. {test} sends one.")
