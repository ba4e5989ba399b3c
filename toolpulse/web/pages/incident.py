"""The page that each alert links to."""

from functools import partial
from typing import Final

from fastapi import Request, Response

from toolpulse import wording
from toolpulse.alerts.routing import Routing
from toolpulse.alerts.status import deliveries
from toolpulse.alerts.wording import ENDINGS, cause, events, rest_of_story
from toolpulse.config import Settings
from toolpulse.findings import Incident
from toolpulse.incidents import shield
from toolpulse.monitor import operations
from toolpulse.probes import review
from toolpulse.store.queries import affected
from toolpulse.store.queries.evidence import Evidence, gather
from toolpulse.store.queries.examples import paths_of
from toolpulse.store.queries.impact import FieldSeries
from toolpulse.store.queries.reader import Reader
from toolpulse.web.api.incidents import NamedIncident, select
from toolpulse.web.dependencies import CurrentSettings
from toolpulse.web.pages import bodies, charts, common, fields, ranges
from toolpulse.web.pages.activity import as_people_did_them
from toolpulse.web.pages.rendering import page_router, render
from toolpulse.web.pages.sections import SECTIONS

MOST_RELATED: Final = 10
MOST_AFFECTED: Final = 10
MEASURES: Final = {"number": "Median of", "length": "Median length of", "count": "Median items in"}
FALSE_ENDING: Final = "Someone marked it as a false alarm."

router = page_router()


@router.get("/incidents/{incident_id}")
def incident_page(request: Request, incident: NamedIncident, settings: CurrentSettings) -> Response:
    with Reader(settings.data_dir) as reader:
        evidence = gather(reader, incident)
        sections = [(section, section.load(reader, incident, settings)) for section in SECTIONS]
        poisoned = affected.totals(reader, incident)
        affected_calls = affected.calls(reader, incident, MOST_AFFECTED) if poisoned.calls else []
        mutes = operations.active_mutes(reader.db)
        sent = deliveries(reader.db, incident.id)
        undoable = operations.undoable(reader.db, incident.findings)
        others = [each for each in select(reader.db, "open") if each.id != incident.id]
        shared, marks = common.context(request, reader.db, settings), review.false_alarms(reader.db)
    marked = {finding.id for finding in incident.findings if marks.mark_of(incident, finding)}
    is_false = marks.ending(incident) == "false alarm"
    span = charts.Span(evidence.onset, incident.resolved_at or evidence.period.until, incident.severity)
    timeline = charts.Timeline(evidence.period, [span])
    kinds = [finding.kind for finding in incident.findings]
    rows = [_field_row(timeline, series) for series in evidence.fields]
    changed = [path for finding in incident.findings[:1] for path in paths_of(finding)]
    shown = {"Before": evidence.before, "After": evidence.after} if kinds[:1] != ["silence"] else {}
    return render(
        request,
        "incident.html",
        incident=incident,
        title=cause(incident),
        story=rest_of_story(incident),
        ending=FALSE_ENDING if is_false else ENDINGS.get(incident.resolution, "The alert was withdrawn."),
        marked=marked,
        shield_status=incident.shield and shield.status(incident.shield),
        affected=poisoned,
        affected_calls=affected_calls,
        caveats=affected.caveats(incident),
        link_to_trace=settings.web.link_to_trace,
        evidence=evidence,
        ongoing=incident.open_findings,
        mutes=[m for m in mutes if m in evidence.actions],
        undoable=undoable,
        deliveries=sent,
        timeline=timeline,
        rows=rows + timeline.rate_rows(evidence.traffic, evidence.step, kinds),
        schema=list(fields.schema_lines(evidence.diff)) if evidence.diff else [],
        examples={name: e and (e.time, bodies.lines(e.body, changed)) for name, e in shown.items()},
        is_read_from_text=_is_read_from_text(evidence),
        traces=list(dict.fromkeys(trace for finding in incident.findings for trace in finding.traces)),
        events=[
            (time, text.replace(ENDINGS["accepted"], FALSE_ENDING) if is_false else text)
            for time, text in events(incident, as_people_did_them(evidence.actions))
        ],
        unsent=_why_unsent(incident, settings),
        related=[each for each in others if _is_related(each, incident)][:MOST_RELATED],
        sections=[(section, data) for section, data in sections if data is not None],
        **shared,
    )


def _field_row(timeline: charts.Timeline, series: FieldSeries) -> charts.ChartRow:
    name = (
        f"`{series.field}`" if series.field else "the request" if series.side == "request" else "the answer"
    )
    if series.outcome is None:
        show = partial(ranges.of_bin, whole=series.aspect != "number")
        row = timeline.row(f"{MEASURES[series.aspect]} {name}", series.points, series.step, show, hit=True)
        return row._replace(peak=row.peak.replace("up to", "at its peak"))
    outcome = f'"{series.outcome}"' if series.aspect == "value" else series.outcome
    return timeline.row(f"{name} is {outcome}", series.points, series.step, wording.percent, hit=True)


def _is_read_from_text(evidence: Evidence) -> bool:
    """The examples of a tool that answers in text hold the fields that were read from it."""
    usual = evidence.diff.before.fields if evidence.diff else []
    has_fields = evidence.before is not None and not isinstance(evidence.before.body, str)
    return has_fields and any(stats["text_format"].calls for stats in usual)


def _why_unsent(incident: Incident, settings: Settings) -> str:
    if incident.severity == "notice":
        return "Notices are never sent."
    if incident.shadow:
        return "This tool is in shadow mode, so its incidents are recorded and never sent."
    if all(finding.muted for finding in incident.findings):
        return "Nothing was sent, since it is muted."
    if not Routing(settings).hearing(incident):
        return f"Nothing was sent, since no alert channel takes this tool's {incident.severity}s."
    if incident.resolved_at is None:
        return "Nothing was sent yet. A monitor with this channel in its settings sends it when it starts."
    return "Nothing was sent. It came from a replay, or from before its channel was set up."


def _is_related(other: Incident, incident: Incident) -> bool:
    return other.tool == incident.tool or (other.host is not None and other.host == incident.host)
