"""Pairs results with the tools that gave them, and counts each once however often history is resent."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple

import msgspec

from toolpulse.calls import DAY, Call
from toolpulse.decode.content.bodies import Body
from toolpulse.decode.context import Context
from toolpulse.decode.digests import digest
from toolpulse.decode.http.exchange import Exchange
from toolpulse.decode.labels import label
from toolpulse.decode.models.steps import Result, Step, Turn, Use, read_answer, read_arguments
from toolpulse.decode.recent import Recent

SOURCE: Final = "model_api"
MAX_REMEMBERED: Final = 50_000
MAX_WAITING_BYTES: Final = 32 * 1024**2
LEAST_USE_BYTES: Final = 4096  # what a tool use counts for, however short
MAX_WAIT_SECONDS: Final = DAY
# Providers' ids are random and at least this long. Local servers count from `call_0` in each conversation.
UNIQUE_ID_LENGTH: Final = 20


class _Asked(NamedTuple):
    """A tool use that a response held, and whose result has not come."""

    tool: str
    time: float
    conversation: str
    arguments: Body = Body(skipped="interrupted")  # not saved
    size: int = 0


class _Saved(msgspec.Struct):
    counted: list[str] = []
    asked: dict[str, tuple[str, float, str]] = {}


class ResultPairing:
    def __init__(self, context: Context, saved: Any) -> None:
        state = msgspec.convert(saved or {}, _Saved)
        self._context = context
        self._counted: Recent[None] = Recent(MAX_REMEMBERED, dict.fromkeys(state.counted).items())
        self._asked: Recent[_Asked] = Recent(
            MAX_WAITING_BYTES,
            ((key, _Asked(*asked)) for key, asked in state.asked.items()),
            lambda asked: max(asked.size, LEAST_USE_BYTES),
            self._unanswered,
        )

    def read(self, exchange: Exchange, steps: Iterable[Step], *, is_history: bool) -> Iterator[Call]:
        """Takes the steps of a request's history, and then those of its response."""
        steps = list(steps)
        last_turn = max((at for at, step in enumerate(steps) if isinstance(step, Turn)), default=-1)
        uses: dict[str, Use] = {}
        repeats: Counter[str] = Counter()
        for position, step in enumerate(steps):
            if isinstance(step, Use):
                uses[step.id] = step
                exchange.notes.setdefault("conversation", digest(step))
                if not is_history:
                    self._ask(exchange, step)
            elif isinstance(step, Result):
                use = uses.get(step.id)
                call_id = f"{exchange.id}.{'q' if is_history else 'a'}{position}"
                yield from self._result(exchange, call_id, step, use, repeats, position > last_turn)

    def expire(self, now: float) -> None:
        for asked in self._asked.take(lambda asked: now - asked.time > MAX_WAIT_SECONDS):
            self._unanswered(asked)

    def dump(self) -> Any:
        asked = {key: (each.tool, each.time, each.conversation) for key, each in self._asked.items()}
        return {"counted": list(self._counted), "asked": asked}

    def forget(self, tool: str) -> None:
        self._asked.take(lambda asked: asked.tool == tool)

    def _ask(self, exchange: Exchange, use: Use) -> None:
        if (tool := label(use.tool)) and digest(use.id) not in self._counted:
            arguments = read_arguments(use.arguments)
            size = len(msgspec.json.encode(use.arguments)) if not arguments.skipped else 0
            asked = _Asked(tool, exchange.time, exchange.notes["conversation"], arguments, size)
            self._asked.put(_asked_key(exchange, use.id), asked)

    def _result(
        self,
        exchange: Exchange,
        call_id: str,
        result: Result,
        use: Use | None,
        repeats: Counter[str],
        is_latest: bool,
    ) -> Iterator[Call]:
        key = _asked_key(exchange, result.id)
        asked = self._asked.get(key)
        if _is_unique(result.id):
            marks = [digest(result.id)]
            is_new = marks[0] not in self._counted
        else:
            if asked and not (is_latest and (use is None or label(use.tool) == asked.tool)):
                asked = None  # another call of the same id
            # Agents shorten old results, so only the latest are told apart by their content.
            alike = digest(key, use)
            repeats[alike] += 1
            marks = [digest(alike, repeats[alike])]
            if is_latest:
                marks.append(digest(marks[0], result.content))
            is_new = asked is not None or marks[-1] not in self._counted
        for mark in marks:
            self._counted.put(mark, None)
        if asked:
            self._asked.pop(key)
            exchange.notes.setdefault("conversation", asked.conversation)
        if not is_new:
            return
        tool = label(use.tool if use else asked.tool if asked else result.tool)
        if tool is None:
            self._context.count("dropped", "model_result_without_call")
            return
        answer = read_answer(result)
        # The host, status and duration are the model's, and say nothing of the tool.
        yield self._context.call(
            exchange.meta,
            source=SOURCE,
            request=read_arguments(use.arguments) if use else asked.arguments if asked else Body(),
            response=answer.body,
            id=call_id,
            tool=tool,
            error=answer.error,
            session=exchange.meta.get("session") or exchange.notes.get("conversation"),
            **dict.fromkeys(("host", "url", "method", "status", "duration_ms", "parent_id")),
        )

    def _unanswered(self, asked: _Asked) -> None:
        self._context.count("dropped", "model_call_without_result")


def _asked_key(exchange: Exchange, use_id: str) -> str:
    if _is_unique(use_id):
        return digest(use_id)
    return digest(use_id, exchange.meta.get("agent"), exchange.meta.get("session"))


def _is_unique(use_id: str) -> bool:
    # `functions.search_the_web:0` is long, but still a count.
    return len(use_id) >= UNIQUE_ID_LENGTH and ":" not in use_id
