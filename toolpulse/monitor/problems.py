"""What is wrong with a tool from its first calls. Drift detection would learn all of it as normal."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Final

import msgspec
import numpy as np

from toolpulse.calls import UNKNOWN
from toolpulse.detect.phrases import listed
from toolpulse.findings import Problem
from toolpulse.profile.arrays import Array
from toolpulse.profile.layout import Layout
from toolpulse.profile.profiler import Profile
from toolpulse.profile.vocabulary import YES, Aspect

FEWEST_CALLS: Final = 2  # that show a problem
MOSTLY: Final = 0.5
OFTEN: Final = 0.05
ALL_SIZED_UNTIL: Final = 200  # calls
SIZED_EVERY: Final = 16


class Tallies(msgspec.Struct):
    """Since the tool's first call, or since the release that began to count them."""

    calls: int = 0
    hidden_failures: int = 0  # errors under a success status
    breaches: int = 0
    first_breach: str = ""
    sized: int = 0
    characters: int = 0

    @property
    def answer_characters(self) -> float:
        return self.characters / max(self.sized, 1)

    def add(self, profile: Profile) -> None:
        error_bodies = profile.counts[profile.layout.vocabulary.call_signal(Aspect.ERROR_BODY).cells[YES]]
        error_texts = [reply is not None and reply.means == "error" for reply in profile.replies]
        self.hidden_failures += int(np.logical_or(error_bodies, error_texts).sum())
        for number, call in enumerate(profile.calls, self.calls):
            if call.breaches and (breach := next((b for b in call.breaches if b.side == "response"), None)):
                self.breaches += 1
                self.first_breach = self.first_breach or f"`{breach.field or '$'}`"
            if (number < ALL_SIZED_UNTIL or not number % SIZED_EVERY) and call.response is not UNKNOWN:
                self.sized += 1
                text = call.response if type(call.response) is str else msgspec.json.encode(call.response)
                self.characters += len(text)
        self.calls += len(profile.calls)


def problems(tool: str, totals: Mapping[str, float], tallies: Tallies, mixed: list[str]) -> Iterator[Problem]:
    calls, errors, empties = (round(totals.get(name, 0)) for name in ("calls", "errors", "empties"))
    name = shlex.quote(tool)
    if errors >= max(FEWEST_CALLS, MOSTLY * calls):
        step = "Mend it or take it away. Its errors are in the column `error` of the SQL view `calls`."
        yield Problem("failing", f"{errors:,} of {calls:,} calls failed", step)
    if tallies.hidden_failures >= max(FEWEST_CALLS, OFTEN * tallies.calls):
        summary = (
            f"{tallies.hidden_failures:,} of {tallies.calls:,} calls failed, but were marked as successes"
        )
        yield Problem("hidden_failures", summary, "Make it raise, or set `isError`, so that agents can tell.")
    if empties >= max(FEWEST_CALLS, MOSTLY * calls):
        step = f"See what agents ask of it with `toolpulse schema {name}`."
        yield Problem("empty", f"{empties:,} of {calls:,} answers were empty", step)
    if tallies.breaches:
        share = f"{tallies.breaches:,} of {tallies.calls:,}"
        summary = f"{share} answers broke its schema, first at {tallies.first_breach}"
        yield Problem("breaches", summary, "Mend the tool or its schema. `toolpulse incidents` has the rule.")
    if mixed:
        step = "Make sure that agents read each type, or give the tool a `contract`."
        yield Problem("mixed_types", f"the type varies in {listed(mixed)}", step)


def mixed_fields(layout: Layout, counts: Array) -> list[str]:
    """The answer's fields that often have each of two types. A null is none, and nor is a whole answer."""
    typed = (
        layout.cells_with(Aspect.TYPE) & layout.in_response[layout.signal_of] & ~layout.cells_named("null")
    )
    common = typed & (counts >= np.maximum(OFTEN * counts[layout.seen_of], 1))
    numbers = np.flatnonzero(np.bincount(layout.signal_of[common]) > 1).tolist()
    fields = (layout.field(layout.signals[number]) for number in numbers)
    # The entries of a map, and the items of a row, are expected to differ.
    return [field.name for field in fields if field.name and isinstance(field.path[-1], str)]
