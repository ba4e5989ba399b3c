"""Gives the monitor's saved memory the layout of format 2, in which all findings share one lifecycle."""

import sqlite3
from typing import Any

import msgspec

from toolpulse.store.layout import Layout

Saved = dict[str, Any]


def reshape_checkpoints(db: sqlite3.Connection, layout: Layout) -> None:
    rows = db.execute(
        """SELECT rowid, value FROM checkpoints
           WHERE (namespace GLOB 'stream *' AND key = 'state') OR (namespace = 'monitor' AND key = 'pipeline')
           ORDER BY key = 'pipeline'"""
    ).fetchall()
    if not rows:
        return
    import zstandard

    alarms: dict[str, Saved] = {}
    clock = 0.0
    for row, blob in rows:
        saved = msgspec.msgpack.decode(zstandard.decompress(blob))
        if "state" in saved:
            _reshape_tool(saved)
            alarms |= {alarm["finding"]["id"]: alarm for alarm in saved["state"]["alarms"]}
            clock = max(clock, saved["state"]["clock"])
        elif "book" in saved:
            _reshape_pipeline(saved, alarms, clock)
        blob = zstandard.compress(msgspec.msgpack.encode(saved), 1)
        db.execute("UPDATE checkpoints SET value = ? WHERE rowid = ?", (blob, row))


def _reshape_tool(saved: Saved) -> None:
    state = _renamed(saved, ledger="usage")["state"]
    _renamed(
        _renamed(state, likeness="correlation", memory="past")["past"], changes="normals", habits="healed"
    )
    for alarm in state["alarms"]:
        recovery = _renamed(alarm, course="recovery")["recovery"]
        recovery["calm_since"] = recovery["calm_since"] if recovery["calm"] else 0.0
    for name, blob in saved["detectors"].items():
        detector = _renamed(msgspec.msgpack.decode(blob), runs="series_by_outcome")
        saved["detectors"][name] = msgspec.msgpack.encode(detector)


def _reshape_pipeline(saved: Saved, alarms: dict[str, Saved], clock: float) -> None:
    """Mutes are left behind, since the log of actions has them."""
    book, conditions = saved.pop("book"), saved.pop("conditions")["standing"]
    subjects: dict[tuple[str, str], dict[str, Saved]] = {}

    def track(name: str, report: Saved, adoptable: bool, downtime: float) -> None:
        finding, report["adoptable"] = report["finding"], adoptable
        times = {"since": finding["detected_at"] + downtime, "clock": max(clock, report["time"])}
        subjects.setdefault((finding["tool"], finding["environment"]), {})[name] = {"report": report} | times

    for name, report in book["reports"].items():
        if alarm := alarms.get(name):
            track(name, report, alarm["adoptable"], alarm["downtime"])
    for key, held in conditions.items():
        finding = held["finding"]
        if held["taken_as_normal"]:
            finding |= {"ended_at": finding["detected_at"], "ending": "accepted"}
        report = book["reports"].get(finding["id"]) or _report(finding)
        track(msgspec.json.encode(key[2:]).decode(), report, held["lapses_at"] is not None, 0.0)
    saved["lifecycle"] = {"subjects": subjects}
    saved["groups"] = [_group(case, book["reports"]) for case in book["cases"]]


def _group(case: Saved, open_reports: dict[str, Saved]) -> Saved:
    incident = case["incident"]
    findings = sorted(incident["findings"], key=lambda finding: finding["detected_at"])
    # A break that began under a mute was left a notice.
    muted = [f["severity"] for f in findings if f["ended_at"] is None and incident["resolved_at"] is None]
    kept = ("id", "opened_at", "paged_at", "resolved_at", "resolution")
    return {name: incident[name] for name in kept} | {
        "reports": {f["id"]: open_reports.get(f["id"]) or _report(f) for f in findings},
        "severity": max([incident["severity"], *muted], key=("notice", "warning", "page").index),
        "alerted_at": case["alerted_at"],
        "alerted_calls": {f["tool"]: 0 for f in findings} | {incident["tool"]: case["alerted_call"]},
    }


def _report(finding: Saved) -> Saved:
    return {"time": finding["ended_at"] or finding["detected_at"], "finding": finding}


def _renamed(record: Saved, **names: str) -> Saved:
    record.update({new: record.pop(old) for old, new in names.items() if old in record})
    return record
