"""Learns a tool's short replies, and which of them stand for an error or for nothing found."""

import re
from collections.abc import Sequence
from itertools import islice
from math import sqrt
from operator import eq
from typing import Any, Final, Literal
from zlib import crc32

import msgspec

from toolpulse.answers.templates import Template, is_message, short_text, template
from toolpulse.calls import UNKNOWN, Call
from toolpulse.profile.call_pattern import Membership, Recent
from toolpulse.readers.secrets import example, without_named_secrets
from toolpulse.redact import excerpt, without_echoes

MOST_TEMPLATES: Final = 64
ALIKE_WORDS: Final = 0.8  # of two templates of one length, for them to be one
FEWEST_ALIKE: Final = 5
RECURS_FROM: Final = 3  # bursts, and different requests
CONTENT_SHARE: Final = 1 / 3  # of a tool's answers, for a recurring text to be the lack of content
LEARNED_WITHIN: Final = 8  # bursts
FIRST_ANSWERS: Final = 50
MOST_OPTIONS: Final = 64
EVERY_ANSWER_UNTIL: Final = 2000  # later, a burst's first call is enough to learn the options from
LONGEST_QUOTE: Final = 160
ERROR_TEXT: Final = "an error text under a success status"

Meaning = Literal["error", "nothing"]

# How programs print an exception, whatever the language of its message.
_EXCEPTION = re.compile(r"\W{0,3}(?:(?:[\w.]*(?:Error|Exception)|error|ERROR)\b[^:\n]{0,60}:|Traceback \()")
_OPTION = re.compile(r"[A-Za-z_-]{1,24}")


class Reply(msgspec.Struct, frozen=True, gc=False):
    """One short answer."""

    id: int  # of its template
    words: Template
    means: Meaning | None
    asked_for: bool  # it comes only with an option, such as `action=delete`, that never gave content
    tested: bool  # the baseline has counted its meaning for as long as it has come


class Known(msgspec.Struct, array_like=True, gc=False):
    words: Template
    last_burst: int = -1
    bursts: int = 0
    requests: set[int] = set()  # the first few
    options: set[int] | None = None  # that all of its requests shared
    failed: bool = False  # the tool has also given it as an error
    means: Meaning | None = None
    late: bool = False  # it was common before its meaning was learned, which would look like a rise


class Replies(msgspec.Struct):
    """Holds hashes, and no text. `empty` are the answers that other rules already call empty or an error."""

    known: dict[int, Known] = {}
    answers: int = 0
    with_content: int = 0
    requests: set[int] = set()  # the first few
    options: Recent[bool] = msgspec.field(default_factory=Recent)  # of the requests that gave content

    def follow(
        self, calls: Sequence[Call], memberships: list[Membership], empty: list[bool]
    ) -> list[Reply | None]:
        return list(map(self._reply, calls, memberships, empty))

    def _reply(self, call: Call, membership: Membership, empty: bool) -> Reply | None:
        if call.failed:
            if (text := short_text(call.error or call.response)) and (words := template(text, call.request)):
                self.known[self._find(words)].failed = True
            return None
        if call.response is UNKNOWN:
            return None
        text = short_text(call.response)
        if text is None or not (words := template(text, call.request)):
            self._count(call, membership, content=not empty, options=True)
            return None
        number = self._find(words)
        known = self.known[number]
        options = _options(call.request)
        known.options = options if known.options is None else known.options & options
        asked_for = bool(self.options.new) and not all(map(self.options.get, known.options))
        if known.words == words and membership.burst != known.last_burst:
            known.bursts, known.last_burst = known.bursts + 1, membership.burst
            _note_request(known.requests, membership)
        is_text, means = type(call.response) is str, known.means
        if is_text and not empty and _EXCEPTION.match(text):
            return Reply(number, words, "error", asked_for, tested=True)
        if not known.failed:
            novel = known.bursts <= 1 or known.words != words
            self._count(call, membership, content=novel and not empty, options=not asked_for)
        if known.failed or (
            not (means or asked_for) and _is_only_text(call.response) and self._lacks_content(known)
        ):
            known.means = "error" if known.failed else "nothing"
        if known.means != means:
            known.late = known.bursts > LEARNED_WITHIN and self.answers > FIRST_ANSWERS
        means = None if empty or (known.means == "nothing" and known.words != words) else known.means
        return Reply(number, words, means, asked_for, tested=is_text and not known.late)

    def _count(self, call: Call, membership: Membership, content: bool, options: bool) -> None:
        if membership.head:
            self.answers += 1
            self.with_content += content
            _note_request(self.requests, membership)
            if content and options and (self.answers <= EVERY_ANSWER_UNTIL or not membership.place):
                for option in sorted(_options(call.request)):
                    self.options.put(option, True, 0.0, MOST_OPTIONS, 1.0)

    def _lacks_content(self, known: Known) -> bool:
        """The same words for different requests, from a tool that usually has something to say."""
        return (
            known.bursts >= RECURS_FROM
            and len(known.requests) >= len(self.requests)
            and is_message(known.words)
            and self.with_content - sqrt(self.with_content) >= CONTENT_SHARE * self.answers
        )

    def _find(self, words: Template) -> int:
        """As in Drain, templates of one length that differ in few places are one."""
        number = crc32(repr(words).encode())
        if number in self.known:
            return number
        if len(words) >= FEWEST_ALIKE:
            for other, known in self.known.items():
                if len(known.words) == len(words) and sum(map(eq, known.words, words)) >= ALIKE_WORDS * len(
                    words
                ):
                    return other
        if len(self.known) >= MOST_TEMPLATES:
            ranked = sorted(self.known.items(), key=lambda item: (item[1].bursts, item[1].last_burst))
            for rare, _ in ranked[: MOST_TEMPLATES // 2]:
                del self.known[rare]
        self.known[number] = Known(words)
        return number


def quote(call: Call) -> str:
    """A short answer on one line, fit to store and to send."""
    body = without_echoes(call.response, call.request)
    text = short_text(without_named_secrets(body) if type(body) is str else example(body)) or ""
    return " ".join(excerpt(text, LONGEST_QUOTE).split())


def _is_only_text(body: Any) -> bool:
    return type(body) is str or (type(body) is dict and all(type(v) is str or not v for v in body.values()))


def _note_request(requests: set[int], membership: Membership) -> None:
    if len(requests) < RECURS_FROM:
        requests.add(membership.request or 0)


def _options(request: Any) -> set[int]:
    """The arguments that look like a choice of what to do."""
    return {
        crc32(f"{name}={value}".encode(errors="replace")) & 0xFFFF
        for name, value in (islice(request.items(), MOST_OPTIONS // 4) if type(request) is dict else ())
        if value is True or (type(value) is str and _OPTION.fullmatch(value))
    }
