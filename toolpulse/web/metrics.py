"""`/metrics`. All is read from the data folder at each scrape, so counters carry on across restarts."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Final

from fastapi import APIRouter, Depends, Response
from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from toolpulse.config import Settings
from toolpulse.web import auth
from toolpulse.web.dependencies import CurrentSettings
from toolpulse.web.series import agents, fleet, own_health, probing, watched
from toolpulse.web.series.families import gauge

CONTENT_TYPE: Final = "text/plain; version=0.0.4; charset=utf-8"
SOURCES: Final[dict[str, Callable[[Settings], Iterable[Metric]]]] = {
    "tools": watched.tool_metrics,
    "incidents": watched.incident_metrics,
    "probes": probing.probe_metrics,
    "agents": agents.health_metrics,
    "monitor": own_health.monitor_metrics,
    "alerts": own_health.alert_metrics,
    "spool": own_health.spool_metrics,
    "host": own_health.host_metrics,
}
SAME_ON_EVERY_NODE: Final = ("tools", "incidents", "probes", "monitor", "alerts")

log = logging.getLogger(__name__)
router = APIRouter(dependencies=[Depends(auth.scrape)])


class DataFolderCollector(Collector):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def collect(self) -> Iterator[Metric]:
        readable, sources = [], dict(SOURCES)
        if self._settings.fleet.servers:
            sources["fleet"] = fleet.fleet_metrics
            for name in () if fleet.speaks_for_fleet(self._settings) else SAME_ON_EVERY_NODE:
                del sources[name]
        for name, source in sources.items():
            try:
                yield from list(source(self._settings))
                readable.append(((name,), True))
            except Exception as error:  # the rest is needed most when one part is broken
                log.warning("cannot read the %s metrics: %s", name, error)
                readable.append(((name,), False))
        yield gauge(
            "metrics_source_up", "Whether a part of these metrics could be read.", ["source"], readable
        )


@router.get("/metrics")
def metrics(settings: CurrentSettings) -> Response:
    return Response(generate_latest(DataFolderCollector(settings)), media_type=CONTENT_TYPE)
