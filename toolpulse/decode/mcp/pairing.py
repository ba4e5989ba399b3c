"""Pairs MCP requests with their replies, on any transport, and makes one call of each `tools/call`."""

from collections.abc import Iterable, Iterator
from typing import Any, Final

import msgspec

from toolpulse.calls import DAY, MINUTE, Call
from toolpulse.decode.content.bodies import Body
from toolpulse.decode.content.jsontext import too_deep
from toolpulse.decode.context import Context
from toolpulse.decode.digests import digest
from toolpulse.decode.interfaces import Decoded
from toolpulse.decode.labels import label
from toolpulse.decode.mcp.availability import HANDSHAKES
from toolpulse.decode.mcp.catalog import Catalog
from toolpulse.decode.mcp.messages import Message, Peer, part, request_key, trace_of
from toolpulse.decode.mcp.result_forms import ResultForms, with_addition
from toolpulse.decode.mcp.results import Answer
from toolpulse.decode.mcp.versions import Versions
from toolpulse.decode.recent import Recent

CALL: Final = "tools/call"
LIST: Final = "tools/list"
MAX_WAIT_SECONDS: Final = 10 * MINUTE
MAX_TASK_SECONDS: Final = DAY
MAX_WAITING_BYTES: Final = 32 * 1024**2
LEAST_REQUEST_BYTES: Final = 4096  # what a request counts for, however short
MAX_SESSIONS: Final = 10_000
# A client that gives up sooner has changed its mind. One that waited longer has timed out.
TIMEOUT_FROM_SECONDS: Final = 1.0
NO_REPLY: Final = "no reply"
TIMEOUT: Final = "timeout"

_TASK_QUERIES: Final = ("tasks/get", "tasks/result", "tasks/cancel")
_TASK_NEWS: Final = ("notifications/tasks", "notifications/tasks/status")
_META_CLIENT: Final = "io.modelcontextprotocol/clientInfo"
_URL_ELICITATION_REQUIRED: Final = -32042
_FIRST_STRUCTURED_REVISION: Final = "2025-06-18"
_UNSTRUCTURED: Final = "\nunstructured"
_UNSAVED: Final = Body(skipped="interrupted")


class Request(msgspec.Struct, kw_only=True):
    """A request that waits for its reply, or a call that waits for its task."""

    id: str
    time: float
    peer: Peer
    channel: str
    method: str
    subject: str | None  # the tool, the cursor's digest or the task's key
    client: str = ""
    arguments: Body = _UNSAVED
    size: int = 0
    is_task: bool = False
    unsure: bool = False  # its reply may have passed unseen, so silence is no error


class _Saved(msgspec.Struct):
    waiting: dict[str, Request] = {}
    clients: dict[str, str] = {}
    catalog: Any = None
    versions: Any = None
    forms: Any = msgspec.field(default=None, name="habits")


