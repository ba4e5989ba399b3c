"""What a tool's earlier findings have taught."""

from typing import Final

import msgspec

from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.detect.alarm import Alarm
from toolpulse.detect.course import SEEN, Counts, added

REVERT_MEMORY: Final = 90 * DAY
USUAL_SHARE: Final = 0.01
REFERENCE_CALLS: Final = 1000
HABIT_PERIODS: Final = (DAY, 7 * DAY)
HABIT_LEEWAY: Final = 90 * MINUTE


class Change(msgspec.Struct):
    """A finding that was accepted or adopted. Its counts are a second normal, until the baseline has them."""

    signal: int
    onset: float
    taken_at: float
    counts: Counts
    outcomes: list[str | int]  # that were usual before or after


class Habit(msgspec.Struct):
    """A warning that healed by itself."""

    signal: int
    outcome: str | int | None
    onset: float
    duration: float
    agents: list[str]  # where it was theirs alone


class Memory(msgspec.Struct):
    changes: list[Change] = []
    habits: list[Habit] = []

    def take_as_normal(self, alarm: Alarm, time: float) -> None:
        course = alarm.course
        usual = [name for name, share in course.normal.items() if share >= USUAL_SHARE]
        outcomes = usual if course.outcome is None else [*usual, course.outcome]
        self.changes.append(Change(alarm.signal, alarm.finding.onset, time, course.current, outcomes))

    def note_healed(self, alarm: Alarm, time: float) -> None:
        onset, agents = alarm.finding.onset, alarm.hit_agents if alarm.finding.origin == "caller" else []
        self.habits.append(Habit(alarm.signal, alarm.course.outcome, onset, time - onset, agents))

    def new_normals(self, signal: int, baseline_start: float) -> list[Counts]:
        return [c.counts for c in self.changes if c.signal == signal and c.taken_at > baseline_start]

    def changed_since(self, signal: int, time: float) -> bool:
        """If so, the counts since then mix two normals, and match neither."""
        return any(change.signal == signal and change.taken_at > time for change in self.changes)

    def was_normal(self, signal: int, outcome: str | int | None) -> bool:
        return any(change.signal == signal and outcome in change.outcomes for change in self.changes)

    def came_with_a_change(self, born: float) -> bool:
        return any(abs(born - change.onset) <= HOUR for change in self.changes)

    def is_habit(self, alarm: Alarm, time: float) -> bool:
        """Whether the same thing began a day or a week before, and this time has not lasted much longer."""
        onset = alarm.finding.onset
        return any(
            (habit.signal, habit.outcome) == (alarm.signal, alarm.course.outcome)
            and any(abs(onset - habit.onset - period) <= HABIT_LEEWAY for period in HABIT_PERIODS)
            and time - onset <= 2 * habit.duration + HOUR
            for habit in self.habits
        )

    def is_own_to_its_agents(self, alarm: Alarm) -> bool:
        """Whether just these agents got the same before, and it was no break then."""
        return bool(alarm.hit_agents) and any(
            (habit.signal, habit.outcome) == (alarm.signal, alarm.course.outcome)
            and set(alarm.hit_agents) <= set(habit.agents)
            for habit in self.habits
        )

    def filling(self) -> list[Change]:
        return [change for change in self.changes if change.counts.get(SEEN, 0) < REFERENCE_CALLS]

    def fill(self, change: Change, counts: Counts) -> None:
        change.counts = added(change.counts, counts)

    def age(self, time: float) -> None:
        self.changes = [change for change in self.changes if time - change.taken_at < REVERT_MEMORY]
        self.habits = [habit for habit in self.habits if time - habit.onset < HABIT_PERIODS[-1] + DAY]
