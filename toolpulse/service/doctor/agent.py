"""Checks of the environment that an agent started from here would get: its proxy, and the roots it trusts."""

import ssl
import time
import urllib.request
from functools import cache
from pathlib import Path
from typing import Final
from urllib.parse import unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from toolpulse.alerts.wording import listing
from toolpulse.calls import DAY
from toolpulse.capture.proxy_setup.address import ProxyAddress
from toolpulse.capture.proxy_setup.authority import ca_expires_at
from toolpulse.capture.proxy_setup.trust import read_file
from toolpulse.capture.proxy_setup.variables import CA_VARIABLES, NO_PROXY_VARIABLES, PROXY_VARIABLES
from toolpulse.config.urls import is_loopback
from toolpulse.service.doctor.installation import Diagnoses, Diagnosis, Installation

RENEW_WITHIN: Final = 30 * DAY
SET_UP: Final = 'Start agents with `toolpulse exec -- COMMAND`, or run `eval "$(toolpulse env)"` first.'
# Each variable, and the clients that read no other.
READERS: Final = {
    "SSL_CERT_FILE": "httpx",
    "REQUESTS_CA_BUNDLE": "requests",
    "NODE_EXTRA_CA_CERTS": "Node",
}
_ADDS_TO_ROOTS: Final = "NODE_EXTRA_CA_CERTS"  # the others replace them


def check_variables(installation: Installation) -> Diagnoses:
    proxy, variables = installation.proxy, installation.variables
    given = [name for name in PROXY_VARIABLES if variables.get(name)]
    ours = _pointing_here(installation)
    if proxy and proxy.reverse_target:
        yield Diagnosis("skipped", "Reverse mode needs none.")
    elif not given:
        yield Diagnosis(
            "skipped", "None are set here. For an agent's, run `toolpulse exec -- toolpulse doctor`."
        )
    elif not ours:
        yield Diagnosis("warning", f"Another proxy is named in {listing(given)}, so calls go unseen.", SET_UP)
    elif proxy is None:
        summary = f"ToolPulse's port is named in {listing(ours)}, but no proxy runs on this data folder."
        yield Diagnosis("problem", summary, "Start `toolpulse run`, or unset them.")
    else:
        yield from list(_gaps(installation, proxy, ours)) or [
            Diagnosis("ok", "They send calls through the proxy.")
        ]


def _gaps(installation: Installation, proxy: ProxyAddress, ours: list[str]) -> Diagnoses:
    variables, wanted = installation.variables, installation.settings.proxy.credentials
    offered = {unquote(variables[name].rpartition("://")[2].rpartition("@")[0]) for name in ours}
    if proxy.needs_credentials and ("" in offered or (wanted and offered != {wanted.get_secret_value()})):
        yield Diagnosis("problem", "They lack the proxy's credentials, so it refuses each call.", SET_UP)
    if others := [name for name in PROXY_VARIABLES if name not in ours]:
        yield Diagnosis(
            "warning", f"ToolPulse is not named in {listing(others)}, so some calls go unseen.", SET_UP
        )
    if variables.get("NODE_USE_ENV_PROXY") != "1":
        yield Diagnosis("warning", "Without NODE_USE_ENV_PROXY=1, Node's fetch goes round the proxy.", SET_UP)
    exceptions = [variables.get(name, "") for name in NO_PROXY_VARIABLES]
    fix = "Take that out of NO_PROXY, or start agents with `toolpulse exec --no-proxy '' -- COMMAND`."
    hosts = sorted({tool.host for tool in installation.tools if tool.host})
    if "*" in exceptions:
        yield Diagnosis("problem", "NO_PROXY is *, so no call goes through the proxy.", fix)
    elif hidden := [host for host in hosts if _is_excepted(host, ",".join(exceptions))]:
        yield Diagnosis("warning", f"NO_PROXY hides the tools on {listing(hidden)}.", fix)


def check_trust(installation: Installation) -> Diagnoses:
    proxy = installation.proxy
    if proxy is None or proxy.reverse_target:
        yield Diagnosis("skipped", "Only a running forward proxy needs it.")
        return
    renew = "Renew the CA, restart ToolPulse, and give agents the new one."
    if (expiry := ca_expires_at(installation.settings)) is None:
        yield Diagnosis("problem", f"The CA in {proxy.ca_certificate} can't be read.", "Restore that file.")
        return
    if (left := expiry.timestamp() - time.time()) < 0:
        yield Diagnosis("problem", f"The CA expired on {expiry:%Y-%m-%d}, so HTTPS calls fail.", renew)
    elif left < RENEW_WITHIN:
        yield Diagnosis("warning", f"The CA expires on {expiry:%Y-%m-%d}.", renew)
    else:
        yield Diagnosis("ok", f"The CA is valid until {expiry:%Y-%m-%d}.")
    if _pointing_here(installation):
        chain = x509.load_pem_x509_certificates(read_file(Path(proxy.ca_certificate)))
        yield from list(_distrust(installation, chain)) or [
            Diagnosis("ok", "Clients started from here trust it.")
        ]


def _distrust(installation: Installation, chain: list[x509.Certificate]) -> Diagnoses:
    roots_in = cache(_roots)  # they mostly name one file, which is slow to read
    bundles = {name: roots_in(file) for name in CA_VARIABLES if (file := installation.variables.get(name))}
    if wrong := [name for name, roots in bundles.items() if not any(_anchors(r, chain) for r in roots)]:
        yield Diagnosis("problem", f"The proxy's CA is not in {listing(wrong)}, so HTTPS calls fail.", SET_UP)
    if unset := [f"{name} (for {client})" for name, client in READERS.items() if name not in bundles]:
        summary = f"Not set: {listing(unset)}. Those clients' HTTPS calls fail."
        yield Diagnosis("warning" if bundles else "problem", summary, SET_UP)
    only_ours = [name for name, roots in bundles.items() if roots and all(_anchors(r, chain) for r in roots)]
    if narrow := [name for name in only_ours if name != _ADDS_TO_ROOTS]:
        summary = (
            f"No public roots are in {listing(narrow)}, so calls to unopened hosts, such as models, fail."
        )
        yield Diagnosis("problem", summary, SET_UP)


def _roots(file: str) -> list[bytes]:
    """As OpenSSL reads them, in DER. None from a file that it can't read."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(file)
    except OSError:
        return []
    return context.get_ca_certs(binary_form=True)


def _anchors(root: bytes, chain: list[x509.Certificate]) -> bool:
    """Whether the root is in the CA's chain, or is the company's root that signed its end."""
    if any(root == certificate.public_bytes(Encoding.DER) for certificate in chain):
        return True
    top = chain[-1]
    return top.issuer != top.subject and top.issuer.public_bytes() in root


def _pointing_here(installation: Installation) -> list[str]:
    own = urlsplit(
        installation.proxy.url if installation.proxy else f"//localhost:{installation.settings.proxy.port}"
    )

    def is_ours(url: str) -> bool:
        try:
            given = urlsplit(url if "://" in url else f"//{url}")
            host = given.hostname or ""
            return given.port == own.port and (host == own.hostname or is_loopback(host))
        except ValueError:
            return False

    return [name for name in PROXY_VARIABLES if is_ours(installation.variables.get(name, ""))]


def _is_excepted(host: str, exceptions: str) -> bool:
    return bool(urllib.request.proxy_bypass_environment(host, {"no": exceptions}))  # type: ignore[attr-defined]
