"""Some servers send a list as one text block per item, so a list of one looks like a bare object."""

from typing import Any, Final

from toolpulse.decode.bodies import Body
from toolpulse.decode.mcp.results import TEXT, Answer, texts_in
from toolpulse.decode.recent import Recent

# A tool's habit is settled early and for good, since changing it would look like a change in the tool.
DECIDING_ANSWERS: Final = 20
MAX_TOOLS: Final = 10_000
_ITEMISES: Final = -1


class Itemised:
    def __init__(self, saved: dict[str, int]) -> None:
        self._single_answers: Recent[int] = Recent(MAX_TOOLS, saved.items())

    def as_usual(self, tool: str, answer: Answer, content: Any) -> Answer:
        """The answer, as a list of one if this tool sends lists block by block."""
        if answer.carriers != (TEXT,):
            return answer
        value, singles = answer.body.value, self._single_answers.get(tool) or 0
        if 0 <= singles < DECIDING_ANSWERS:
            several = isinstance(value, list) and 1 < len(value) == len(texts_in(content))
            singles = _ITEMISES if several else singles + isinstance(value, dict)
        self._single_answers.put(tool, singles)
        return (
            answer._replace(body=Body([value]))
            if singles == _ITEMISES and isinstance(value, dict)
            else answer
        )

    def dump(self) -> dict[str, int]:
        return dict(self._single_answers.items())

    def forget(self, tool: str) -> None:
        self._single_answers.pop(tool)
