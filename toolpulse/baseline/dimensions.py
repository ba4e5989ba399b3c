"""The ways to divide a tool's calls into slices: by an argument, by a URL's host, or by agent."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Final, Literal
from zlib import crc32

import msgspec

from toolpulse.calls import Call
from toolpulse.paths import Path, render
from toolpulse.profile.arguments import (
    argument_name,
    arguments_of,
    hashed,
    is_in_url,
    may_be_named,
    path_segment,
    spelled,
)
from toolpulse.profile.relations.values import days_of
from toolpulse.profile.vocabulary import Vocabulary
from toolpulse.redact import redact

LONGEST_VALUE: Final = 64

_HOST = re.compile(r"https?://(?:[^/?#@]*@)?([^/?#:@]+)", re.IGNORECASE)
_READABLE = re.compile(r"[\w .,:/+&()'-]+")
_SCALARS: Final = (str, int, bool)


class Dimension(msgspec.Struct, frozen=True):
    by: Literal["argument", "host", "agent"]
    argument: Path = ()  # a host without one is that of the call's own URL

    @property
    def name(self) -> str:
        if self.by == "argument":
            return argument_name(self.argument, noun="")
        return f"the {self.by}" + (f" of `{render(self.argument)}`" if self.argument else "")

    def values(self, calls: Sequence[Call]) -> list[Any]:
        """None where a call has none."""
        if not self.argument:
            return [call.agent for call in calls] if self.by == "agent" else [call.host for call in calls]
        if is_in_url(self.argument):
            return [path_segment(call, self.argument) for call in calls]
        values = [call.request for call in calls]
        for key in self.argument:
            values = [value.get(key) if type(value) is dict else None for value in values]
        if self.by == "host":
            return [
                found[1].lower() if type(v) is str and (found := _HOST.match(v)) else None for v in values
            ]
        return [value if type(value) in _SCALARS else None for value in values]

    def label(self, value: Any, shape_only: bool) -> str:
        """The value as a finding may show it."""
        if value is None:
            return "not given"
        text = spelled(value)
        if self.by == "agent" or type(value) is bool:
            return text
        is_plain = len(text) <= LONGEST_VALUE and _READABLE.fullmatch(text) and redact(value) == value
        return text if is_plain and not shape_only else hashed(text)


def key_of(value: Any) -> int:
    """What is kept of a value until a finding names it."""
    return crc32(spelled(value).encode(errors="replace")) & 0xFFFFFF


def dimensions_of(call: Call, vocabulary: Vocabulary) -> Iterator[Dimension]:
    """A date is no slice, since each day brings a new one."""
    for argument, value in arguments_of(call).items():
        if type(value) in _SCALARS and type(argument[0]) is str and may_be_named(argument, vocabulary):
            if type(value) is str and _HOST.match(value):
                yield Dimension("host", argument)
            elif len(str(value)) <= LONGEST_VALUE and not days_of(value):
                yield Dimension("argument", argument)
    if call.host:
        yield Dimension("host")
    if call.agent:
        yield Dimension("agent")
