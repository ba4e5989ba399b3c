"""The environment variables that send an agent's traffic through the running proxy."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from toolpulse.capture.local import DATA_DIR_VARIABLE, LABEL_VARIABLES
from toolpulse.capture.proxy_setup.address import ProxyAddress, running_proxy
from toolpulse.capture.proxy_setup.trust import has_certificates, public_roots, write_bundle
from toolpulse.config import Settings
from toolpulse.config.loading import FILE_VARIABLE
from toolpulse.config.proxy import CREDENTIAL_SERVICES
from toolpulse.errors import ToolPulseError

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy")
CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)


class AgentEnvironment(NamedTuple):
    variables: dict[str, str]
    notes: list[str]  # what the user should know about the variables that they had set


def agent_environment(
    settings: Settings, current: Mapping[str, str], no_proxy: str | None = None
) -> AgentEnvironment:
    """Roots and exceptions in `current` are kept. `no_proxy` replaces its exceptions."""
    proxy = _forward_proxy(settings)
    url = _with_credentials(proxy, settings)
    # The proxy refuses its own web port, and a machine must ask for its own credentials itself.
    always_direct = [*CREDENTIAL_SERVICES, *([urlsplit(proxy.web_url).netloc] if proxy.web_url else [])]
    inherited = ",".join(current.get(name, "") for name in NO_PROXY_VARIABLES)
    listed = (inherited if no_proxy is None else no_proxy).replace(",", " ").split()
    unseen = [host for host in dict.fromkeys(listed) if host not in always_direct]

    notes = []
    if unseen and no_proxy is None:
        notes.append(
            f"NO_PROXY hides {', '.join(unseen)} from ToolPulse. To see tools there, add --no-proxy ''."
        )
    replaced = {current[name].rpartition("@")[2] for name in PROXY_VARIABLES if current.get(name)}
    if replaced - {url.rpartition("@")[2]} and not proxy.has_upstream_proxy:
        notes.append(
            "This replaces another proxy. If tools are only reached through it, set proxy.upstream_proxy."
        )

    own_roots = [Path(current[name]) for name in CA_VARIABLES if current.get(name)]
    roots = [*public_roots(), *filter(has_certificates, own_roots), *map(Path, proxy.upstream_roots)]
    bundle = write_bundle(settings.data_dir, [*roots, Path(proxy.ca_certificate)])
    variables = {
        **dict.fromkeys(PROXY_VARIABLES, url),
        **dict.fromkeys(NO_PROXY_VARIABLES, "*" if "*" in unseen else ",".join([*unseen, *always_direct])),
        **dict.fromkeys(CA_VARIABLES, str(bundle.absolute())),
        "NODE_USE_ENV_PROXY": "1",
        **_own_variables(settings),
    }
    return AgentEnvironment(variables, notes)


def _own_variables(settings: Settings) -> dict[str, str]:
    """What capture inside the agent needs, since it reads no settings file.

    The `ship` settings stay out: the proxy's own process reads or ships that spool, within its limits.
    """
    variables = {DATA_DIR_VARIABLE: str(settings.data_dir.absolute())}
    if "environment" in settings.model_fields_set:
        variables[LABEL_VARIABLES["environment"]] = settings.environment
    if settings.source_file:  # for ToolPulse's own commands, whatever folder they are started in
        variables[FILE_VARIABLE] = str(settings.source_file)
    return variables


def _forward_proxy(settings: Settings) -> ProxyAddress:
    proxy = running_proxy(settings.data_dir)
    if proxy is None:
        raise ToolPulseError(
            f"no proxy is running on {settings.data_dir}; start `toolpulse run`, or give its --data-dir"
        )
    if proxy.reverse_target:
        raise ToolPulseError(
            f"the proxy is in reverse mode and needs no variables; "
            f"give the agent {proxy.url} in place of {proxy.reverse_target}"
        )
    return proxy


def _with_credentials(proxy: ProxyAddress, settings: Settings) -> str:
    if not proxy.needs_credentials:
        return proxy.url
    if settings.proxy.credentials is None:
        raise ToolPulseError(
            "the proxy needs credentials; give its --config, or set TOOLPULSE_PROXY__CREDENTIALS"
        )
    user, _, password = settings.proxy.credentials.get_secret_value().partition(":")
    return proxy.url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)
