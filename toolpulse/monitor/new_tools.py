"""Notices of new tools: a few a day by name, and one that counts the rest."""

from collections.abc import Iterable, Sequence
from typing import Final

from msgspec.structs import replace

from toolpulse import wording
from toolpulse.calls import DAY, Call, Condition
from toolpulse.findings import Report
from toolpulse.incidents.conditions import report_of
from toolpulse.incidents.grouping import Group

KIND: Final = "new_tool"
MOST_NOTICES: Final = 5  # in a day, for one environment


def notices(first_calls: Sequence[Call], groups: Iterable[Group]) -> list[Report]:
    """For the tools of these calls. An incident's group outlasts its notice by a day, so none is missed."""
    if not first_calls:
        return []
    held = (report for group in groups for report in group.reports.values())
    earlier = sorted((report for report in held if report.finding.kind == KIND), key=lambda each: each.time)
    given: dict[str, Report] = {}
    for call in first_calls:
        earlier = [report for report in earlier if call.time - report.time < DAY]
        recent = [report for report in earlier if report.finding.environment == call.environment]
        if len(recent) < MOST_NOTICES:
            earlier.append(report := _notice(call))
        else:
            report = _with_one_more(recent[-1], is_news=recent[-1].finding.id in given and recent[-1].is_news)
            earlier[earlier.index(recent[-1])] = report
        given[report.finding.id] = report
    return list(given.values())


def _notice(first: Call) -> Report:
    about = Condition(
        time=first.time,
        tool=first.tool,
        environment=first.environment,
        host=first.host,
        kind=KIND,
        severity="notice",
        summary="the tool is new",
        lapses=True,
    )
    return report_of(about, earlier=None, is_used=True)


def _with_one_more(report: Report, is_news: bool) -> Report:
    further = report.finding.evidence.get("further_tools", 0) + 1
    summary = f"the tool is new, and {wording.count(further, 'more new tool')} came after it"
    finding = replace(report.finding, summary=summary, evidence={"further_tools": further})
    return replace(report, finding=finding, is_news=is_news)
