"""Learns one tool's relations, and checks them on a sample of its calls."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Final

import msgspec

from toolpulse.calls import DAY, HOUR, Call
from toolpulse.paths import Path
from toolpulse.profile.arguments import hashed, may_be_named, spelled
from toolpulse.profile.call_pattern import Membership
from toolpulse.profile.relations.facts import Facts, Survey
from toolpulse.profile.relations.interface import Memory, Relation, Sample
from toolpulse.profile.relations.measures import Age, Repeats, is_weekend, with_room_for
from toolpulse.profile.relations.order import AtMost
from toolpulse.profile.relations.registry import RELATION_KINDS
from toolpulse.profile.relations.trials import Trials
from toolpulse.profile.relations.values import checksum
from toolpulse.profile.vocabulary import Aspect, Signal, Vocabulary

BREAK: Final = "broken"  # the one outcome of a relation's signal
MOST_RELATIONS: Final = 32
# A busy tool earns one check in so many seconds, and saves up some. They are spent on the starts of bursts.
CHECK_EVERY: Final = 60.0
MOST_CREDIT: Final = 60.0
CHECKS_PER_BURST: Final = 6
OPEN_BURSTS: Final = 16
SUSPICIOUS_BREAKS: Final = 3  # in a row, which fill up the credit once an hour
FIRST_PROPOSAL: Final = 20  # checks. A tool with fewer could never be tested
PROPOSALS_AT: Final = (0, 3, 10, 30, 100, 300)  # checks into a round
MOST_VARIANTS: Final = 12  # further calls that propose in a round, for having other arguments or fields
REVIEW_EVERY: Final = 10  # checks
ROUND: Final = 7 * DAY
ROUND_CHECKS: Final = 1000
FEWEST_CHAINS: Final = 100
MOST_OPTION_VALUES: Final = 8

_REPEATS: Final = Repeats()
_CHAINS: Final = Relation(Repeats.name).name

Positions = dict[int, list[int]]  # of calls, by cell


class Learned(msgspec.Struct, omit_defaults=True):
    relation: Relation
    since: float  # when its trial began
    last_held: float
    breaks_in_a_row: int = 0
    memory: Memory = {}


class Relations(msgspec.Struct, dict=True):
    learned: dict[str, Learned] = {}
    trials: Trials = msgspec.field(default_factory=Trials)
    dropped: int = 0  # candidates and fields past a limit, in this round
    checks: int = -FIRST_PROPOSAL  # in this round
    round_start: float = 0.0
    variants: list[int] = []
    credit: float = MOST_CREDIT
    credited_at: float = 0.0
    filled_at: float = 0.0
    bursts: list[int] = []  # the latest of those that are checked
    chain_lengths: dict[int, int] = {}  # how many chains got to each, until their limit is learned

    def __post_init__(self) -> None:
        self.pinned: set[str] = set()

    def pin(self, relations: Iterable[Relation]) -> None:
        self.pinned = set()
        for relation in relations:
            self.pinned.add(relation.name)
            self.learned.setdefault(relation.name, Learned(relation, 0.0, 0.0)).relation = relation

    def relearn(self) -> None:
        """Let what failed its trial be proposed again, as after a change that was accepted."""
        self.checks, self.variants, self.dropped = min(self.checks, 0), [], 0
        self.trials.start_round(0.0)

    def follow(
        self,
        vocabulary: Vocabulary,
        calls: Sequence[Call],
        memberships: list[Membership],
        answers: Sequence[bool],
        read: list[Any],
        shape_only: bool,
    ) -> Positions:
        """Where each relation was seen and broken. `answers` says which calls have one to check."""
        found: Positions = defaultdict(list)
        for position, membership in enumerate(memberships):
            if membership.run:
                self._count_chain(vocabulary, membership.run, calls[position].time, position, found)
            is_early = (
                membership.head and membership.burst and membership.place < CHECKS_PER_BURST
            )  # a late call has no burst
            if is_early and self._is_sampled(membership, calls[position].time) and answers[position]:
                facts = Facts(calls[position], read[position])
                self._check(vocabulary, facts, position, found)
                self._learn(vocabulary, facts, shape_only)
        return found

    def _is_sampled(self, membership: Membership, time: float) -> bool:
        """Bursts are taken whole, since the pages of one listing are only seen together."""
        if not membership.place:
            self.credit = min(self.credit + max(time - self.credited_at, 0) / CHECK_EVERY, MOST_CREDIT)
            self.credited_at = time
            if self.credit < 1:
                return False
            self.bursts = [*self.bursts[1 - OPEN_BURSTS :], membership.burst]
        elif membership.burst not in self.bursts:
            return False
        self.credit -= 1
        return True

    def _check(self, vocabulary: Vocabulary, facts: Facts, position: int, found: Positions) -> None:
        for name, learned in self.learned.items():
            relation = learned.relation
            if name == _CHAINS or (relation.when and not relation.applies_to(facts)):
                continue
            kind = RELATION_KINDS[relation.kind]
            if (share := kind.check(relation, facts, learned.memory)) is None:
                continue
            broken = kind.is_broken_by(share)
            if broken and isinstance(kind, Age) and _is_first_weekend(learned.since, facts.time):
                age = kind.measure(relation, facts, {}) or 0
                if age > (relation.high or 0):
                    learned.relation, broken = with_room_for(relation, age), False
            self._note(vocabulary, name, broken, facts.time, position, found)
            if learned.breaks_in_a_row == SUSPICIOUS_BREAKS and abs(facts.time - self.filled_at) > HOUR:
                self.credit, self.filled_at = MOST_CREDIT, facts.time

    def _note(
        self, vocabulary: Vocabulary, name: str, broken: bool, time: float, position: int, found: Positions
    ) -> None:
        learned, signal = self.learned[name], signal_of(vocabulary, name, time)
        found[signal.seen].append(position)
        if broken:
            found[signal.cells[BREAK]].append(position)
            learned.breaks_in_a_row += 1
        else:
            learned.breaks_in_a_row, learned.last_held = 0, time

    def _count_chain(
        self, vocabulary: Vocabulary, run: int, time: float, position: int, found: Positions
    ) -> None:
        if learned := self.learned.get(_CHAINS):
            if run == 1 or run - 1 == learned.relation.high:
                self._note(vocabulary, _CHAINS, run > 1, time, position, found)
        elif run == 1 or run % 5 == 0:
            lengths = self.chain_lengths
            lengths[min(run, ROUND_CHECKS)] = lengths.get(min(run, ROUND_CHECKS), 0) + 1
            if lengths.get(1, 0) >= FEWEST_CHAINS:
                self.learned[_CHAINS] = Learned(_REPEATS.with_limits(lengths), time, time)
                self.chain_lengths = {}

    def _learn(self, vocabulary: Vocabulary, facts: Facts, shape_only: bool) -> None:
        if self.checks >= ROUND_CHECKS and abs(facts.time - self.round_start) >= ROUND:
            self._start_round(vocabulary, facts.time)
        if self.trials.open:
            self.trials.hear(facts)
            if self.checks % REVIEW_EVERY == 0:
                self._review(facts.time)
        if 0 <= self.checks < ROUND_CHECKS and (
            self.checks in PROPOSALS_AT or len(self.variants) < MOST_VARIANTS
        ):
            self.round_start = self.round_start or facts.time
            options = _options(vocabulary, facts, shape_only)
            outermost = sorted(facts.answer)[:MOST_RELATIONS] if type(facts.answer) is dict else []
            variant = (
                checksum([sorted(map(str, facts.arguments)), list(options.values()), outermost]) & 0xFFFF
            )
            if is_new := variant not in self.variants and len(self.variants) < MOST_VARIANTS:
                self.variants.append(variant)
            if is_new or self.checks in PROPOSALS_AT:
                survey = Survey(facts, vocabulary.root("response"))
                named = {path for path in facts.arguments if may_be_named(path, vocabulary)}
                dropped = self.trials.propose(Sample(facts, survey, options), self.learned, named)
                self.dropped = max(self.dropped, dropped + survey.passed_over)
        self.checks += 1

    def _review(self, time: float) -> None:
        passed = list(self.trials.passed(time))
        for trial, relation in passed:
            others = [learned.relation for learned in self.learned.values()]
            if relation.kind == AtMost.name:  # a ≤ c follows from a ≤ b ≤ c, whichever of them came first
                others += [
                    other for _, other in passed if other.kind == AtMost.name and other is not relation
                ]
            if RELATION_KINDS[relation.kind].is_implied(relation, others):
                continue
            if len(self.learned) < MOST_RELATIONS:
                self.learned[relation.name] = Learned(relation, trial.since, time, memory=trial.memory)
            else:
                self.dropped += 1

    def _start_round(self, vocabulary: Vocabulary, time: float) -> None:
        """A relation that has not held for a whole round makes room."""
        for name, learned in list(self.learned.items()):
            if learned.last_held < time - ROUND and name not in self.pinned:
                del self.learned[name]
                if field := vocabulary.root("call").children.get(name):
                    vocabulary.drop(field, time)
        self.trials.start_round(time - ROUND)
        self.relearn()
        self.round_start = time


def signal_of(vocabulary: Vocabulary, name: str, time: float) -> Signal:
    """A relation is kept as a field of the call, so that it is counted, erased and swept as fields are."""
    root = vocabulary.root("call")
    if field := root.children.get(name):
        return field.signals[Aspect.RELATION]
    signal = vocabulary.signal(vocabulary.add_field(root, name, time), Aspect.RELATION)
    vocabulary.cell(signal, BREAK)
    return signal


def _is_first_weekend(since: float, time: float) -> bool:
    """A feed may rest at weekends, and that can't be known before the first."""
    return (
        is_weekend(time) and time - since < 7 * DAY and not all(is_weekend(since + n * DAY) for n in (0, 1))
    )


def _options(vocabulary: Vocabulary, facts: Facts, shape_only: bool) -> dict[Path, str]:
    """The call's enum arguments, with values that the vocabulary keeps anyway."""
    options: dict[Path, str] = {}
    for field in vocabulary.root("request").descendants():
        values = field.signals.get(Aspect.VALUE) or field.signals.get(Aspect.FLAG)
        if values and not field.free_text and len(values.cells) <= MOST_OPTION_VALUES:
            given = facts.arguments.get(field.path)
            value = hashed(spelled(given)) if shape_only and type(given) is str else spelled(given)
            is_default = given is None and field.optional
            if (is_default or len(values.cells) + field.optional > 1) and (
                is_default or value in values.cells
            ):
                options[field.path] = value
    return dict(sorted(options.items(), key=lambda option: str(option[0])))
