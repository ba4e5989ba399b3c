"""The certificate authority that the proxy signs with. Only making a new one imports mitmproxy."""

from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from toolpulse.capture.proxy_setup.address import running_proxy
from toolpulse.capture.proxy_setup.trust import ca_folder, read_file, write_file
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError

_KEY_BITS = 2048
_PEM = serialization.Encoding.PEM


def certificate_path(settings: Settings) -> Path:
    return settings.proxy.ca_certificate or ca_folder(settings.data_dir) / "ca.pem"


def key_path(settings: Settings) -> Path:
    proxy = settings.proxy
    return proxy.ca_key or proxy.ca_certificate or ca_folder(settings.data_dir) / "ca.key"


def ca_expires_at(settings: Settings) -> datetime | None:
    """When the first certificate in the CA's chain expires, or None where there is no readable CA."""
    try:
        proxy = running_proxy(settings.data_dir)
        chain = _read_chain(Path(proxy.ca_certificate) if proxy else certificate_path(settings))
    except ToolPulseError:
        return None
    return min(certificate.not_valid_after_utc for certificate in chain)


def ensure_authority(settings: Settings) -> None:
    """Makes the CA on first use, and checks that it can sign."""
    if settings.proxy.ca_certificate is None and not certificate_path(settings).exists():
        from mitmproxy.certs import create_ca

        key, certificate = create_ca("ToolPulse", "ToolPulse proxy CA", _KEY_BITS)
        write_file(key_path(settings), _key_as_pem(key), secret=True)
        write_file(certificate_path(settings), certificate.public_bytes(_PEM))
    signing_pem(settings)


def signing_pem(settings: Settings) -> bytes:
    """The CA's key, then its chain."""
    path = certificate_path(settings)
    chain = _read_chain(path)
    key = _read_key(key_path(settings))
    if key.public_key() != chain[0].public_key():
        raise ToolPulseError(
            f"the key in {key_path(settings)} is not that of the first certificate in {path}"
        )
    if not any(isinstance(e.value, x509.BasicConstraints) and e.value.ca for e in chain[0].extensions):
        raise ToolPulseError(f"{path} is not a CA certificate: it lacks the basic constraint CA:TRUE")
    expiry = min(certificate.not_valid_after_utc for certificate in chain)
    if expiry < datetime.now(UTC):
        fix = (
            "renew it" if settings.proxy.ca_certificate else "delete it to get a new one, and restart agents"
        )
        raise ToolPulseError(f"the CA in {path} expired on {expiry:%Y-%m-%d}; {fix}")
    return _key_as_pem(key) + b"".join(certificate.public_bytes(_PEM) for certificate in chain)


def _read_chain(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_file(path))
    except ValueError:
        raise ToolPulseError(f"{path} holds no certificate in PEM format") from None


def _read_key(path: Path) -> rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(read_file(path), password=None)
    except TypeError:
        raise ToolPulseError(f"the key in {path} is encrypted; decrypt it with `openssl pkey`") from None
    except ValueError:
        raise ToolPulseError(f"{path} holds no private key in PEM format; set proxy.ca_key") from None
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise ToolPulseError(f"the key in {path} should be an RSA or ECDSA key")
    return key


def _key_as_pem(key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
