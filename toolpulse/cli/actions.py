"""Waits for a logged action to take effect."""

from typing import TYPE_CHECKING

from toolpulse.cli import output

if TYPE_CHECKING:
    from toolpulse.config import Settings


def see_through(settings: "Settings") -> bool:
    from toolpulse.monitor.carrying_out import carry_out_actions

    applied = carry_out_actions(settings)
    if not applied:
        output.note("It is recorded. The monitor is busy, and will carry it out as soon as it can.")
    return applied
