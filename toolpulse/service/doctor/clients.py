"""Checks for clients that the variables don't reach: those with roots of their own, and an old Node."""

import re
import shutil
import subprocess
from typing import Final

from toolpulse.alerts.wording import listing
from toolpulse.capture.proxy_setup.refusals import ACCEPTED_SINCE, HUNG_UP, REFUSED, recent_refusals
from toolpulse.service.doctor.installation import Diagnoses, Diagnosis, Installation, Status, ago

ANSWER_SECONDS: Final = 10
TRUST_IT: Final = (
    "Give that client the bundle in SSL_CERT_FILE, as docs/clients.md shows for Stripe, Java and others, "
    "or add the host to proxy.pass_through_hosts."
)
UPGRADE_NODE: Final = "If an agent runs on it, use Node 22.21 or 24.5 and newer, or see docs/clients.md."
_OUTCOMES: Final[dict[str, tuple[Status, str]]] = {
    REFUSED: ("problem", "A client refused the proxy's CA for {hosts}, last {ago}, so its calls fail."),
    ACCEPTED_SINCE: (
        "warning",
        "A client refused the proxy's CA for {hosts}, last {ago}. It or another has accepted it since.",
    ),
    HUNG_UP: (
        "warning",
        "A client hung up during the handshake for {hosts}, last {ago}. It may not trust the proxy's CA.",
    ),
}


def check_clients(installation: Installation) -> Diagnoses:
    if installation.proxy is None or installation.proxy.reverse_target:
        yield Diagnosis("skipped", "Only a running forward proxy has any.")
        return
    complaints = [*_refusals(installation), *_old_node(installation)]
    yield from complaints or [Diagnosis("ok", "None refused the CA in the last hour.")]


def _refusals(installation: Installation) -> Diagnoses:
    recent = recent_refusals(installation.settings.data_dir)
    for outcome, (status, summary) in _OUTCOMES.items():
        if alike := [refusal for refusal in recent if refusal.outcome == outcome]:
            hosts = listing([refusal.host for refusal in alike])
            yield Diagnosis(status, summary.format(hosts=hosts, ago=ago(alike[0].at)), TRUST_IT)


def _old_node(installation: Installation) -> Diagnoses:
    node = shutil.which("node", path=installation.variables.get("PATH", ""))
    version = node and _node_version(node)
    if not version or version >= (24, 5) or (22, 21) <= version < (23, 0):
        return
    ignorer = "its http and https modules ignore" if version >= (24, 0) else "it ignores"
    summary = f"{node} is Node {version[0]}.{version[1]}: {ignorer} the proxy variables, so calls go unseen."
    yield Diagnosis("warning", summary, UPGRADE_NODE)


def _node_version(node: str) -> tuple[int, int] | None:
    try:
        printed = subprocess.run([node, "--version"], capture_output=True, timeout=ANSWER_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.match(rb"v(\d+)\.(\d+)", printed)
    return (int(found[1]), int(found[2])) if found else None
