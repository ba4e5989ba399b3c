"""Shields the results of MCP's `tools/call`, on any transport."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from toolpulse.shield import exact, outcomes
from toolpulse.shield.outcomes import ALTERED, BLOCKED, REPAIRED
from toolpulse.shield.rules import Rule

META_MARK: Final = "toolpulse/shield"
MOST_WAITING: Final = 1000

_STRUCTURED: Final = "structuredContent"
_WRAPPER: Final = "result"  # where the Python SDKs put a value that is no object


class _Copy(NamedTuple):
    """A result holds its answer as text, as structuredContent or as both."""

    value: Any
    put: Callable[[Any], bool]  # False if that answer cannot be written there


class Conversation:
    """The calls of one channel that wait for their replies. One thread may send while another receives."""

    def __init__(self) -> None:
        self.marks: dict[str, str] = {}  # outcomes by request id, for the recorder to take
        self._waiting: dict[str, tuple[Rule, Any, bool]] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def sent(self, request: Any, find: Callable[[str], Rule | None], has_expired: bool) -> None:
        """Takes a client's message or batch. `find` gives the rule for a tool's own name."""
        seen = set()
        for message in _messages(request):
            params = message["params"] if type(message.get("params")) is dict else {}
            if message.get("method") == "notifications/cancelled":
                self._waiting.pop(str(params.get("requestId")), None)
            if "method" not in message or message.get("id") is None:
                continue
            key, name = str(message["id"]), params.get("name")
            # With one id for two requests, nobody knows whose reply is whose.
            clashes = self._waiting.pop(key, None) is not None or key in seen
            seen.add(key)
            is_call = message["method"] == "tools/call" and type(name) is str and not clashes
            if is_call and (rule := find(name)):  # type: ignore[arg-type]
                self._waiting[key] = (rule, params.get("arguments") or {}, has_expired)
        for key in list(self._waiting)[:-MOST_WAITING]:
            self._waiting.pop(key, None)

    def received(self, text: str) -> str | None:
        """What the client gets in place of the server's message or batch, if anything else. Never raises."""
        marks: dict[str, str] = {}
        try:
            replies = exact.read(text)
            for reply in _messages(replies):
                key = str(reply.get("id"))
                if "method" not in reply and (call := self._waiting.pop(key, None)):
                    marks[key] = outcomes.FAULT
                    if outcome := outcomes.EXPIRED if call[2] else _shield(reply, *call[:2]):
                        marks[key] = outcome
                    else:
                        del marks[key]
            edited = exact.dumps(replies, text) if any(each in ALTERED for each in marks.values()) else None
            (edited or "").encode()  # half of a surrogate pair cannot be sent
        except exact.AmbiguousError:
            self.give_up(outcomes.UNREADABLE)
            edited, marks = None, dict.fromkeys(marks, outcomes.UNREADABLE)
        except Exception:
            edited, marks = None, dict.fromkeys(marks, outcomes.FAULT)
        self.marks |= marks
        return edited

    def give_up(self, reason: str) -> None:
        """A message went through unread, and may have been the reply to any call."""
        waiting, self._waiting = self._waiting, {}
        self.marks |= dict.fromkeys(list(waiting), reason)

    def take_marks(self) -> dict[str, str]:
        marks, self.marks = self.marks, {}
        return marks


def _messages(value: Any) -> list[dict[str, Any]]:
    return [each for each in (value if type(value) is list else [value]) if type(each) is dict]


def _shield(reply: dict[str, Any], rule: Rule, arguments: Any) -> str | None:
    """It changes the reply only if it says that it has."""
    result = exact.copied(reply.get("result"))
    if type(result) is not dict or result.get("isError") is True or "task" in result:
        return None
    if result.get("resultType", "complete") != "complete" or not (copies := _copies(result, rule)):
        return None
    outcome = _judge(copies, rule, lambda: arguments)
    if outcome == BLOCKED:
        kept = {key: result[key] for key in ("resultType", "_meta") if key in result}
        result = {"content": [{"type": "text", "text": outcomes.refusal(rule.tool)}], "isError": True} | kept
    if outcome in ALTERED:
        meta = result["_meta"] if type(result.get("_meta")) is dict else {}
        reply["result"] = result | {"_meta": meta | {META_MARK: outcome}}
    return outcome


def _judge(copies: list[_Copy], rule: Rule, arguments: Callable[[], Any]) -> str | None:
    """The first copy is the one that the monitor reads. Either both are repaired, or neither is."""
    first, *others = copies
    if (verdict := rule.judge(first.value, arguments, rule.may_block("mcp"))) is None:
        return None
    repairs = [(first, verdict.answer)]
    for other in others:
        if not rule.shown(other.value, arguments):
            if verdict.outcome == BLOCKED and not rule.shape.faults(other.value):
                return outcomes.UNREPAIRABLE  # its clients may be reading that one
        elif repaired := rule.repair(other.value, arguments):
            repairs.append((other, repaired.answer))
        elif verdict.outcome == REPAIRED and _is_copy(other.value, first.value):
            return outcomes.UNREPAIRABLE
    if verdict.outcome == REPAIRED and not all(copy.put(answer) for copy, answer in repairs):
        return rule.refuse(rule.shown(first.value, arguments), rule.may_block("mcp")).outcome
    return verdict.outcome


def _is_copy(text: Any, structured: Any) -> bool:
    """As opposed to a summary, or to other data."""
    if type(text) is dict and type(structured) is dict:
        return bool(text.keys() & structured.keys())
    return type(text) is type(structured)


def _copies(result: dict[str, Any], rule: Rule) -> list[_Copy]:
    text = _text_copy(result.get("content"), rule)
    if (structured := result.get(_STRUCTURED)) is None:
        return [text] if text else []
    is_wrapped = type(structured) is dict and structured.keys() == {_WRAPPER}
    if is_wrapped and text and type(text.value) is dict and text.value.keys() == {_WRAPPER}:
        is_wrapped = False
    holder, key = (
        (structured, _WRAPPER) if is_wrapped and _WRAPPER not in rule.shape.fields else (result, _STRUCTURED)
    )
    stored = holder[key]

    def put(answer: Any) -> bool:
        holder[key] = exact.dumps(answer, stored) if type(stored) is str else answer
        return holder is not result or type(stored) is not dict or type(answer) is dict

    first = _Copy(exact.read(stored) if type(stored) is str else stored, put)
    return [first, text] if text else [first]


def _text_copy(content: Any, rule: Rule) -> _Copy | None:
    if content == []:
        return _Copy([], lambda _: False)
    parts = (part.get("resource") or part for part in _messages(content if type(content) is list else []))
    holders = [part for part in parts if type(part) is dict and type(part.get("text")) is str]
    read = [(holder, exact.read(holder["text"])) for holder in holders]
    parsed = [(holder, value) for holder, value in read if type(value) is not str]
    if not holders:
        return None
    values = [value for _, value in parsed] or ["\n".join(holder["text"] for holder in holders)]
    holders = [holder for holder, _ in parsed] or holders
    # Some servers send a list as one text for each item, so that a list of one looks like an object.
    lost_its_list = any(symptom.misfit == ((), "object") for symptom in rule.symptoms)
    is_item = type(values[0]) is dict and rule.shape.types == {"array"} and not lost_its_list
    is_itemised = len(values) > 1 or is_item

    def put(answer: Any) -> bool:
        items = answer if is_itemised else [answer]
        if type(items) is not list or len(items) != len(holders):
            return False
        for holder, item in zip(holders, items, strict=True):
            holder["text"] = exact.dumps(item, holder["text"])
        return True

    return _Copy(values if is_itemised else values[0], put)
