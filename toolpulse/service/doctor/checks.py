"""Every check, in the order in which a call meets the parts."""

import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from typing import Final

from toolpulse.errors import ToolPulseError
from toolpulse.service.doctor import agent, clients, delivery, machine, pipeline, request
from toolpulse.service.doctor.installation import Diagnoses, Diagnosis, Installation

Check = Callable[[Installation], Diagnoses]

# The names are part of the JSON output, so they never change.
CHECKS: Final[dict[str, Check]] = {
    "settings": pipeline.check_settings,
    "proxy": pipeline.check_proxy,
    "variables": agent.check_variables,
    "trust": agent.check_trust,
    "clients": clients.check_clients,
    "monitor": pipeline.check_monitor,
    "traffic": pipeline.check_traffic,
    "disk": machine.check_disk,
    "clock": machine.check_clock,
    "alerts": delivery.check_alerts,
}


def run_checks(installation: Installation, url: str | None = None) -> Iterator[tuple[str, Diagnosis]]:
    """A check that can't finish is a problem of its own, and the others still run."""
    asked: dict[str, Check] = {"request": partial(request.check_request, url=url)} if url else {}
    for name, check in (CHECKS | asked).items():
        try:
            for diagnosis in check(installation):
                yield name, diagnosis
        except (ToolPulseError, OSError, sqlite3.Error) as error:
            fix = "Run this as the user that runs ToolPulse, with the same --data-dir."
            yield name, Diagnosis("problem", f"Could not be checked: {error}", fix)
