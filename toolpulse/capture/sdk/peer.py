"""Proves that a connection ends at ToolPulse's proxy, which strips its own headers.

Going through the proxy is not enough: a tunnel that it passes through unopened ends at the vendor. So a TLS
peer must also hold the CA's private key, which mitmproxy uses for every certificate that it makes up.
"""

import base64
import re
import time
from pathlib import Path
from typing import Any, Final, NamedTuple
from urllib.parse import urlsplit

from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.errors import ToolPulseError

RECHECK_SECONDS: Final = 2.0

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]+)-----END")
_LONG_FORM: Final = 0x80
_VERSION_TAG: Final = 0xA0
_FIELDS_BEFORE_KEY: Final = 5  # serial number, algorithm, issuer, validity and subject


class Proxy(NamedTuple):
    host: str
    port: int
    public_key: bytes

    def is_peer(self, address: tuple[Any, ...] | None, tls: Any) -> bool:
        """`address` is the socket's far end, and `tls` its SSL object, if it has one."""
        if not isinstance(address, tuple) or address[1] != self.port:
            return False
        if tls is None:
            return bool(address[0] == self.host)
        return public_key(tls.getpeercert(True)) == self.public_key


class ProxyFinder:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._proxy: Proxy | None = None
        self._stale_at = 0.0

    def find(self) -> Proxy | None:
        """The proxy that is running on the data folder."""
        if time.monotonic() >= self._stale_at:
            try:
                self._proxy = self._read()
            except (OSError, ToolPulseError):
                self._proxy = None
            self._stale_at = time.monotonic() + RECHECK_SECONDS
        return self._proxy

    def _read(self) -> Proxy | None:
        address = running_proxy(self._data_dir)
        pem = address and _PEM.search(Path(address.ca_certificate).read_bytes())
        if not address or not pem:
            return None
        url = urlsplit(address.url)
        return Proxy(url.hostname or "", url.port or 0, public_key(base64.b64decode(pem[1])))


def public_key(certificate: bytes) -> bytes:
    """The SubjectPublicKeyInfo of a DER certificate, which the `ssl` module has no way to give."""
    position = _content(certificate, _content(certificate, 0)[0])[0]
    for _ in range(_FIELDS_BEFORE_KEY + (certificate[position] == _VERSION_TAG)):
        position = _content(certificate, position)[1]
    return certificate[position : _content(certificate, position)[1]]


def _content(der: bytes, position: int) -> tuple[int, int]:
    """Where the content of the element at `position` starts and ends."""
    start, length = position + 2, der[position + 1]
    if length & _LONG_FORM:
        digits = length - _LONG_FORM
        start, length = start + digits, int.from_bytes(der[start : start + digits])
    return start, start + length
