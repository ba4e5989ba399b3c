"""Follows one tool's open findings, and keeps its rule in step with them."""

import logging
import traceback
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, Final, NamedTuple

import msgspec

from toolpulse.calls import MINUTE, UNKNOWN, Call
from toolpulse.detect import signs
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.detection import Detection
from toolpulse.detect.interface import NEARLY_ALL
from toolpulse.findings import Finding, Shielding, ShieldMode
from toolpulse.monitor.rules import Rules
from toolpulse.monitor.shielding import symptoms, writes
from toolpulse.monitor.shielding.habits import Habits, date_fields
from toolpulse.monitor.shielding.plan import Plan, Planner, Sample
from toolpulse.monitor.shielding.routes import has_only_numbered_ids
from toolpulse.profile.profiler import Profile
from toolpulse.profile.replies import Reply
from toolpulse.shield import outcomes
from toolpulse.shield.rules import Kind, Rule, RuleData
from toolpulse.shield.shapes import SPELLING
from toolpulse.shield.steps import BLOCK_WRITES
from toolpulse.shield.symptoms import SymptomData

CHECKED_AT_ONCE: Final = 4  # of the broken calls that come together, and of the healthy ones
SETTLING: Final = MINUTE  # for capture to have the latest rule

DOUBTED: Final = "its rule also fitted an answer that did not show the break, and was withdrawn"
UNRECOGNISED: Final = "no single answer can be told from a healthy one"
MAY_WRITE: Final = f"its calls may change something, so none is blocked without the rule `{BLOCK_WRITES}`"
NO_REPAIR: Final = "no repair is free of loss and guesses"

_ALL_KINDS: Final[list[Kind]] = ["function", "mcp", "operation", "rest"]
_SEEN_BY_THE_AGENT: Final = ("error_rate", "retry_rate", "status")

Counts = Counter[tuple[str, str]]  # by counter and label

log = logging.getLogger(__name__)


class Followed(msgspec.Struct):
    """What is known of one open finding."""

    texts: symptoms.Texts = msgspec.field(default_factory=symptoms.Texts)
    run: int = 0  # the latest answers that have all shown it
    is_recognised: bool = False  # a broken answer has shown its symptoms
    is_repaired: bool = False
    is_doubted: bool = False


class GuardState(msgspec.Struct):
    habits: Habits = msgspec.field(default_factory=Habits)
    findings: dict[str, Followed] = {}
    plan: Plan | None = None
    reads_only: bool = False  # as far as its latest broken call shows
    declares_read_only: bool = False
    has_numbered_ids: bool = True
    totals: dict[str, int] = {}  # the answers that were ever altered, by outcome


class _Open(NamedTuple):
    finding: Finding
    alarms: list[Alarm]
    shield: Shielding
    followed: Followed
    is_page: bool
    symptoms: list[SymptomData]


class _Observed(NamedTuple):
    call: Call
    reply: Reply | None
    shows: list[_Open]