class RequestPairing:
    """A *channel* is whatever keeps ids apart: a process, a session, or one HTTP exchange."""

    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context
        state = msgspec.convert(saved or {}, _Saved)
        self._catalog, self._versions = Catalog(context, state.catalog), Versions(context, state.versions)
        self._forms = ResultForms(state.forms)
        context.result_forms.append(self._forms.read_as)
        self._clients: Recent[str] = Recent(MAX_SESSIONS, state.clients.items())
        self._crowded_out: list[Request] = []
        self._waiting: Recent[Request] = Recent(
            MAX_WAITING_BYTES,
            state.waiting.items(),
            lambda request: max(request.size, LEAST_REQUEST_BYTES),
            self._crowded_out.append,
        )

    def is_waiting(self, key: str) -> bool:
        return key in self._waiting

    def sent(
        self,
        peer: Peer,
        channel: str,
        message: Message,
        call_id: str,
        time: float,
        arguments: Body | None = None,
    ) -> Iterator[Call]:
        """Takes a client's message. `arguments` stands in for those of one that was cut short."""
        method, params = message.get("method"), part(message, "params")
        subject: str | None
        if method == "initialize" and peer.session:
            self._clients.put(peer.session, _client(params.get("clientInfo"), params.get("protocolVersion")))
        if method == "notifications/cancelled":
            yield from self.give_up(request_key(channel, params.get("requestId")), time)
        if method == CALL and isinstance(params.get("name"), str):
            subject = peer.tool(params["name"])
        elif method == LIST:
            subject = None if params.get("cursor") is None else digest(params["cursor"])
        elif method in HANDSHAKES:
            subject = None
        elif method in _TASK_QUERIES:
            subject = _task_key(peer, params)
        else:
            return
        if message.get("id") is None:
            return
        if arguments is None:
            given = {} if params.get("arguments") is None else params["arguments"]
            arguments = Body(skipped="too_deep") if too_deep(given) else Body(given)
        key = request_key(channel, message["id"])
        yield from self.fail(key, Answer(Body()), None)  # an id that is used again
        request = Request(
            id=call_id,
            time=time,
            peer=msgspec.structs.replace(peer, labels=peer.labels | trace_of(params)),
            channel=channel,
            method=str(method),
            subject=subject,
            client=self._clients.get(peer.session) or _client(part(params, "_meta", _META_CLIENT), None),
            arguments=arguments,
            size=0 if arguments.skipped else len(msgspec.json.encode(arguments.value)),
        )
        self._waiting.put(key, request)
        while self._crowded_out:
            yield from self._unanswered(self._crowded_out.pop(), None)

    def received(
        self, peer: Peer, channel: str, message: Message, time: float | None, **facts: Any
    ) -> Iterator[Decoded]:
        """Takes a server's message. Its own requests have ids of their own, and are passed over."""
        if message.get("method") in _TASK_NEWS:
            state = part(message, "params")
            yield from self._task_news(_task_key(peer, state), state, time)
        elif "method" not in message:
            yield from self.replied(request_key(channel, message.get("id")), message, time, **facts)

    def replied(self, key: str, reply: Message, time: float | None, **facts: Any) -> Iterator[Decoded]:
        request = self._waiting.pop(key)
        if request is None:
            return
        request.peer.labels |= facts
        result = part(reply, "result")
        yield from self._versions.note(request.peer, result, time or request.time)
        if request.method in HANDSHAKES:
            return
        if request.method == LIST:
            if reply.get("error") is None:
                yield from self._catalog.page(
                    request.peer, request.client, request.subject, result, time or request.time
                )
        elif request.method == "tasks/result":
            if call := self._waiting.pop(str(request.subject)):
                yield from self._answered(call, reply, time)
        elif request.method in _TASK_QUERIES:
            cancelled = request.method == "tasks/cancel" and reply.get("error") is None
            state = {"status": "cancelled"} if cancelled else result
            yield from self._task_news(str(request.subject), state, time)
        elif task := result if result.get("resultType") == "task" else _legacy_task(result):
            request.is_task, request.channel = True, ""
            self._waiting.put(_task_key(request.peer, task), request)
            yield from self._task_news(_task_key(request.peer, task), task, time)
        elif not _is_interim(reply):  # after one that is, the client asks again, and that is the call
            yield from self._answered(request, reply, time)

    def fail(self, key: str, answer: Answer, time: float | None, **facts: Any) -> Iterator[Call]:
        """Ends a request whose reply will not come, or could not be read."""
        if (request := self._waiting.pop(key)) and request.method == CALL:
            request.peer.labels |= facts
            yield self._call(request, answer, time)

    def give_up(self, key: str, time: float) -> Iterator[Call]:
        """The client has stopped waiting."""
        if request := self._waiting.get(key):
            timed_out = time - request.time >= TIMEOUT_FROM_SECONDS and not request.unsure
            yield from self.fail(
                key, Answer(Body(), TIMEOUT if timed_out else None), time if timed_out else None
            )

    def close(self, channel: str, time: float, error: str | None) -> Iterator[Call]:
        """The channel has ended: with `error` by the server's doing, or else by the client's."""
        for key, request in self.waiting_on(channel):
            if error and not request.unsure:
                yield from self.fail(key, Answer(Body(), error), time)
            else:
                yield from self.give_up(key, time)

    def doubt(self, channel: str) -> None:
        """Some of the channel's messages were lost."""
        for _, request in self.waiting_on(channel):
            request.unsure = True

    def waiting_on(self, channel: str) -> list[tuple[str, Request]]:
        return [(key, request) for key, request in self._waiting.items() if request.channel == channel]

    def expire(self, now: float) -> Iterator[Decoded]:
        yield from self._catalog.expire(now)
        for request in self._waiting.take(
            lambda each: now - each.time > (MAX_TASK_SECONDS if each.is_task else MAX_WAIT_SECONDS)
        ):
            yield from self._unanswered(request, None if request.unsure or request.is_task else NO_REPLY)

    def dump(self) -> Any:
        waiting = {
            key: {name: value for name, value in msgspec.structs.asdict(each).items() if name != "arguments"}
            for key, each in self._waiting.items()
        }
        return {
            "waiting": msgspec.to_builtins(waiting),
            "clients": dict(self._clients.items()),
            "catalog": self._catalog.dump(),
            "versions": self._versions.dump(),
            "habits": self._forms.dump(),
        }

    def forget(self, tool: str) -> None:
        self._waiting.take(lambda request: request.subject == tool)
        self._catalog.forget(tool)
        self._versions.forget(tool)
        self._forms.forget(tool)

    def _task_news(self, key: str, state: Message, time: float | None) -> Iterator[Call]:
        call, status = self._waiting.get(key), state.get("status")
        if call is None:
            return
        if status in ("completed", "failed") and (state.get("result") is not None or state.get("error")):
            self._waiting.pop(key)
            yield from self._answered(call, state, time)
        elif status == "cancelled":
            yield from self.fail(key, Answer(Body()), None)
        elif status == "failed":
            yield from self.fail(key, Answer(Body(), state.get("statusMessage") or "task failed"), time)

    def _unanswered(self, request: Request, error: str | None) -> Iterator[Call]:
        if request.method not in HANDSHAKES:
            self._context.count("dropped", "mcp_unanswered")
        if request.method == CALL:
            yield self._call(request, Answer(Body(), error), None)

    def _answered(self, request: Request, reply: Message, time: float | None) -> Iterable[Call]:
        if (error := reply.get("error")) is not None:
            body = Body(skipped="too_deep") if too_deep(error) else Body({"error": error})
            return [self._call(request, Answer(body, error or "error"), time)]
        answer = self._forms.read(str(request.subject), reply.get("result"))
        call = self._call(request, answer, time)
        definition = self._catalog.definition(request.peer, request.client, call.tool)
        call.read_only = bool(definition and definition.read_only)
        if not (answer.error or answer.body.skipped or request.client.endswith(_UNSTRUCTURED)):
            call.breaches = self._catalog.breaches(definition, part(reply, "result"))
            call.output_schema = definition and definition.output_schema
        return with_addition(call, answer)

    def _call(self, request: Request, answer: Answer, time: float | None) -> Call:
        call = self._context.call(
            request.peer.labels,
            source=request.peer.source,
            request=request.arguments,
            response=answer.body,
            id=request.id,
            time=request.time,
            tool=request.subject,
            error=answer.error,
            duration_ms=None if time is None else (time - request.time) * 1000,
        )
        call.carriers = answer.carriers
        return call


def _client(info: Any, revision: Any) -> str:
    """The client program. Servers list less to one whose revision has no structuredContent."""
    is_old = isinstance(revision, str) and revision < _FIRST_STRUCTURED_REVISION
    return (label(part(info).get("name")) or "") + (_UNSTRUCTURED if is_old else "")


def _task_key(peer: Peer, task: Message) -> str:
    return digest(peer.server, peer.place, peer.session, task.get("taskId"))


def _legacy_task(result: Message) -> Message:
    return part(result, "task") if "taskId" in part(result, "task") else {}


def _is_interim(reply: Message) -> bool:
    return (
        part(reply, "result").get("resultType") == "input_required"
        or part(reply, "error").get("code") == _URL_ELICITATION_REQUIRED
    )
