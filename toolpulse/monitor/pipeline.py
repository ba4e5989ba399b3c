"""Calls in, changes out. Live traffic and replay both run through here, and it does no I/O."""

import logging
import traceback
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from heapq import nlargest
from typing import Final

import msgspec

from toolpulse.calls import DAY, MINUTE, WINDOW, Call, Condition
from toolpulse.detect.detection import Detection, DetectionState
from toolpulse.findings import Incident, Report
from toolpulse.incidents.grouping import Group, Grouping
from toolpulse.incidents.lifecycle import Lifecycle, Subject
from toolpulse.incidents.policy import Mute
from toolpulse.monitor import new_tools
from toolpulse.monitor.changes import Changes
from toolpulse.monitor.links import Link, Links
from toolpulse.monitor.replacements import replacements
from toolpulse.monitor.rules import Rules
from toolpulse.monitor.tool import Tool, Usage
from toolpulse.monitor.tool_cap import ToolCap

CLOCK_SLACK: Final = MINUTE  # how far ahead of the wall clock a call may claim to be
STRAY_CALLS: Final = 10  # fewer than this, with dates far ahead, move no clock but their own tool's
UNUSED_AFTER: Final = 30 * DAY

log = logging.getLogger(__name__)


class PipelineState(msgspec.Struct):
    started_at: float = 0.0
    lifecycle: Lifecycle = msgspec.field(default_factory=Lifecycle)
    groups: list[Group] = []
    links: dict[tuple[str, str, str], Link] = {}
    last_action: int = 0

    def of_tools(self, is_own: Callable[[str], bool]) -> "PipelineState":
        """The part that concerns these tools."""
        subjects = {key: named for key, named in self.lifecycle.subjects.items() if is_own(key[0])}
        return msgspec.structs.replace(
            self,
            lifecycle=Lifecycle(subjects),
            groups=[group for group in self.groups if is_own(group.first.tool)],
            links={key: link for key, link in self.links.items() if is_own(key[1]) and is_own(key[2])},
        )


