"""The checks that need only the answer and its time."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Final

from toolpulse.calls import UNKNOWN, Breach, Call
from toolpulse.decode.content.bodies import read_text
from toolpulse.probe_runs import CheckResult
from toolpulse.probes.checks.numbers import numbers_in, whole_number
from toolpulse.probes.checks.patterns import is_found
from toolpulse.probes.definitions.model import NumberCheck
from toolpulse.probes.definitions.probe import Probe
from toolpulse.probes.values import as_text, value_at
from toolpulse.readers.contracts import answer_breaches
from toolpulse.readers.learning import ToolFormat
from toolpulse.readers.registry import READERS

if TYPE_CHECKING:
    from toolpulse.baseline.pins import Pin

BREACHES_SHOWN: Final = 3
USUALLY: Final = 0.5

_FENCED: Final = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_PLAIN_QUOTES: Final = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_WORD_CHARACTER: Final = r"[0-9a-z\u00df-\u052f]"  # of the scripts that put spaces between words


def result(check: str, holds: bool, expected: str, got: str) -> CheckResult:
    return CheckResult(check, "passed" if holds else "failed", expected, got)


def check_answer(probe: Probe, answer: Any, seconds: float) -> Iterator[CheckResult]:
    expect, text = probe.definition.expect, as_text(answer)
    prose = " ".join(_texts(answer))
    for check, phrases, wanted in (
        ("contains", expect.contains, True),
        ("never_contains", expect.never_contains, False),
    ):
        for phrase in phrases:
            found = find_words(phrase, prose) is not None
            expected = f'the answer {"to" if wanted else "not to"} contain "{phrase}"'
            yield result(check, found == wanted, expected, "it does" if found else "it does not")
    for pattern in expect.matches:
        found = is_found(pattern, text)
        yield result(
            "matches", found, f"the answer to match /{pattern}/", "it does" if found else "it does not"
        )
    for number in expect.number:
        yield _check_number(number, answer, probe.definition.ask or "")
    if probe.schema:
        call = _read(answer, expect.format, expect.lists)
        yield _conformity("schema", "the answer to fit its schema", answer_breaches(probe.schema, call))
    if probe.pin:
        breaches = _against_baseline(probe.pin, answer)
        yield _conformity("baseline", "the answer to fit its pinned baseline", breaches)
    if limit := expect.faster_than:
        yield result(
            "faster_than", seconds <= limit, f"an answer within {limit:g} s", f"it took {seconds:.2f} s"
        )


def parsed(answer: Any) -> Any:
    """A model gives JSON as text, often inside a code fence."""
    if not isinstance(answer, str):
        return answer
    fenced = _FENCED.fullmatch(answer.strip())
    value = read_text(fenced[1] if fenced else answer).value
    return value if isinstance(value, dict | list) else answer


def _read(answer: Any, text_format: str | None, lists: list[str]) -> Call:
    """The answer as the monitor has it from a tool of that format. Without one, it is JSON or bare text."""
    is_text = text_format in READERS
    call = Call(id="probe", source="probe", time=1.0, tool="", response=answer if is_text else parsed(answer))
    if is_text:
        (learned := ToolFormat()).fix(text_format, lists)
        learned.read([call])
    return call


def find_words(phrase: str, text: str) -> str | None:
    """What follows the phrase. It counts only as whole words, so "ARR" is not in "carry", but in any case."""
    phrase, text = _plain(phrase), _plain(text)
    lowered = phrase.lower()
    before = f"(?<!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, lowered[:1]) else ""
    after = f"(?!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, lowered[-1:]) else ""
    found = re.search(before + r"\s+".join(map(re.escape, phrase.split())) + after, text, re.IGNORECASE)
    return text[found.end() :] if found else None


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).translate(_PLAIN_QUOTES)


def _texts(value: Any) -> Iterator[str]:
    """Keys and values, without the escapes that JSON would put between words."""
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield as_text(value)


def _check_number(check: NumberCheck, answer: Any, question: str) -> CheckResult:
    place = (
        f"`{check.at}`"
        if check.at != "$"
        else f'the number after "{check.after}"'
        if check.after
        else "a number"
    )
    expected = f"{place} within {check.within} of {_shown(check.about)}"
    value = value_at(parsed(answer), check.at)
    if value is UNKNOWN:
        return result("number", False, expected, "the answer has no such field")
    text = " ".join(_texts(value))
    numbers = numbers_in((find_words(check.after, text) or "") if check.after else text)
    # An answer repeats the question's numbers, such as a customer's id.
    asked = numbers_in(question) if check.at == "$" else []
    numbers = [number for number in numbers if number not in asked] or numbers
    if not numbers:
        return result("number", False, expected, "there is no number")
    nearest = numbers[0] if check.after else min(numbers, key=lambda number: abs(number - check.about))
    gap = nearest - check.about
    holds = abs(gap) <= check.margin or math.isclose(abs(gap), check.margin, abs_tol=abs(check.about) * 1e-12)
    share = f", {abs(gap / check.about):.1%} {'above' if gap > 0 else 'below'}" if gap and check.about else ""
    return result("number", holds, expected, f"it is {_shown(nearest)}{share}")


def number_found(check: CheckResult) -> float | None:
    """The answer's number, as a result of the check `number` tells it once secrets are hidden."""
    is_told = check.check == "number" and check.got.startswith("it is ")
    return whole_number(check.got.removeprefix("it is ").partition(", ")[0]) if is_told else None


def _shown(number: float) -> str:
    return f"{number:,.12g}"


def _against_baseline(pin: "Pin", answer: Any) -> list[Breach]:
    from toolpulse.answers.contents import contents
    from toolpulse.detect.conformance import Conformance

    call = _read(answer, pin.answer_format, pin.lists)
    if contents(call.answer).empty and pin.rates.get("empty", 0) < USUALLY:  # it has no shape to compare
        return [Breach(None, "empty")]
    return [breach for _, breach in Conformance(pin, shape_only=False).breaches([call])]


def _conformity(check: str, expected: str, breaches: Iterable[Breach]) -> CheckResult:
    lines = [_breach_line(check, breach) for breach in dict.fromkeys(breaches)]
    more = [f"{len(lines) - BREACHES_SHOWN} more"] if len(lines) > BREACHES_SHOWN else []
    return result(check, not lines, expected, "; ".join(lines[:BREACHES_SHOWN] + more) or "it does")


def _breach_line(check: str, breach: Breach) -> str:
    place = f"`{breach.field}`" if breach.field else "the answer"
    if check == "baseline":
        return f"{place} is {breach.rule}"
    if breach.rule == "required":
        return f"{place} is missing"
    if breach.rule.startswith("type "):
        return f"{place} is not of the {breach.rule}"
    return f"{place} breaks the rule {breach.rule}"
