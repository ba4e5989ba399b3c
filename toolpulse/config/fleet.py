"""Settings of a fleet."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from toolpulse.config.section import Section
from toolpulse.config.urls import Url, is_loopback
from toolpulse.config.web import Token


def _server(url: str) -> str:
    try:
        parts = urlsplit(url := url.strip())
        usable = parts.scheme in ("nats", "tls") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in url:
        raise ValueError("should be tls://HOST:PORT or nats://HOST:PORT, without credentials")
    return url


class BucketSettings(Section):
    """An S3-compatible bucket for the fleet's data, in place of `fleet.folder`. It must exist."""

    url: Url
    """The service's address without the bucket, such as `https://s3.eu-west-1.amazonaws.com`."""
    bucket: str = Field(pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")
    """The bucket's name."""
    region: str = Field(default="us-east-1", min_length=1)
    """The region that requests are signed for."""
    access_key: str = Field(min_length=1)
    """The key's id. No other source of credentials is tried."""
    secret_key: SecretStr
    """Its secret. Set it as `TOOLPULSE_FLEET__S3__SECRET_KEY`."""
    ca_file: Path | None = None
    """A PEM file of the roots to trust in the service's certificate, in place of the system's."""


class FleetSettings(Section):
    """Many monitors on NATS JetStream. Without `servers`, ToolPulse runs on one machine."""

    servers: list[Annotated[str, AfterValidator(_server)]] = []
    """The NATS servers, such as `["tls://nats-1:4222", "tls://nats-2:4222"]`."""
    name: str = Field(default="toolpulse", pattern=r"^[a-z][a-z0-9-]{0,31}$")
    """Begins the names of the fleet's streams, subjects and files, so that fleets can share a cluster."""
    mask_key: Token | None = None
    """Keys the stand-ins for secrets. Required, and the same on every machine. NATS never sees it."""
    user: str | None = None
    """The NATS user."""
    password: SecretStr | None = None
    """That user's password. Set it as `TOOLPULSE_FLEET__PASSWORD`."""
    token: SecretStr | None = None
    """A NATS token, in place of a user."""
    ca_file: Path | None = None
    """A PEM file of the roots to trust in the servers' certificates, in place of the system's."""
    cert_file: Path | None = None
    """A PEM file of this machine's certificate, for servers that verify their clients."""
    key_file: Path | None = None
    """That certificate's key, unless it is in the same file."""
    allow_plaintext: bool = False
    """Allows `nats://`, and `http://` for the bucket, beyond loopback."""

    folder: Path | None = None
    """A folder that every monitor has mounted, for the fleet's data. Senders need none."""
    partitions: int = Field(default=8, ge=1, le=256)
    """How many parts the tools are divided into, and so the most monitors that get work. It is for good."""
    replicas: int = Field(default=3, ge=1, le=5)
    """How many NATS servers keep each stream."""
    max_age_hours: float = Field(default=24, ge=0.001, le=24 * 28)
    """How long calls wait in the stream for a monitor, before they are deleted and counted as lost."""
    lease_seconds: float = Field(default=20, ge=2, le=600)
    """How long a monitor may be silent before others take its partitions."""
    commit_seconds: float = Field(default=10, ge=0.1, le=30)
    """The pause between a partition's commits. An alert, an accept or a mute is committed at once."""
    s3: BucketSettings | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.servers and not self.mask_key:
            raise ValueError("needs a mask_key; make one with `openssl rand -hex 24`")
        if self.folder and self.s3:
            raise ValueError("takes either folder or s3, not both")
        for url in filter(None, [*self.servers, self.s3 and self.s3.url]):
            parts = urlsplit(str(url))
            is_exposed = parts.scheme in ("nats", "http") and not is_loopback(parts.hostname or "")
            if is_exposed and not self.allow_plaintext:
                raise ValueError(
                    "would send calls unencrypted; use tls:// and https://, or on a network that you trust "
                    "set allow_plaintext"
                )
        return self
