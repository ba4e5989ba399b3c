"""mitmproxy's TLS, with ToolPulse's CA and its choice of HTTP version."""

import ssl
import tempfile
from pathlib import Path
from typing import Any

from cryptography import x509
from mitmproxy import certs, tls
from mitmproxy.addons.tlsconfig import TlsConfig

from toolpulse.capture.proxy.repairs import certificates
from toolpulse.capture.proxy_setup import authority, trust
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError

_HTTP1 = b"http/1.1"
_HTTP2 = b"h2"
_REMEMBERED_SERVERS = 4096


class Tls(TlsConfig):
    name = "tlsconfig"

    def __init__(self, settings: Settings) -> None:
        self.certstore = _load_store(settings)
        self._http1_servers: set[tuple[str, int] | None] = set()

    def configure(self, updated: Any) -> None:
        """mitmproxy would make a CA of its own here, in the home folder."""

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        # We have connected already if the agent was slow to speak.
        data.establish_server_tls_first = data.context.server.connected and data.context.server.tls

    def tls_start_client(self, tls_start: tls.TlsData) -> None:
        certificates.forget_expiring(self.certstore)
        # Between an HTTP/2 agent and an HTTP/1 tool, every request would need a new connection.
        client = tls_start.context.client
        if tls_start.context.server.address in self._http1_servers and _HTTP1 in client.alpn_offers:
            client.alpn = _HTTP1
        super().tls_start_client(tls_start)

    def tls_established_server(self, data: tls.TlsData) -> None:
        if _HTTP2 in data.conn.alpn_offers and data.conn.alpn != _HTTP2:
            if len(self._http1_servers) >= _REMEMBERED_SERVERS:
                self._http1_servers.clear()
            self._http1_servers.add(data.context.server.address)


def upstream_options(settings: Settings) -> dict[str, str | None]:
    """mitmproxy's options for verifying tools and identifying to them. It would check them only in use."""
    roots = trust.write_bundle(settings.data_dir, [*trust.public_roots(), *settings.proxy.upstream_roots])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(roots)
    except ssl.SSLError:
        raise ToolPulseError("a certificate in proxy.upstream_roots or SSL_CERT_FILE is damaged") from None
    folder = settings.proxy.client_certificates
    if folder and not any(folder.glob("*.pem")):
        raise ToolPulseError(f"proxy.client_certificates: {folder} is not a folder with HOST.pem files")
    for file in folder.glob("*.pem") if folder else ():
        try:
            context.load_cert_chain(file, password="")
        except OSError:
            raise ToolPulseError(
                f"{file} should hold an unencrypted key and its certificate, in PEM"
            ) from None
    return {"ssl_verify_upstream_trusted_ca": str(roots), "client_certs": str(folder) if folder else None}


def _load_store(settings: Settings) -> certs.CertStore:
    # mitmproxy reads key and chain from one file. That copy of the key lasts only for this moment.
    with tempfile.TemporaryDirectory() as folder:
        joined = Path(folder, "ca.pem")
        trust.write_file(joined, authority.signing_pem(settings), secret=True)
        store = certs.CertStore.from_files(joined, Path(folder, "dhparam.pem"))
    path = authority.certificate_path(settings)
    store.default_chain_file = trust.write_bundle(settings.data_dir, [path])

    sample = store.get_cert("toolpulse.invalid", [x509.DNSName("toolpulse.invalid")]).cert
    named = _extensions(sample).get_extension_for_class(x509.AuthorityKeyIdentifier).value.key_identifier
    for extension in _extensions(store.default_ca):
        if isinstance(extension.value, x509.SubjectKeyIdentifier) and extension.value.digest != named:
            raise ToolPulseError(
                f"agents would reject certificates signed with {path}, since this mitmproxy needs a CA whose "
                "key identifier is the SHA-1 of its key; use Python 3.12 or newer, or reissue the CA"
            )
    return store


def _extensions(certificate: certs.Cert) -> x509.Extensions:
    return x509.load_pem_x509_certificate(certificate.to_pem()).extensions
