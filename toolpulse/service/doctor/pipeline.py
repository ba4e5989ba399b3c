"""Checks of ToolPulse's own parts: its settings, its proxy, its monitor, and the calls that reach them."""

import fcntl
import time
from typing import Final

import httpx

from toolpulse import wording
from toolpulse.alerts.wording import listing
from toolpulse.calls import DAY, MINUTE
from toolpulse.capture.proxy_setup.address import LIVENESS_PATH
from toolpulse.capture.proxy_setup.bypass import is_bypassed
from toolpulse.config.loading import stray_variables
from toolpulse.errors import ToolPulseError
from toolpulse.monitor.rules import load_rules
from toolpulse.service.doctor.installation import Diagnoses, Diagnosis, Installation, ago
from toolpulse.store.layout import Layout
from toolpulse.web.auth import lockout
from toolpulse.web.health import SILENCE_SECONDS
from toolpulse.web.series.own_health import spool_metrics

ANSWER_SECONDS: Final = 5
LONGEST_LAG: Final = 5 * MINUTE
LONGEST_QUIET: Final = DAY
START: Final = "Start `toolpulse run`, or give the running one's --data-dir."
ELSEWHERE: Final = Diagnosis("skipped", "Only capture runs here. Run this where the monitor is, too.")


def check_settings(installation: Installation) -> Diagnoses:
    settings = installation.settings
    try:
        load_rules(settings, strict=True)
    except ToolPulseError as error:
        yield Diagnosis("problem", str(error), "Mend that file. A running monitor loads it again by itself.")
    else:
        yield Diagnosis("ok", f"Valid, from {settings.source_file or 'the defaults and variables'}.")
    if problem := lockout(settings.web):
        yield Diagnosis("problem", problem, "Set web.tokens, or listen on loopback.")
    for warning in stray_variables():
        yield Diagnosis("warning", warning, "Rename or unset that variable.")


def check_proxy(installation: Installation) -> Diagnoses:
    proxy, folder = installation.proxy, installation.settings.data_dir
    if proxy is None:
        if _monitor_is_alive(installation):
            yield Diagnosis("skipped", "None runs on this data folder, so calls must come from elsewhere.")
        else:
            yield Diagnosis("problem", f"None is running on {folder}.", START)
        return
    try:
        httpx.get(proxy.url + LIVENESS_PATH, trust_env=False, timeout=ANSWER_SECONDS).raise_for_status()
    except httpx.HTTPError as error:
        summary = f"It does not answer at {proxy.url} ({type(error).__name__})."
        yield Diagnosis("problem", summary, "Read the log of `toolpulse run`, and restart it.")
    else:
        target = f", in front of {proxy.reverse_target}" if proxy.reverse_target else ""
        yield Diagnosis("ok", f"It answers at {proxy.url}{target}.")
    if is_bypassed(folder):
        yield Diagnosis("problem", "The bypass is on, so nothing is recorded.", "Run `toolpulse bypass off`.")


def check_monitor(installation: Installation) -> Diagnoses:
    if installation.ships_its_calls:
        yield ELSEWHERE
        return
    heartbeat = installation.gauge("heartbeat")
    if heartbeat and _monitor_is_alive(installation):
        yield Diagnosis("ok", f"It showed life {ago(heartbeat)}.")
    else:
        summary = (
            f"It last showed life {ago(heartbeat)}." if heartbeat else "It has never run on this folder."
        )
        fix = (
            "Read the log of `toolpulse run`. Calls wait in the spool meanwhile."
            if installation.proxy
            else START
        )
        yield Diagnosis("problem", summary, fix)
    if faults := sum(installation.counts.get("monitor_errors", {}).values()):
        summary = f"Faults that it has survived so far: {faults:,.0f}."
        yield Diagnosis("warning", summary, "Report the traceback in its log. It quotes no bodies.")


def check_traffic(installation: Installation) -> Diagnoses:
    spool = {metric.name: metric.samples[0].value for metric in spool_metrics(installation.settings)}
    if (lag := spool["toolpulse_spool_lag_seconds"]) > LONGEST_LAG:
        fix = "Get the monitor going, give it more CPU, or add busy hosts to proxy.pass_through_hosts."
        yield Diagnosis("problem", f"Calls have been waiting in the spool for {wording.duration(lag)}.", fix)
    elif installation.ships_its_calls:
        yield ELSEWHERE
    elif installation.tools:
        yield _calls_seen(installation)
    elif spool["toolpulse_spool_backlog_bytes"]:
        yield Diagnosis("ok", "The first calls are in the spool, on their way to the store.")
    else:
        yield Diagnosis("warning", "No call has been seen yet.", _how_to_send(installation))
    for name, what, fix in (
        ("dropped", "Records dropped", "docs/runbook.md says what to do about each reason."),
        (
            "overflow",
            "Sightings past a cap",
            "Name tools by rule, or raise detection.max_tools or max_fields.",
        ),
    ):
        if amounts := [f"{n:,.0f} {label}" for label, n in installation.counts.get(name, {}).items() if n]:
            yield Diagnosis("warning", f"{what} so far: {listing(amounts)}.", fix)


def _calls_seen(installation: Installation) -> Diagnosis:
    latest = max(tool.last_seen for tool in installation.tools)
    if time.time() - latest > LONGEST_QUIET:
        return Diagnosis("warning", f"The latest call was {ago(latest)}.", _how_to_send(installation))
    calls, learning = (
        sum(t.calls for t in installation.tools),
        sum(t.state == "learning" for t in installation.tools),
    )
    totals = f"Calls: {calls:,}. Tools: {len(installation.tools):,}, of which {learning:,} still learning."
    return Diagnosis("ok", f"The latest call was {ago(latest)}. {totals}")


def _how_to_send(installation: Installation) -> str:
    if installation.proxy and installation.proxy.reverse_target:
        return f"Give the agent {installation.proxy.url} in place of {installation.proxy.reverse_target}."
    return "Start the agent with `toolpulse exec -- COMMAND`, and have it call a tool."


def _monitor_is_alive(installation: Installation) -> bool:
    """Its last heartbeat outlasts a monitor by a while, but its lock does not."""
    if time.time() - (installation.gauge("heartbeat") or 0) > SILENCE_SECONDS:
        return False
    try:
        with Layout(installation.settings.data_dir).writer_lock.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError) as error:
        return isinstance(error, BlockingIOError)
    return False
