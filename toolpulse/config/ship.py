"""Settings of shipping."""

from pathlib import Path

from pydantic import SecretStr

from toolpulse.config.section import Section
from toolpulse.config.urls import Url


class ShipSettings(Section):
    """Where `toolpulse capture` sends its calls. The SDK and the stdio wrapper take the same settings, from
    their variables only."""

    url: Url | None = None
    """The address of the monitor's web server."""
    token: SecretStr | None = None
    """The monitor's `web.tokens.ingest`."""
    allow_http: bool = False
    """Allows `http://` beyond loopback, which sends the token and tools' raw answers unencrypted."""
    ca_file: Path | None = None
    """A PEM file of the roots to trust in the monitor's certificate, in place of the system's."""
