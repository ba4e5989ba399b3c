"""Addresses in settings."""

import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _checked(url: str) -> str:
    url = url.strip()  # a secret read from a file often ends in a newline
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        raise ValueError("should be a whole URL, starting with https:// or http://")
    return url


Url = Annotated[str, AfterValidator(_checked)]
SecretUrl = Annotated[SecretStr, AfterValidator(lambda url: SecretStr(_checked(url.get_secret_value())))]
