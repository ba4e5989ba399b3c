"""What the pages about tools and incidents all need."""

import sqlite3

from fastapi import Request

from toolpulse.capture.proxy_setup.bypass import is_bypassed
from toolpulse.config import Settings
from toolpulse.probes import review
from toolpulse.web.health import monitor_state


def context(request: Request, db: sqlite3.Connection, settings: Settings) -> dict[str, object]:
    """For `parts.monitor_banners` and `parts.state`."""
    return {
        "monitor": monitor_state(request, db),
        "bypassed": is_bypassed(settings.data_dir),
        "false_alarms": review.false_alarms(db),
    }
