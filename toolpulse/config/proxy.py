"""Settings of the proxy."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Final, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from toolpulse.config.section import Section
from toolpulse.config.urls import SecretUrl, is_loopback

FORWARD: Final = "forward"
REVERSE: Final = "reverse:"

MODEL_PROVIDERS: Final = (
    "api.openai.com",
    "*.api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
    "*.openai.azure.com",
    "*.services.ai.azure.com",
    "*.inference.ai.azure.com",
    "*.models.ai.azure.com",
    "*.openai.azure.us",
    "*.openai.azure.cn",
    "api.anthropic.com",
    "generativelanguage.googleapis.com",
    "*aiplatform.googleapis.com",
    "aiplatform.*.rep.googleapis.com",
    "*-aiplatform.mtls.googleapis.com",
    "bedrock-runtime*.amazonaws.com",
    "bedrock-runtime*.amazonaws.com.cn",
    "bedrock-runtime*.api.aws",
    "bedrock-mantle*.api.aws",
    "*.bedrock-runtime.*.vpce.amazonaws.com",
    "*.bedrock-mantle.*.vpce.amazonaws.com",
    "aws-external-anthropic.*.api.aws",
    "api.mistral.ai",
    "api.*.mistral.ai",
    "codestral.mistral.ai",
    "api.cohere.com",
    "api.cohere.ai",
    "api.groq.com",
    "api.x.ai",
    "*.api.x.ai",
    "api.deepseek.com",
    "api.together.xyz",
    "api.together.ai",
    "api.fireworks.ai",
    "openrouter.ai",
    "eu.openrouter.ai",
    "us.openrouter.ai",
)
# Cloud machines fetch their own credentials from these.
CREDENTIAL_SERVICES: Final = (
    "169.254.169.254",
    "169.254.170.2",
    "169.254.170.23",
    "metadata.google.internal",
)


def _host_pattern(pattern: str) -> str:
    pattern = pattern.strip().lower()
    try:
        ipaddress.ip_network(pattern, strict=False)
    except ValueError:
        if not re.fullmatch(r"[a-z0-9*._-]+(:\d+)?", pattern):
            raise ValueError(
                "should be a host, such as api.example.com, *.example.com, example.com:8443 or 10.0.0.0/8"
            ) from None
    return pattern


def _mode(mode: str) -> str:
    if mode == FORWARD:
        return mode
    parts = urlsplit(mode.removeprefix(REVERSE))
    if not mode.startswith(REVERSE) or parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("should be forward, or reverse: and a URL, such as reverse:https://api.example.com")
    if parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc or parts.port == 0:
        raise ValueError("takes only a scheme, host and port; put any path in the agent's base URL")
    return f"{REVERSE}{parts.scheme}://{parts.netloc}"


def _user_and_password(credentials: SecretStr) -> SecretStr:
    user, _, password = credentials.get_secret_value().strip().partition(":")
    if not user or not password:
        raise ValueError("should be USER:PASSWORD")
    return SecretStr(f"{user}:{password}")


HostPatterns = tuple[Annotated[str, AfterValidator(_host_pattern)], ...]


class ProxySettings(Section):
    """Where the proxy listens, and what it opens. A list of hosts takes names, `*` for any text, `name:port`
    and networks such as `10.0.0.0/8`."""

    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs `proxy.credentials`."""
    port: int = Field(default=8470, ge=0, le=65535)
    """The proxy's port."""
    mode: Annotated[str, AfterValidator(_mode)] = FORWARD
    """`forward`, or `reverse:URL` to stand in front of one server."""
    workers: int = Field(default=1, ge=1, le=64)
    """How many proxy processes share the port."""
    credentials: Annotated[SecretStr, AfterValidator(_user_and_password)] | None = None
    """`USER:PASSWORD` that agents must send in `Proxy-Authorization`."""
    drain_seconds: float = Field(default=20, ge=0, le=3600)
    """How long requests in flight may go on after SIGTERM."""

    pass_through_hosts: HostPatterns = ()
    """Hosts whose traffic is never opened or recorded, besides the default ones."""
    pass_through_defaults: bool = True
    """Whether the big model providers and the clouds' credential services are passed through."""
    model_hosts: HostPatterns = ()
    """Model APIs to open after all, for the tool calls and results in their conversations."""
    allowed_hosts: HostPatterns | None = None
    """If set, the proxy refuses every other destination."""

    max_body_bytes: int = Field(default=2 * 1024**2, ge=0, le=16 * 1024**2)
    """The largest body that is kept for profiling, as sent. A larger one passes through and is counted."""
    max_model_request_bytes: int = Field(default=16 * 1024**2, ge=0, le=32 * 1024**2)
    """The same for requests to `model_hosts`, which resend the whole conversation."""

    ca_certificate: Path | None = None
    """Your own CA's certificate in PEM, followed by its chain. By default ToolPulse makes a CA."""
    ca_key: Path | None = None
    """That CA's unencrypted key in PEM, unless it is in the certificate's file."""
    upstream_roots: tuple[Path, ...] = ()
    """PEM files of private roots to trust in tools' certificates, besides the public and system ones."""
    client_certificates: Path | None = None
    """A folder of `HOST.pem` files, each with the key and certificate to present to that host."""
    upstream_proxy: SecretUrl | None = None
    """A proxy to reach tools through, as `http://[USER:PASSWORD@]HOST:PORT`."""
    direct_hosts: HostPatterns = ("localhost", "127.0.0.0/8", "::1")
    """Hosts that are reached without `upstream_proxy`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not is_loopback(self.host) and self.credentials is None:
            raise ValueError(
                "a proxy that listens beyond loopback needs credentials; "
                "set TOOLPULSE_PROXY__CREDENTIALS=USER:PASSWORD"
            )
        if self.ca_key and not self.ca_certificate:
            raise ValueError("ca_key needs ca_certificate")
        return self

    @property
    def reverse_target(self) -> str | None:
        return None if self.mode == FORWARD else self.mode.removeprefix(REVERSE)
