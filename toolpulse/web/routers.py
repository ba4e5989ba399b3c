"""Every part of the web server. A new one adds its router here, and guards its routes with `auth`."""

from typing import Final

from toolpulse.web import health, ingest, metrics, otlp
from toolpulse.web.api import actions, incidents, status, tools
from toolpulse.web.api import agents as agents_api
from toolpulse.web.api import probes as probes_api
from toolpulse.web.pages import activity, assets, incident, overview, tool
from toolpulse.web.pages import agents as agents_page
from toolpulse.web.pages import probes as probe_pages

ROUTERS: Final = [
    health.router,
    metrics.router,
    otlp.router,
    ingest.router,
    status.router,
    incidents.router,
    tools.router,
    actions.router,
    probes_api.router,
    agents_api.router,
    assets.router,
    overview.router,
    activity.router,
    incident.router,
    tool.router,
    probe_pages.router,
    agents_page.router,
]
