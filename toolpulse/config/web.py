"""Settings of the web server."""

from typing import Annotated, Final
from urllib.parse import quote

from pydantic import AfterValidator, Field, SecretStr

from toolpulse.config.section import Section
from toolpulse.config.urls import Url

SHORTEST_TOKEN: Final = 16


def _long_enough(tokens: SecretStr) -> SecretStr:
    if any(len(token.strip()) < SHORTEST_TOKEN for token in tokens.get_secret_value().split(",")):
        raise ValueError(f"needs at least {SHORTEST_TOKEN} characters; make one with `openssl rand -hex 24`")
    return tokens


def _has_place_for_trace(url: str) -> str:
    if "{trace_id}" not in url:
        raise ValueError("needs {trace_id} where the trace's id goes")
    return url


Token = Annotated[SecretStr, AfterValidator(_long_enough)]


class Tokens(Section):
    """A token for each kind of access. Off loopback, or once any is set, every request but `/healthz` needs
    one. To rotate a token, give the old and the new one, separated by a comma."""

    scrape: Token | None = None
    """Allows `/metrics`."""
    read: Token | None = None
    """Allows the dashboard and reading the API."""
    write: Token | None = None
    """Allows accepting, muting and shielding, and all that `read` allows."""
    ingest: Token | None = None
    """Allows sending calls."""


class WebSettings(Section):
    """Where metrics and pages are served."""

    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs `web.tokens`."""
    port: int = Field(default=9470, ge=0, le=65535)
    """The port of `/metrics`, `/healthz` and the pages."""
    url: Url | None = None
    """The address that people reach this server at, for links in alerts. By default, its host and port."""
    trace_url: Annotated[Url, AfterValidator(_has_place_for_trace)] | None = None
    """Where a trace can be seen, such as `https://jaeger.example/trace/{trace_id}`."""
    tokens: Tokens = Tokens()

    @property
    def base_url(self) -> str:
        if self.url:
            return self.url.rstrip("/")
        host = "localhost" if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def incident_url(self, incident_id: str) -> str:
        return f"{self.base_url}/incidents/{quote(incident_id, safe='')}"

    def link_to_trace(self, trace_id: str | None) -> str | None:
        if not (self.trace_url and trace_id):
            return None
        return self.trace_url.replace("{trace_id}", quote(trace_id, safe=""))