class Guard:
    def __init__(self, detection: Detection, state: GuardState, rules: Rules) -> None:
        self.rule: RuleData | None = None  # without its routes, and None while the shield is down
        self._detection, self._state, self._rules = detection, state, rules
        self._tool = detection.state.tool
        self._samples: dict[str, deque[Sample]] = {}
        self._planner: Planner | None = None
        self._date_fields: tuple[int, list[Any]] = (-1, [])

    @property
    def is_idle(self) -> bool:
        return not (self._detection.state.alarms or self._state.findings or self.rule)

    @property
    def is_up(self) -> bool:
        return self.rule is not None

    def follow(self, rules: Rules) -> None:
        self._rules, self._planner = rules, None

    def observe(self, profile: Profile, start: int, stop: int) -> Counts:
        """Takes one of the profile's `call_ranges` once it has been tested, and gives its calls their
        signs."""
        counts, totals = self._harmlessly(partial(self._observe, profile, start, stop)), self._state.totals
        for call in profile.calls[start:stop]:
            if call.shield:
                totals[call.shield] = totals.get(call.shield, 0) + 1
            elif call.shield_skipped:
                counts["shield_skipped", call.shield_skipped] += 1
        return counts

    def review(self) -> Counts:
        """Brings the rule, and what each finding says of it, up to date."""
        return self._harmlessly(self._review)

    def switch(self, findings: Sequence[str], mode: ShieldMode, own_rules: Sequence[str]) -> Counts:
        """A person has decided. That is also a second chance for a rule that was doubted."""
        for finding in (alarm.finding for alarm in self._detection.state.alarms):
            if finding.id in findings and finding.shield:
                finding.shield.switch, finding.shield.own_rules = mode, list(own_rules)
                self._state.findings.get(finding.id, Followed()).is_doubted = False
        return self.review()

    def _harmlessly(self, work: Callable[[], None]) -> Counts:
        """A fault takes the shield down, and leaves detection as it is."""
        try:
            work()
        except Exception as error:
            self.rule = self._planner = None
            for alarm in self._detection.state.alarms:
                if alarm.finding.shield:
                    alarm.finding.shield.mode = "off"
            place = "".join(traceback.format_tb(error.__traceback__))  # the message might quote a body
            log.error("%s in the shield, which is down for now\n%s", type(error).__name__, place)
            return Counter({("monitor_errors", "shield"): 1})
        return Counter()

    def _observe(self, profile: Profile, start: int, stop: int) -> None:
        calls, replies = profile.calls[start:stop], profile.replies[start:stop]
        shown = signs.of_calls(self._detection.view(), self._detection.detectors, profile, start, stop)
        for call, found in zip(calls, shown, strict=True):
            call.signs = " ".join(sorted(found)) if found else ""
        for at in self._state.habits.wanted(calls):
            self._learn_habits(calls[at], replies[at], shown[at])
        if not self.is_idle and (ongoing := self._open()):
            observed = [
                _Observed(
                    call, reply, [each for each in ongoing if not set(each.finding.signs).isdisjoint(found)]
                )
                for call, reply, found in zip(calls, replies, shown, strict=True)
                if call.response is not UNKNOWN and not call.failed
            ]
            self._follow_calls(ongoing, observed)
            self._review()

    def _review(self) -> None:
        ongoing, state = self._open(), self._state
        if not ongoing:
            self.rule = state.plan = self._planner = None
            return
        planner = self._plan(ongoing)
        has_page = any(each.is_page for each in ongoing)
        blocks_writes = BLOCK_WRITES in self._own_rules(ongoing)
        triggers: list[SymptomData] = []
        for each in ongoing:
            triggers += self._decide(each, planner, blocks_writes, is_main=each.is_page or not has_page)
        is_up = any(each.shield.mode != "off" for each in ongoing)
        kinds: list[Kind] = ["mcp"] if state.declares_read_only else []
        kinds += ["function"] if writes.function_only_reads(self._tool) else []
        self.rule = planner.rule(triggers, _ALL_KINDS if blocks_writes else kinds) if is_up else None
        if is_up:  # or the tool's format would be learned anew, and its fields with it
            self._detection.profiler.vocabulary.format.outnumbered_since = None

    def _open(self) -> list[_Open]:
        """The findings that a shield could do something about. All findings get their signs on the way."""
        detection, state, ongoing = self._detection, self._state, []
        groups: dict[str, list[Alarm]] = {}
        for alarm in detection.state.alarms:
            groups.setdefault(alarm.lead or alarm.finding.id, []).append(alarm)
        for alarms in groups.values():
            finding = next(alarm.finding for alarm in alarms if alarm.lead is None)
            view = detection.view()
            finding.signs = sorted({*finding.signs, *(s for a in alarms for s in signs.of_alarm(view, a))})
            severity = self._rules.policy.severity(finding)
            is_in_answers = finding.side == "response" and finding.kind not in _SEEN_BY_THE_AGENT
            if severity in ("page", "warning") and is_in_answers and (finding.signs or finding.field):
                finding.shield = finding.shield or Shielding()
                followed = state.findings.get(finding.id) or _newly_followed(finding)
                found = symptoms.of_alarms(detection, alarms) + followed.texts.symptoms
                if any(map(signs.is_usual_elsewhere, alarms)):
                    found = []  # capture knows no slices
                ongoing.append(_Open(finding, alarms, finding.shield, followed, severity == "page", found))
            elif finding.shield:
                finding.shield.mode = "off"
        state.findings = {each.finding.id: each.followed for each in ongoing}
        self._samples = {name: kept for name, kept in self._samples.items() if name in state.findings}
        return ongoing

    def _own_rules(self, ongoing: list[_Open]) -> list[str]:
        given = (line for each in ongoing for line in each.shield.own_rules)
        return list(dict.fromkeys([*self._rules.policy.rule(self._tool).shield_rules, *given]))

    def _plan(self, ongoing: list[_Open]) -> Planner:
        """A new planner whenever what is normal, or what is broken, may have changed."""
        alarms, own = self._detection.state.alarms, self._own_rules(ongoing)
        paging = {id(alarm) for each in ongoing if each.is_page for alarm in each.alarms}
        basis = [*own, *(f"{alarm.finding.id} {id(alarm) in paging}" for alarm in alarms)]
        if self._planner is None or self._planner.basis != basis:
            onset = min(each.finding.onset for each in ongoing if each.is_page or not paging)
            minor = [alarm for alarm in alarms if id(alarm) not in paging]
            parts = (self._detection, self._rules, self._state.habits, self._state.plan)
            self._planner = Planner(*parts, basis=basis, own_rules=own, onset=onset, minor=minor)
            self._state.plan = self._planner.plan
            self._search(ongoing)
        return self._planner

    def _learn_habits(self, call: Call, reply: Reply | None, shown: list[str]) -> None:
        habits, vocabulary = self._state.habits, self._detection.profiler.vocabulary
        if type(call.response) is not str:
            if self._date_fields[0] != vocabulary.width:
                self._date_fields = vocabulary.width, date_fields(vocabulary)
            habits.learn_dates(call.response, self._date_fields[1])
            return
        is_usual = not (reply and reply.means) and shown == ([signs.of_reply(reply)] if reply else [])
        if is_usual and call.reading and call.reading.format == call.reading.tool_format:
            habits.learn_text(call.response, call.reading.tool_format)

    def _follow_calls(self, ongoing: list[_Open], observed: list[_Observed]) -> None:
        state, view, planner = self._state, self._detection.view(), self._plan(ongoing)
        planner.scaling.note([seen.call.response for seen in observed[-CHECKED_AT_ONCE:]])
        _count_marks(ongoing, observed)
        must_search = False
        for each in ongoing:
            hits = [seen for seen in observed if any(other is each for other in seen.shows)]
            _count_run(each, observed)
            for call, reply, _ in hits[-CHECKED_AT_ONCE:]:
                each.followed.texts.learn(view, each.alarms, call, reply, state.habits)
                state.reads_only, state.declares_read_only = writes.may_be_blocked(call), call.read_only
                state.has_numbered_ids &= has_only_numbered_ids(call)
                if sample := Sample.of(call):
                    self._samples.setdefault(each.finding.id, deque(maxlen=Sample.MOST)).append(sample)
                    must_search |= planner.is_news(sample) or not each.followed.is_recognised
        ongoing = self._open()  # with what their texts have taught
        if must_search:
            self._search(ongoing)
        self._check_healthy(ongoing, observed, planner)

    def _search(self, ongoing: list[_Open]) -> None:
        planner = self._planner
        assert planner
        planner.search([sample for kept in self._samples.values() for sample in kept])
        for each in ongoing:
            if not (samples := self._samples.get(each.finding.id)):
                each.followed.is_repaired &= bool(planner.steps)
                continue
            trial = planner.trial(each.symptoms)
            broken = [sample for sample in samples if trial.shown(sample.answer, sample.arguments)]
            each.followed.is_recognised |= bool(broken)
            example = planner.example(trial, broken)
            # A few odd answers among the latest are no reason to stop repairing the others.
            each.followed.is_repaired = bool(example) or (
                each.followed.is_repaired and bool(planner.steps) and len(broken) < Sample.MOST
            )
            if example and not each.shield.before:
                each.shield.before, each.shield.after = example

    def _check_healthy(self, ongoing: list[_Open], observed: list[_Observed], planner: Planner) -> None:
        """Holds the rule against what the monitor itself made of the answers, and doubts it if they
        differ."""
        for each in ongoing:
            exact_ones = [s for s in each.symptoms if s.get("misfit", [""])[-1] != SPELLING]
            healthy = (
                seen.call
                for seen in reversed(observed)
                if not seen.shows
                and seen.call.time > each.finding.detected_at
                and not (seen.reply and seen.reply.means)
            )
            for call in islice(healthy, CHECKED_AT_ONCE if exact_ones else 0):
                each.followed.is_doubted |= _shows(planner.trial(exact_ones), call)
        altered = (seen.call for seen in observed if seen.call.shield and not seen.shows)
        if not planner.scaling.steps:
            everything = [symptom for each in ongoing for symptom in each.symptoms]
            for call in islice(altered, CHECKED_AT_ONCE):
                is_settled = call.time > planner.plan.narrowed_at + SETTLING
                if is_settled and not _shows(planner.trial(everything), call):
                    for each in ongoing:
                        each.followed.is_doubted = True

    def _decide(self, each: _Open, planner: Planner, blocks_writes: bool, is_main: bool) -> list[SymptomData]:
        """Notes on the finding what is done about it, and returns its part of the rule."""
        shield, followed, policy = each.shield, each.followed, self._rules.policy
        scaled = planner.scaling.symptoms_for(each.finding)
        is_scaled = planner.scaling.is_about(each.finding)
        is_usable = followed.is_recognised and not followed.is_doubted
        repairs = is_scaled or (is_usable and (followed.is_repaired or planner.has_own_steps))
        shield.can_block = is_usable and is_main and (self._state.reads_only or blocks_writes)
        shield.steps = list(map(str, planner.steps)) if repairs else []
        if not repairs:
            shield.before = shield.after = ""
        shield.notes = self._notes(followed, repairs, is_main and not shield.can_block)

        acts_alone = (each.is_page or is_scaled) and not policy.is_shadow(self._tool)
        wanted = shield.switch or (policy.rule(self._tool).shield if acts_alone else "off")
        blocks = wanted == "block" and shield.can_block
        shield.mode = "block" if blocks else "repair" if repairs and wanted != "off" else "off"
        if shield.mode == "off":
            return []
        run = symptoms.run_needed(each.alarms)
        blocking: SymptomData = {"blocks_from": run} if blocks and followed.run >= run else {}
        return scaled + [symptom | blocking for symptom in each.symptoms if is_usable]

    def _notes(self, followed: Followed, repairs: bool, cannot_block: bool) -> list[str]:
        if followed.is_doubted:
            return [DOUBTED]
        if not followed.is_recognised:
            return [] if repairs else [UNRECOGNISED]
        return [NO_REPAIR] * (not repairs) + [MAY_WRITE] * cannot_block


def _shows(rule: Rule, call: Call) -> bool:
    return bool(rule.shown(call.response, lambda: call.request))


def _newly_followed(finding: Finding) -> Followed:
    """The calls that raised it have gone by."""
    hits, among = (
        finding.evidence.get("hits", 0),
        finding.evidence.get("calls") or finding.evidence.get("sessions"),
    )
    return Followed(run=round(hits) if among and hits >= NEARLY_ALL * among else 0)


def _count_run(each: _Open, observed: list[_Observed]) -> None:
    for seen in observed:
        if seen.call.time > each.finding.detected_at:
            each.followed.run = each.followed.run + 1 if any(other is each for other in seen.shows) else 0


def _count_marks(ongoing: list[_Open], observed: list[_Observed]) -> None:
    """Each altered answer counts for one finding."""
    for call, _, shows in observed:
        if call.shield:
            owner = min(shows or ongoing, key=lambda each: (each.shield.mode == "off", not each.is_page))
            owner.shield.repaired += call.shield == outcomes.REPAIRED
            owner.shield.blocked += call.shield == outcomes.BLOCKED
