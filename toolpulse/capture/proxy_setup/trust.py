"""Bundles of root certificates: those that the proxy trusts in tools, and those that agents are given."""

import hashlib
import os
import re
import ssl
from collections.abc import Iterable
from pathlib import Path

import certifi

from toolpulse.errors import ToolPulseError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_NAME_DIGITS = 12


def ca_folder(data_dir: Path) -> Path:
    return data_dir / "ca"


def public_roots() -> list[Path]:
    """Mozilla's roots, the system's, and those in `SSL_CERT_FILE`."""
    paths = ssl.get_default_verify_paths()
    files = [Path(file) for file in (certifi.where(), paths.openssl_cafile, paths.cafile) if file]
    return [file for file in files if has_certificates(file)]


def has_certificates(file: Path) -> bool:
    try:
        return bool(_certificates(file))
    except ToolPulseError:
        return False


def write_bundle(data_dir: Path, files: Iterable[Path]) -> Path:
    """Joins the files' certificates, and never their keys. A bundle is named by its content, so one that a
    running agent uses never changes."""
    certificates = sorted({certificate for file in files for certificate in _certificates(file)})
    content = b"\n".join(certificates) + b"\n"
    path = ca_folder(data_dir) / f"bundle-{hashlib.sha256(content).hexdigest()[:_NAME_DIGITS]}.pem"
    if not path.exists():
        write_file(path, content)
    return path


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ToolPulseError(f"cannot read {path}: {error.strerror}") from None


def write_file(path: Path, content: bytes, *, secret: bool = False) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.new")
    try:
        path.parent.mkdir(exist_ok=True)
        draft.touch(0o600 if secret else 0o644)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise ToolPulseError(f"cannot write {path}: {error.strerror}") from None


def _certificates(file: Path) -> list[bytes]:
    found = _CERTIFICATE.findall(read_file(file))
    if not found:
        raise ToolPulseError(f"{file} holds no certificate in PEM format")
    return [b"\n".join(line.strip() for line in text.splitlines() if line.strip()) for text in found]
