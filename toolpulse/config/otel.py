"""Settings of span export."""

from pydantic import Field, SecretStr

from toolpulse.config.section import Section
from toolpulse.config.urls import SecretUrl


class OtelSettings(Section):
    """Exporting a span for each call. Receiving spans needs no settings."""

    export_url: SecretUrl | None = None
    """An OTLP/HTTP traces endpoint, such as `http://localhost:4318/v1/traces`. Setting it turns export on."""
    export_headers: dict[str, SecretStr] = Field(default={})
    """Headers for that endpoint, such as its API key."""
    export_untraced: bool = True
    """Whether a call that belongs to no trace is exported too, as a trace of its own."""