class Pipeline:
    def __init__(self, rules: Rules, state: PipelineState | None = None, tools: Iterable[Tool] = ()) -> None:
        self.rules, self.state = rules, state or PipelineState()
        self.tools: dict[Subject, Tool] = {tool.key: tool for tool in tools}
        self.clock = 0.0  # the time up to which this run has watched every tool
        self._lifecycle, self._links = self.state.lifecycle, Links(self.state.links)
        self._grouping = Grouping(rules.policy, self.state.groups)
        self._latest_times: list[float] = []
        self._cap = ToolCap()

    @property
    def present(self) -> float:
        """The monitor's own time, which after a replay lies in the past."""
        return max([self.clock, *self._latest_times[:1], *(tool.clock for tool in self.tools.values())])

    def ingest(self, items: Sequence[Call | Condition], now: float) -> Changes:
        """Take in calls and conditions that are in rough order of time. `now` is the wall clock."""
        changes, by_tool, conditions = Changes(), defaultdict[Subject, list[Call]](list), []
        times = (item.time for item in items if item.time <= now + CLOCK_SLACK)
        self._latest_times = nlargest(STRAY_CALLS, [*self._latest_times, *times])
        is_live = now - max([self.clock, *self._latest_times]) <= WINDOW
        for item in items:
            if is_future := item.time > now + CLOCK_SLACK:
                item.time = now
                changes.counts["future_calls", ""] += 1
            if isinstance(item, Condition):
                conditions.append(item)
            elif item.probe or (is_future and not is_live):  # it would take its tool away from the recording
                changes.add(self._unanalysed([item]))
            else:
                by_tool[item.tool, item.environment].append(item)
        self.state.started_at = self.state.started_at or (items[0].time if items else 0.0)
        for condition in conditions:
            is_used = self._is_used(condition, by_tool.get((condition.tool, condition.environment), []))
            changes.reports += self._lifecycle.state_condition(condition, self.clock, is_used)
        if newcomers := [calls for key, calls in by_tool.items() if key not in self.tools]:
            changes.add(self._admit(newcomers, by_tool))
        for key, calls in by_tool.items():
            changes.add(self._observe(key, calls))
        for condition in replacements(self.tools, by_tool):
            changes.reports += self._lifecycle.state_condition(condition, self.clock)
        if len(self._latest_times) == STRAY_CALLS and self._latest_times[-1] > self.clock:
            changes.add(self._pass_time(self._latest_times[-1]))
        return self._filed(changes)

    def advance(self, time: float) -> Changes:
        """Let time pass for every tool."""
        return self._filed(self._pass_time(time))

    def resume(self, time: float, backwards: bool = False) -> Changes:
        """Carry on at `time`. The monitor was off until then, or with `backwards` the clock was set back."""
        changes, self.clock, self._latest_times = Changes(), time, []
        self._lifecycle.resume(time, backwards)
        for tool in (tool for tool in self.tools.values() if backwards and tool.clock > time):
            changes.reports += self._lifecycle.state(tool.detection.resume(time), time)
            changes.tools.add(tool.key)
        return self._filed(changes)

    def finish(self, keys: Iterable[Subject]) -> Changes:
        """Close these tools' last windows, without letting time pass beyond their last calls."""
        changes = Changes()
        for tool in (self.tools[key] for key in keys if key in self.tools):
            with _guarded("window", changes):
                changes.reports += self._lifecycle.state(tool.detection.close_window(tool.clock), self.clock)
            changes.tools.add(tool.key)
        return self._filed(changes)

    def refresh(self, keys: Iterable[Subject]) -> Changes:
        """Bring the numbers of these tools' findings up to date."""
        changes = Changes()
        for tool in (self.tools[key] for key in keys if key in self.tools):
            with _guarded("window", changes):
                changes.reports += self._lifecycle.state(tool.detection.reports(), self.clock)
        return self._filed(changes)

    def follow(self, rules: Rules) -> Changes:
        """Work by new rules from now on. `review` applies them to what is open."""
        self.rules, self._grouping.policy = rules, rules.policy
        for tool in self.tools.values():
            tool.follow(rules)
        return Changes(tools=set(self.tools))

    def review(self, mutes: Sequence[Mute], time: float) -> Changes:
        reports = [self._annotated(report) for report in self._lifecycle.open_reports()]
        return Changes(incidents=_by_id(self._grouping.review(reports, mutes, time)))

    def accept(self, shown: Container[str], time: float) -> Changes:
        changes = Changes(reports=self._lifecycle.accept(shown, time))
        for finding in (report.finding for report in changes.reports):
            if tool := self.tools.get((finding.tool, finding.environment)):
                tool.detection.take_as_normal(finding)
        return self._filed(changes)

    def undo_accept(self, findings: Container[str], time: float) -> Changes:
        reopened = set()
        for finding, by_detector in self._lifecycle.accepted(findings):
            tool = self.tools.get((finding.tool, finding.environment))
            if not by_detector or (tool and tool.detection.reopen(finding.id)):
                reopened.add(finding.id)
        return self._filed(Changes(reports=self._lifecycle.reopen(reopened, time)))

    def forget(self, names: Sequence[str], period: tuple[float, float] | None, findings: set[str]) -> Changes:
        """Drop these findings, and what was learned of these tools (or all) in a period (or ever)."""
        self._lifecycle.forget(findings)
        changes = Changes(incidents=_by_id(self._grouping.forget(findings, self.present)), forgotten=findings)
        for tool in [tool for tool in self.tools.values() if not names or tool.name in names]:
            if period:
                tool.detection.forget(*period, findings)
                changes.tools.add(tool.key)
            else:
                changes.add(self._remove(tool))
                self._links.forget(tool.name)
        return self._filed(changes)

    def merge(self, old: str, new: str) -> Changes:
        """The tool `old` turned out to be part of `new`, which takes over its totals and learns afresh."""
        changes = Changes()
        for tool in [tool for tool in self.tools.values() if tool.name == old]:
            changes.add(self._remove(tool))
            key = (new, tool.environment)
            (self.tools.get(key) or self._add_tool(key)).inherit(tool.usage)
            changes.tools.add(key)
        return self._filed(changes)

    def _pass_time(self, time: float) -> Changes:
        changes = Changes()
        for key, tool in self.tools.items():
            had_calls = tool.detection.state.window_calls
            with _guarded("window", changes):
                changes.reports += tool.advance(time, self._lifecycle, self.clock)
            if had_calls != tool.detection.state.window_calls:
                changes.tools.add(key)
        for subject in self._lifecycle.subjects.keys() - self.tools.keys():
            changes.reports += self._lifecycle.adopt(subject, time)
        self.clock = max(self.clock, time)
        return changes

    def _filed(self, changes: Changes) -> Changes:
        """Group the step's reports into incidents, in the order of their times."""
        reports = sorted(map(self._annotated, changes.reports), key=lambda r: (r.time, r.finding.tool))
        changes.incidents |= _by_id([*self._grouping.file(reports), *self._grouping.advance(self.clock)])
        changes.reports = [report for report in reports if report.is_news]
        changes.tools |= {
            (r.finding.tool, r.finding.environment) for r in changes.reports
        } & self.tools.keys()
        return changes

    def _annotated(self, report: Report) -> Report:
        finding = report.finding
        if tool := self.tools.get((finding.tool, finding.environment)):
            finding.host = finding.host or tool.usage.host
        return self._links.annotate(report)

    def _is_used(self, condition: Condition, new_calls: list[Call]) -> bool:
        if tool := self.tools.get((condition.tool, condition.environment)):
            if condition.time - tool.usage.last_seen < UNUSED_AFTER:
                return True
        elif len(self.tools) >= self.rules.settings.detection.max_tools:
            return True  # its calls may have found no place
        return any(call.time <= condition.time for call in new_calls[:1])

    def _observe(self, key: Subject, calls: list[Call]) -> Changes:
        changes = Changes()
        if tool := self.tools.get(key):
            changes.tools.add(key)
            with _guarded("analysis", changes):
                changes.add(tool.read(calls))
                self._links.observe(calls)
                for part in tool.ingest(calls, self._lifecycle, self.clock):
                    changes.add(part)
        elif not self.rules.policy.rule(key[0]).ignore:
            changes.counts["overflow", "tools"] += len(calls)
        if rest := calls[changes.rows.calls :]:
            changes.add(self._unanalysed(rest))
        return changes

    def _unanalysed(self, calls: list[Call]) -> Changes:
        changes = Changes()
        changes.rows.add_calls(calls, None, keep_urls=not self.rules.policy.rule(calls[0].tool).shape_only)
        return changes

    def _admit(self, newcomers: list[list[Call]], called: Container[Subject]) -> Changes:
        """Begin to watch the tools of these calls, as far as there are places for them."""
        changes, subjects = Changes(), self._lifecycle.subjects
        places = self._cap.allot(newcomers, self.tools, self.rules, lambda k: k in called or k in subjects)
        for tool in places.displaced:
            changes.add(self._remove(tool))
        for first in places.admitted:
            self._add_tool((first.tool, first.environment))
        late = [first for first in places.admitted if first.time - self.state.started_at > DAY]
        changes.reports += new_tools.notices(late, self.state.groups)
        return changes

    def _add_tool(self, key: Subject) -> Tool:
        tool = self.tools[key] = Tool(Detection(DetectionState(*key)), Usage(), self.rules)
        return tool

    def _remove(self, tool: Tool) -> Changes:
        del self.tools[tool.key]
        return Changes(
            reports=self._lifecycle.retire(tool.key, max(self.clock, tool.clock)), removed={tool.key}
        )


def _by_id(incidents: Iterable[Incident]) -> dict[str, Incident]:
    return {incident.id: incident for incident in incidents}


@contextmanager
def _guarded(stage: str, changes: Changes) -> Iterator[None]:
    """One tool's strange call must not stop the watch on all the others."""
    try:
        yield
    except Exception as error:
        changes.counts["monitor_errors", stage] += 1
        place = "".join(traceback.format_tb(error.__traceback__))  # the message might quote a body
        log.error("%s in %s; the calls are stored but not analysed\n%s", type(error).__name__, stage, place)
