"""The links at the top of every page. A new page adds one here, and its router in `web/routers.py`."""

from typing import Final

# Paths are relative to the dashboard's root, so that it also works beneath a prefix.
NAVIGATION: Final = {
    "Overview": "",
    "Incidents": "incidents",
    "Agents": "agents",
    "Probes": "probes",
    "Activity": "activity",
}
