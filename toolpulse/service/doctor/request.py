"""The one check that goes outside, and only when asked: a request made as an agent started here would."""

import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Final

import httpx

from toolpulse import wording
from toolpulse.capture.sdk.peer import ProxyFinder
from toolpulse.monitor.pipeline import CLOCK_SLACK
from toolpulse.redact import scrub_text
from toolpulse.service.doctor.agent import SET_UP
from toolpulse.service.doctor.installation import Diagnoses, Diagnosis, Installation
from toolpulse.service.doctor.machine import SET_CLOCK

ANSWER_SECONDS: Final = 15
_PROBE: Final = {"X-ToolPulse-Probe": "1"}  # keeps the call out of baselines
_PROXYS_OWN: Final = {
    HTTPStatus.PROXY_AUTHENTICATION_REQUIRED: SET_UP,
    HTTPStatus.FORBIDDEN: "If the refusal is ToolPulse's, add the host to proxy.allowed_hosts.",
    HTTPStatus.BAD_GATEWAY: "If the tool is up, it may need proxy.upstream_roots or proxy.upstream_proxy.",
}


def check_request(installation: Installation, url: str) -> Diagnoses:
    proxy = ProxyFinder(installation.settings.data_dir).find()
    try:
        with httpx.stream("GET", url, headers=_PROBE, timeout=ANSWER_SECONDS) as response:
            info = response.extensions["network_stream"].get_extra_info
            is_seen = proxy is not None and proxy.is_peer(info("server_addr"), info("ssl_object"))
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        fix = "Mend the variables and trust above. If they are fine, check the URL and proxy.allowed_hosts."
        yield Diagnosis("problem", scrub_text(f"It failed: {type(error).__name__}: {error}"), fix)
        return
    code = response.status_code
    if not is_seen:
        fix = f"{SET_UP} Check that the host is not in NO_PROXY, or passed through."
        yield Diagnosis("problem", f"It got status {code}, but ToolPulse did not see it.", fix)
    elif advice := next((fix for own, fix in _PROXYS_OWN.items() if own == code), None):
        yield Diagnosis("warning", f"It reached the proxy, and got status {code}.", advice)
    else:
        yield Diagnosis("ok", f"It went through the proxy, and got status {code}.")
    yield from _compare_clocks(response.headers)


def _compare_clocks(headers: httpx.Headers) -> Diagnoses:
    with suppress(ValueError):  # the server gave no usable time
        served_at = parsedate_to_datetime(headers.get("date", "")).replace(tzinfo=UTC).timestamp()
        lead = time.time() - served_at - int(headers.get("age", 0))  # a cache keeps the first answer's date
        if abs(lead) > CLOCK_SLACK:
            side = "ahead of" if lead > 0 else "behind"
            yield Diagnosis(
                "warning", f"This clock is {wording.duration(abs(lead))} {side} the server's.", SET_CLOCK
            )
        else:
            yield Diagnosis("ok", "This clock agrees with the server's.")
