"""Checks of the machine: its disk and its clock."""

import shutil
import tempfile
import time
from typing import Final

from toolpulse import wording
from toolpulse.monitor.pipeline import CLOCK_SLACK
from toolpulse.service.doctor.installation import Diagnoses, Diagnosis, Installation
from toolpulse.store.layout import Layout

MEGABYTE: Final = 2**20
LEAST_FREE_BYTES: Final = 100 * MEGABYTE
SET_CLOCK: Final = "Turn on time synchronisation, such as with `timedatectl set-ntp true`."


def check_disk(installation: Installation) -> Diagnoses:
    layout, spool_limit = Layout(installation.settings.data_dir), installation.settings.spool.max_bytes
    folder = next(place for place in (layout.root, *layout.root.parents) if place.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        fix = "Give ToolPulse's user that folder, or choose another --data-dir."
        yield Diagnosis("problem", f"Can't write to {folder}: {error.strerror}.", fix)
        return
    free = shutil.disk_usage(folder).free
    summary = f"{free // MEGABYTE:,} MB are free in {folder}"
    fix = "Free some space, lower store.retention_days, or use `toolpulse purge`."
    if free < LEAST_FREE_BYTES:
        yield Diagnosis("problem", f"Only {summary}.", fix)
    elif free < spool_limit:
        yield Diagnosis(
            "warning", f"{summary}, and the spool may grow to {spool_limit // MEGABYTE:,} MB.", fix
        )
    else:
        yield Diagnosis("ok", f"{summary}.")
    if layout.damaged.is_dir() and any(layout.damaged.iterdir()):
        fix = "Check the disk. Restore a backup if you need their rows, then delete that folder."
        yield Diagnosis("warning", f"Damaged files were set aside in {layout.damaged}.", fix)


def check_clock(installation: Installation) -> Diagnoses:
    """With no one outside to ask, the clock can only be set against the times that were recorded."""
    latest = max([installation.gauge("heartbeat") or 0, *(tool.last_seen for tool in installation.tools)])
    if (ahead := latest - time.time()) > CLOCK_SLACK:
        yield Diagnosis(
            "problem", f"It is {wording.duration(ahead)} behind times that are already stored.", SET_CLOCK
        )
    elif future := sum(installation.counts.get("future_calls", {}).values()):
        summary = (
            f"Calls dated in the future so far: {future:,.0f}. A sender's clock is fast, or this is slow."
        )
        yield Diagnosis("warning", summary, SET_CLOCK)
    elif latest:
        yield Diagnosis("ok", "It agrees with the stored times. --fetch URL compares it with a server's.")
    else:
        yield Diagnosis("skipped", "Nothing is stored to compare it with. --fetch URL asks a server.")
