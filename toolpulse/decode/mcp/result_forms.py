"""Reads a tool's results the way that it has always been read, where one result alone leaves a choice.

Its form is settled early and for good, since changing it would look like a change in the tool.
"""

from collections.abc import Iterator
from typing import Any, Final, Literal

import msgspec

from toolpulse.calls import UNKNOWN, Call
from toolpulse.decode.content.bodies import Body
from toolpulse.decode.labels import MAX_LABEL, shorten
from toolpulse.decode.mcp.results import STRUCTURED, TEXT, Answer, read_content, read_result, texts_in
from toolpulse.decode.recent import Recent

DECIDING_ANSWERS: Final = 20
MAX_TOOLS: Final = 10_000

# How a result is read: as it comes, by its text alone, or by its text with one JSON block as a list of one.
ReadAs = Literal["result", "text", "list"]


class _Form(msgspec.Struct, array_like=True):
    objects: int = 0  # deciding answers that were one object in text
    itemises: bool = (
        False  # it sends a list as one text block per item, so a list of one looks like an object
    )
    texts: int = 0  # deciding answers that had no structuredContent
    structures: bool = False  # its clients have had structuredContent from the start


class ResultForms:
    def __init__(self, saved: Any) -> None:
        self._forms = Recent(MAX_TOOLS, msgspec.convert(saved or {}, dict[str, _Form]).items())

    def read(self, tool: str, result: Any) -> Answer:
        answer = read_result(result)
        if not answer.carriers:
            return answer
        form = self._forms.get(tool) or _Form()
        self._forms.put(tool, form)
        content = result.get("content")
        if STRUCTURED not in answer.carriers:
            form.texts = min(form.texts + 1, DECIDING_ANSWERS)
        elif form.texts < DECIDING_ANSWERS or form.structures:
            form.structures = True
            return answer
        elif content or TEXT in answer.carriers:
            # Its clients read the text, and still can.
            added = UNKNOWN if TEXT in answer.carriers else result[STRUCTURED]
            answer = Answer(read_content(content), carriers=(STRUCTURED, TEXT), added=added)
        else:
            return answer
        return answer._replace(body=_as_listed(form, answer.body, content))

    def read_as(self, tool: str) -> ReadAs | None:
        """None for a tool that has never answered."""
        if (form := self._forms.get(tool)) is None:
            return None
        if form.structures:
            return "result"
        return "list" if form.itemises else "text" if form.texts >= DECIDING_ANSWERS else "result"

    def dump(self) -> Any:
        return msgspec.to_builtins(dict(self._forms.items()))

    def forget(self, tool: str) -> None:
        self._forms.pop(tool)


def read_in_form(result: Any, form: ReadAs) -> Answer:
    answer = read_result(result)
    if form == "result" or not answer.carriers:
        return answer
    body = read_content(result.get("content"))
    return Answer(Body([body.value]) if form == "list" and isinstance(body.value, dict) else body)


def with_addition(call: Call, answer: Answer) -> Iterator[Call]:
    """The call, and any structuredContent that its tool has gained, which needs a baseline of its own."""
    yield call
    if answer.added is not UNKNOWN:
        yield msgspec.structs.replace(
            call,
            id=f"{call.id}.{STRUCTURED}",
            tool=shorten(f"{call.tool} ({STRUCTURED})", MAX_LABEL),
            request=UNKNOWN,
            url=None,
            duration_ms=None,
            first_attempt=None,
            response=answer.added,
            skipped=None,
            carriers=(),
            breaches=(),
            shield=None,
            shield_skipped=None,
            output_schema=None,
        )


def _as_listed(form: _Form, body: Body, content: Any) -> Body:
    value = body.value
    if not form.itemises and form.objects < DECIDING_ANSWERS:
        form.itemises = isinstance(value, list) and 1 < len(value) == len(texts_in(content))
        form.objects += isinstance(value, dict)
    return Body([value]) if form.itemises and isinstance(value, dict) else body
