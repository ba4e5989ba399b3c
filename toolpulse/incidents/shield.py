"""An incident's shield, as it follows from what the monitor has noted on its findings."""

from typing import Final

from toolpulse.findings import Finding, Incident, IncidentShield, ShieldMode

_MODES: Final[tuple[ShieldMode, ...]] = ("off", "repair", "block")


def shield_of(incident: Incident) -> IncidentShield | None:
    """None if no shield could do anything about it, and none has."""
    noted = [finding.shield for finding in incident.findings if finding.shield]
    ongoing = [(f, f.shield) for f in incident.open_findings if f.shield and incident.resolved_at is None]
    repaired, blocked = sum(each.repaired for each in noted), sum(each.blocked for each in noted)
    if not (ongoing or repaired or blocked):
        return None
    worst = [(f, each) for f, each in ongoing if f.severity == incident.severity]
    repairs = [(f, each) for f, each in ongoing if each.steps]
    must_block = any(each.can_block and not each.steps for _, each in worst)
    mode = _MODES[max((_MODES.index(each.mode) for _, each in ongoing), default=0)]
    tally = f"shielded: {repaired:,} repaired, {blocked:,} blocked"
    example = next((each for _, each in repairs if each.before), None)

    def about(finding: Finding, text: str) -> str:
        return text if len(incident.tools) == 1 else f"{finding.tool}: {text}"

    return IncidentShield(
        mode=mode,
        proposed="block" if must_block else "repair" if repairs else "off",
        can_block=any(each.can_block for _, each in ongoing),
        steps=list(dict.fromkeys(about(f, step) for f, each in repairs for step in each.steps)),
        before=example.before if example else "",
        after=example.after if example else "",
        notes=list(dict.fromkeys(about(f, note) for f, each in worst for note in each.notes)),
        repaired=repaired,
        blocked=blocked,
        summary=tally if mode != "off" or repaired or blocked else "",
    )


def sentence(shield: IncidentShield) -> str:
    return f"{'the tool is' if shield.mode != 'off' else 'for a time it was'} {shield.summary}"


def described(incident: Incident) -> list[str]:
    """A few lines for an alert or a terminal: what the shield does or would do, and the command for it."""
    if (shield := incident.shield) is None:
        return []
    if incident.resolved_at is not None:
        return [f"Down, since the incident has ended. It was {shield.summary}."]
    lines = [status(shield), *(f"rule:   {step}" for step in shield.steps)]
    if shield.before:
        lines += [f"before: {shield.before}", f"after:  {shield.after}"]
    lines += [f"{note[:1].upper()}{note[1:]}." for note in shield.notes]
    if shield.mode != "off" or shield.proposed != "off":
        lines.append(f"toolpulse shield {incident.id} --{'on' if shield.mode == 'off' else 'off'}")
    return lines


def status(shield: IncidentShield) -> str:
    if shield.mode != "off":
        return f"Up. It {_deed(shield, shield.mode, 's')}."
    return "Down." if shield.proposed == "off" else f"Down. It can {_deed(shield, shield.proposed, '')}."


def _deed(shield: IncidentShield, mode: ShieldMode, ending: str) -> str:
    if mode == "repair":
        return f"repair{ending} the broken answers"
    repairs = f"repair{ending} what it can, and " if shield.steps else ""
    return f"{repairs}block{ending} the {'other ' * bool(repairs)}broken answers"
