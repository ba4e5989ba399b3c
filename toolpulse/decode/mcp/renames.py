"""Pairs each tool that has left a listing with a new one like it."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Final

from toolpulse.decode.mcp.definitions import Definition
from toolpulse.paths import WHOLE_BODY

# The name, the description and the arguments each give up to 1. No one of them is enough alone.
LEAST_LIKENESS: Final = 1.5
SAME_ARGUMENTS: Final = 0.25  # more, where two or more arguments are all the same
MOST_PAIRS: Final = 10_000


def renames(old: Mapping[str, Definition], new: Mapping[str, Definition]) -> dict[str, str]:
    """New names by old. The most alike are paired first, and no tool twice."""
    gone, added = sorted(old.keys() - new.keys()), sorted(new.keys() - old.keys())
    if len(gone) * len(added) > MOST_PAIRS:
        return {}
    scores = {(a, b): _likeness(a, old[a], b, new[b]) for a in gone for b in added}
    found: dict[str, str] = {}
    for before, after in sorted(scores, key=lambda pair: -scores[pair]):
        if scores[before, after] >= LEAST_LIKENESS and before not in found and after not in found.values():
            found[before] = after
    return found


def is_respelled(old: str, new: str) -> bool:
    """Such as `getTinyImage` and `get-tiny-image`."""
    return "".join(_words(old.rpartition("/")[2])) == "".join(_words(new.rpartition("/")[2]))


def _likeness(old_name: str, old: Definition, new_name: str, new: Definition) -> float:
    names = [_words(name.rpartition("/")[2]) for name in (old_name, new_name)]
    if is_respelled(old_name, new_name):
        return 3.0
    descriptions = [_words(each.facts["description"][WHOLE_BODY].excerpt) for each in (old, new)]
    arguments = [sorted(each.facts["request"].keys() - {WHOLE_BODY}) for each in (old, new)]
    parts = ((sorted(names[0]), sorted(names[1])), descriptions, arguments)
    alike = sum(SequenceMatcher(None, first, second).ratio() for first, second in parts if first or second)
    return alike + SAME_ARGUMENTS * (arguments[0] == arguments[1] and len(arguments[0]) > 1)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
