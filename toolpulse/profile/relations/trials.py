"""Puts candidates on trial, until each has failed or has shown that it does not hold by chance."""

from collections.abc import Container, Iterator
from typing import Final

import msgspec

from toolpulse.calls import DAY, HOUR
from toolpulse.paths import Path
from toolpulse.profile.relations.facts import Facts
from toolpulse.profile.relations.interface import WITNESSES, MeasuredKind, Memory, Relation, Sample
from toolpulse.profile.relations.registry import RELATION_KINDS
from toolpulse.profile.relations.values import checksum

MOST_CANDIDATES: Final = 160  # at a time
MOST_REFUSED: Final = 1000
FEWEST_CHECKS: Final = 20
MOST_CHECKS: Final = 80
MOST_TRIES: Final = 400  # calls that were looked at, whether or not they said anything of it
FEWEST_IN_TRIES: Final = 8
SLOW_TRIAL: Final = 8 * DAY
SLOW_EVERY: Final = HOUR / 4  # how often a candidate that only waits for time to pass is looked at
FORGIVEN: Final = 3  # standard deviations above the tolerance


class Trial(msgspec.Struct, omit_defaults=True):
    relation: Relation
    since: float
    is_slow: bool
    last_check: float = 0.0
    tries: int = 0
    checks: int = 0
    breaks: int = 0
    weight: float = 0.0
    witnesses: list[int] = []
    histogram: dict[int, int] = {}
    memory: Memory = {}

    def has_failed(self, time: float) -> bool:
        allowed = RELATION_KINDS[self.relation.kind].tolerance * self.checks
        if self.breaks > allowed + FORGIVEN * allowed**0.5:
            return True
        if self.is_slow:
            return time - self.since > SLOW_TRIAL and self.checks > MOST_CHECKS
        is_hopeless = self.checks >= FEWEST_CHECKS and not self.weight
        return (
            is_hopeless
            or self.checks > MOST_CHECKS
            or self.tries > MOST_TRIES * (1 + self.checks / FEWEST_IN_TRIES)
        )

    def has_passed(self, time: float) -> bool:
        kind = RELATION_KINDS[self.relation.kind]
        has_seen_a_day = not (self.is_slow and self.histogram) or time - self.since >= DAY
        holds = self.checks >= FEWEST_CHECKS and self.breaks <= kind.tolerance * self.checks + 1
        return holds and self.weight >= WITNESSES and has_seen_a_day


class Trials(msgspec.Struct, dict=True):
    open: dict[str, Trial] = {}
    refused: set[int] = set()  # checksums of the names that failed in this round

    def __post_init__(self) -> None:
        self._before: dict[str, Facts] = {}  # each trial's last call: actual values, so never saved

    def propose(self, sample: Sample, known: Container[str], arguments: Container[Path]) -> int:
        """Only `arguments` may be named. Returns how many candidates found no room."""
        facts, dropped = sample.facts, 0
        for kind in RELATION_KINDS.values():
            for name, relation in sorted({each.name: each for each in kind.propose(sample)}.items()):
                if name in known or name in self.open or checksum(name) in self.refused:
                    continue
                if relation.argument is not None and relation.argument not in arguments:
                    continue
                if kind.check(relation, facts, {}):
                    self._refuse(name)
                elif len(self.open) < MOST_CANDIDATES:
                    self.open[name] = Trial(relation, facts.time, kind.is_slow(relation, facts))
                else:
                    dropped += 1
        return dropped

    def hear(self, facts: Facts) -> None:
        for name, trial in list(self.open.items()):
            is_waiting = trial.is_slow and trial.checks > MOST_CHECKS
            if is_waiting and 0 <= facts.time - trial.last_check < SLOW_EVERY:
                continue
            trial.tries += 1
            if trial.relation.applies_to(facts):
                self._check(name, trial, facts)
            if trial.has_failed(facts.time):
                self._refuse(name)

    def passed(self, time: float) -> Iterator[tuple[Trial, Relation]]:
        """Ends the trials that have shown enough. The plainest relations of the earliest kinds come first."""
        order = list(RELATION_KINDS)
        ended = [(name, trial) for name, trial in self.open.items() if trial.has_passed(time)]
        ended.sort(
            key=lambda e: (len(e[1].relation.when), order.index(e[1].relation.kind), _rank(e[1].relation))
        )
        for name, trial in ended:
            self._refuse(name)
            kind = RELATION_KINDS[trial.relation.kind]
            if not isinstance(kind, MeasuredKind):
                yield trial, trial.relation
            elif relation := kind.with_limits(trial.relation, trial.histogram):
                yield trial, relation

    def start_round(self, idle_since: float) -> None:
        for name in [name for name, trial in self.open.items() if trial.last_check < idle_since]:
            self._refuse(name)
        self.refused = set()

    def _check(self, name: str, trial: Trial, facts: Facts) -> None:
        relation, kind = trial.relation, RELATION_KINDS[trial.relation.kind]
        if isinstance(kind, MeasuredKind):
            if (measure := kind.measure(relation, facts, trial.memory)) is None:
                return
            place, broken = kind.rounded(measure), 0.0
            trial.histogram[place] = trial.histogram.get(place, 0) + 1
        elif (found := kind.check(relation, facts, trial.memory)) is None:
            return
        else:
            broken = found
        trial.checks, trial.last_check = trial.checks + 1, facts.time
        if broken:
            trial.breaks += 1
        elif trial.weight < WITNESSES:
            before, self._before[name] = self._before.get(name), facts
            witness = before and kind.witness(relation, facts, before)
            if witness and (identity := checksum(witness.identity) & 0xFFFF) not in trial.witnesses:
                trial.witnesses.append(identity)
                trial.weight = round(trial.weight + witness.weight, 3)

    def _refuse(self, name: str) -> None:
        self.open.pop(name, None)
        self._before.pop(name, None)
        if len(self.refused) < MOST_REFUSED:
            self.refused.add(checksum(name))


def _rank(relation: Relation) -> tuple[bool, int, str]:
    """Fields come before whole items and whole answers, and outer ones before inner."""
    return not relation.field or isinstance(relation.field[-1], int), len(relation.field), relation.name
