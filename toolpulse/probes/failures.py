"""Tells one way of failing from another, so that accepting a failure silences only that one."""

from typing import Final

from toolpulse.probe_runs import ProbeRun
from toolpulse.probes.checks.answer import number_found
from toolpulse.probes.definitions.probe import Probe
from toolpulse.store.sqlite.probes import Failure

# What these checks found is the same for the same fault. The others quote a time, a call or a judge's words.
STEADY_FINDS: Final = frozenset({"schema", "baseline", "number"})
LEEWAY: Final = 0.5  # of how far off a number was, if that is more than the check's own margin


def failure_after(probe: Probe, run: ProbeRun, earlier: Failure | None) -> Failure:
    """For a failed run: the `earlier` failure if this is more of it, or else a new one."""
    failed = [check for check in run.checks if check.verdict == "failed"]
    found = Failure(sorted({check.check for check in failed}), {})
    for check in failed:
        number = number_found(check)
        steady = check.got if check.check in STEADY_FINDS and number is None else ""
        found.faults[f"{check.expected}\n{steady}"] = number
    if not failed and run.summary.startswith("HTTP "):
        found.faults[" ".join(run.summary.split()[:2])] = None
    if earlier is None or earlier.checks != found.checks:
        return found
    if earlier.faults.keys() == found.faults.keys() and not _has_moved(probe, run, earlier):
        return earlier
    found.way = earlier.way + 1
    return found


def described(failure: Failure) -> str:
    """It holds no value, since whoever accepts the failure hears again as soon as this text changes."""
    way = f", in another way ({failure.way})" if failure.way > 1 else ""
    return f"failed {', '.join(failure.checks)}".strip() + way


def _has_moved(probe: Probe, run: ProbeRun, earlier: Failure) -> bool:
    results = (check for check in run.checks if check.check == "number")
    for wanted, check in zip(probe.definition.expect.number, results, strict=False):
        was, now = earlier.faults.get(f"{check.expected}\n"), number_found(check)
        if was is None or now is None:
            continue
        if abs(now - was) > max(wanted.margin, LEEWAY * abs(was - wanted.about)):
            return True
    return False
