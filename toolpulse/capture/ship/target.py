"""Where calls are shipped to, checked before anything is sent."""

import ipaddress
import ssl
from collections.abc import Mapping
from typing import Final, Self
from urllib.parse import quote, urlsplit

from toolpulse.capture.ship import batch
from toolpulse.errors import ToolPulseError

_PREFIX: Final = "TOOLPULSE_SHIP__"
_YES: Final = ("1", "true", "yes", "on", "t", "y")  # as the settings read them
_PORTS: Final = {"http": 80, "https": 443}


class Target:
    def __init__(
        self, url: str, token: str | None = None, allow_http: bool = False, ca_file: str | None = None
    ) -> None:
        self.url = url.strip().rstrip("/")
        self.token = (token or "").strip()  # a secret read from a file often ends in a newline
        try:
            parts = urlsplit(self.url)
            self.host = (parts.hostname or "").encode("idna").decode()
            self.port = parts.port or _PORTS[parts.scheme]
            is_usable = parts.scheme in _PORTS and _is_one_word(self.host) and parts.port != 0
        except (ValueError, KeyError):
            is_usable = False
        # These errors leave the URL out, since it may hold a secret.
        if not is_usable:
            raise ToolPulseError("ship.url should be a whole URL, starting with https:// or http://")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ToolPulseError(f"ship.url takes no credentials or query; put the token in {_PREFIX}TOKEN")
        if self.token and (not _is_one_word(self.token) or "," in self.token):
            raise ToolPulseError("ship.token should be one token, in ASCII and without spaces or commas")
        if parts.scheme == "http" and not self.is_loopback and not allow_http:
            raise ToolPulseError(
                f"{self.url} would get the token and tools' raw answers unencrypted; use https://, or on a "
                f"network that you trust set {_PREFIX}ALLOW_HTTP=true"
            )
        self.path = quote(parts.path, safe="/%") + batch.PATH
        self.rules_path = quote(parts.path, safe="/%") + batch.RULES_PATH
        self.tls = _trusting(ca_file) if parts.scheme == "https" else None

    @classmethod
    def from_variables(cls, url: str, variables: Mapping[str, str]) -> Self:
        allow_http = variables.get(f"{_PREFIX}ALLOW_HTTP", "").lower() in _YES
        return cls(url, variables.get(f"{_PREFIX}TOKEN"), allow_http, variables.get(f"{_PREFIX}CA_FILE"))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


def _is_one_word(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable() and " " not in text


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file or None)
    except OSError as error:
        cause = "it holds no certificate in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
        raise ToolPulseError(f"cannot use {ca_file} as ship.ca_file: {cause}") from None
