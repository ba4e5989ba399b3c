"""All settings, as one model."""

from collections.abc import Callable
from pathlib import Path

from pydantic import Field, PrivateAttr

from toolpulse.calls import DEFAULT_ENVIRONMENT
from toolpulse.config.alerts import AlertSettings
from toolpulse.config.decode import DecodeSettings
from toolpulse.config.detection import DetectionSettings, ToolRule
from toolpulse.config.fleet import FleetSettings
from toolpulse.config.health import HealthSettings
from toolpulse.config.otel import OtelSettings
from toolpulse.config.probes import ProbeSettings
from toolpulse.config.proxy import ProxySettings
from toolpulse.config.section import Section
from toolpulse.config.ship import ShipSettings
from toolpulse.config.spool import SpoolSettings
from toolpulse.config.store import StoreSettings
from toolpulse.config.web import WebSettings


class Settings(Section):
    data_dir: Path = Field(default_factory=lambda: Path.home() / ".toolpulse")
    """The folder that holds the spool, the CA and all stored data."""
    environment: str = DEFAULT_ENVIRONMENT
    """The environment of calls that name none. Each environment has its own baselines."""

    proxy: ProxySettings = ProxySettings()
    spool: SpoolSettings = SpoolSettings()
    ship: ShipSettings = ShipSettings()
    decode: DecodeSettings = DecodeSettings()
    detection: DetectionSettings = DetectionSettings()
    tools: dict[str, ToolRule] = {}
    alerts: AlertSettings = AlertSettings()
    probes: ProbeSettings = ProbeSettings()
    health: HealthSettings = HealthSettings()
    store: StoreSettings = StoreSettings()
    web: WebSettings = WebSettings()
    otel: OtelSettings = OtelSettings()
    fleet: FleetSettings = FleetSettings()

    _source_file: Path | None = PrivateAttr(default=None)
    _reload: "Callable[[], Settings] | None" = PrivateAttr(default=None)

    @property
    def source_file(self) -> Path | None:
        """The file that these settings were loaded from."""
        return self._source_file

    def reload(self) -> "Settings":
        """Loads the same file, the environment and the same flags again. This survives pickling."""
        return self._reload() if self._reload else self
