"""Every part of the web server. A new one adds its router here, and guards its routes with `auth`."""

from typing import Final

from toolpulse.web import health, metrics, otlp
from toolpulse.web.pages import assets

ROUTERS: Final = [
    health.router,
    metrics.router,
    otlp.router,
    assets.router,
]
