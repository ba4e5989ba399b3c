"""Follows what each server lists, raises conditions when that changes, and checks answers against it.

A list may depend on the client's credentials, which are never seen. So a listing is only compared with the
last one of the same *audience*: the same address, environment, agent and client program.
"""

from collections.abc import Iterator
from typing import Any, Final

import msgspec

from toolpulse.calls import DAY, Breach, Condition
from toolpulse.decode.content.jsontext import too_deep
from toolpulse.decode.context import Context
from toolpulse.decode.digests import digest
from toolpulse.decode.labels import label
from toolpulse.decode.mcp.changes import Assessment, Difference, assess, differences
from toolpulse.decode.mcp.definitions import Definition, Fact, define
from toolpulse.decode.mcp.messages import Message, Peer
from toolpulse.decode.mcp.output_schema import OutputSchema
from toolpulse.decode.mcp.pins import Pins
from toolpulse.decode.mcp.renames import renames
from toolpulse.decode.mcp.results import STRUCTURED
from toolpulse.decode.recent import Recent
from toolpulse.findings import ADOPTION
from toolpulse.paths import WHOLE_BODY
from toolpulse.redact import excerpt

MAX_TOOLS: Final = 2000  # in one listing
MAX_LISTING_BYTES: Final = 16 * 1024**2  # each for audiences, sessions and unfinished listings
LEAST_LISTING_BYTES: Final = 8 * 1024  # what a listing counts for, however short
MAX_CHANGES: Final = 10_000
MAX_SCHEMAS: Final = 500
MAX_SENTENCE: Final = 500
MAX_VIEWS: Final = 8
REMEMBERED_FOR: Final = 30 * DAY
# A difference that came and went may be another client's view. It counts again once it has stayed this long.
SETTLED_AFTER: Final = DAY
NEXT_PAGE_WITHIN: Final = 30  # seconds
MAX_AUDIENCES: Final = MAX_LISTING_BYTES // LEAST_LISTING_BYTES
EMPTY_CURSOR: Final = digest("")

Listing = dict[str, Definition]  # by the tool's full name


class _Change(msgspec.Struct):
    """One fact that differs, or lately differed, from what it was."""

    tool: str
    original: Fact | None
    since: float
    holders: dict[str, Fact | None] = {}  # what the audiences see that don't see the original
    raised: Assessment | None = None
    withheld: Difference | None = None
    came_and_went: list[Fact | None] = []


class _Saved(msgspec.Struct):
    definitions: list[Definition] = []
    audiences: dict[str, dict[str, str]] = {}
    changes: dict[str, _Change] = {}
    follows_empty_cursor: dict[str, bool] = {}  # by audience, where that is known
    pins: dict[str, str] = {}  # by audience, the pinned listing that it was last held against


def _size(listing: Listing) -> int:
    return max(LEAST_LISTING_BYTES, sum(definition.size for definition in listing.values()))


def _respell_unchanged(saved: Listing, tools: dict[str, Message]) -> None:
    """Saved facts are digests, so those of format 1 can be brought up to date only from the same listing."""
    for name, tool in tools.items():
        if (old := saved.get(name)) and not old.is_respelled and old.id == define(tool, respell=False).id:
            saved[name] = define(tool)


class Catalog:
    def __init__(self, context: Context, saved: Any) -> None:
        self._context = context
        state = msgspec.convert(saved or {}, _Saved)
        known = {definition.id: definition for definition in state.definitions}
        listings = (
            (audience, {tool: known[each] for tool, each in tools.items()})
            for audience, tools in state.audiences.items()
        )
        self._audiences: Recent[Listing] = Recent(MAX_LISTING_BYTES, listings, _size, self._evicted)
        self._sessions: Recent[Listing] = Recent(MAX_LISTING_BYTES, weight=_size)
        self._unfinished: Recent[Listing] = Recent(MAX_LISTING_BYTES, weight=_size, evicted=self._evicted)
        self._changes: Recent[_Change] = Recent(MAX_CHANGES, state.changes.items())
        self._follows_empty: Recent[bool] = Recent(MAX_AUDIENCES, state.follows_empty_cursor.items())
        # By audience: who was last given an empty cursor that may or may not be the end, and since when.
        self._in_doubt: Recent[tuple[Peer, float]] = Recent(MAX_AUDIENCES)
        self._schemas: Recent[OutputSchema] = Recent(MAX_SCHEMAS)
        self._pins = Pins(context, state.pins)

    def page(
        self, peer: Peer, client: str, cursor: str | None, result: Message, time: float
    ) -> Iterator[Condition]:
        """Takes one page of a listing. `cursor` is the digest of the one that it was asked for with."""
        audience, tools = self._audience(peer, client), result.get("tools")
        if cursor is None:
            yield from self._end_doubt(audience, time)
        earlier = {} if cursor is None else self._unfinished.pop(digest(audience, peer.session, cursor))
        if earlier is None or not isinstance(tools, list):
            self._context.count("dropped", "mcp_listing_incomplete")
            return
        if len(earlier) + len(tools) > MAX_TOOLS or too_deep(tools):
            self._context.count("dropped", "mcp_listing_too_large")
            return
        named = {
            peer.tool(tool["name"]): tool
            for tool in tools
            if isinstance(tool, dict) and isinstance(tool.get("name"), str)
        }
        listing = earlier | {name: define(tool) for name, tool in named.items()}
        _respell_unchanged(self._audiences.get(audience) or {}, named)
        self._pins.note(peer, audience, named)
        if cursor == EMPTY_CURSOR:
            if self._follows_empty.get(audience) is False:
                self._audiences.pop(audience)  # it was only a first part
            self._in_doubt.pop(audience)
            self._follows_empty.put(audience, True)
        if (following := result.get("nextCursor")) is not None and digest(following) != cursor:
            self._unfinished.put(digest(audience, peer.session, digest(following)), listing)
            if following != "" or not self._ends_with_empty_cursor(peer, audience, time):
                return
        yield from self._complete(peer, audience, listing, time)

    def _ends_with_empty_cursor(self, peer: Peer, audience: str, time: float) -> bool:
        """By the specification it means more, but many servers end with it. What the client does decides."""
        if audience not in self._follows_empty:
            # A first part would look like a removal of the rest.
            if audience in self._audiences or self._pins.due(peer, audience):
                self._in_doubt.put(audience, (peer, (self._in_doubt.get(audience) or (peer, time))[1]))
                return False
            self._follows_empty.put(audience, False)
        return not self._follows_empty.get(audience)

    def _end_doubt(self, audience: str, now: float) -> Iterator[Condition]:
        """A listing whose next page nobody has asked for by now was whole."""
        if (doubt := self._in_doubt.get(audience)) and now - doubt[1] > NEXT_PAGE_WITHIN:
            peer, time = doubt
            self._in_doubt.pop(audience)
            if (listing := self._unfinished.get(digest(audience, peer.session, EMPTY_CURSOR))) is not None:
                self._follows_empty.put(audience, False)
                yield from self._complete(peer, audience, listing, time)

    def _complete(self, peer: Peer, audience: str, listing: Listing, time: float) -> Iterator[Condition]:
        self._in_doubt.pop(audience)
        previous, own = self._audiences.get(audience), self._sessions.get(digest(audience, peer.session))
        self._audiences.put(audience, listing)
        if peer.session:
            self._sessions.put(digest(audience, peer.session), listing)
        if (expected := self._pins.take(peer, audience, listing) or previous) is not None:
            yield from self._compare(peer, audience, expected, listing, own or {}, time)

    def definition(self, peer: Peer, client: str, tool: str) -> Definition | None:
        """The one that this session was given, since old and new servers may run side by side."""
        audience = self._audience(peer, client)
        listing = self._sessions.get(digest(audience, peer.session)) or self._audiences.get(audience) or {}
        return listing.get(tool)

    def breaches(self, definition: Definition | None, result: Message) -> tuple[Breach, ...]:
        if definition is None or definition.output_schema is None:
            return ()
        if STRUCTURED not in result:
            return (Breach(None, f"required {STRUCTURED}"),)
        schema = self._schemas.get(definition.id) or OutputSchema(definition.output_schema)
        self._schemas.put(definition.id, schema)
        found = schema.breaches(result[STRUCTURED])
        if found is None:
            self._context.count("dropped", "mcp_schema_unusable")
        return found or ()

    def expire(self, now: float) -> Iterator[Condition]:
        for audience in list(self._in_doubt):
            yield from self._end_doubt(audience, now)
        self._changes.take(lambda change: now - change.since > REMEMBERED_FOR)

    def dump(self) -> Any:
        audiences = self._audiences.items()
        definitions = {each.id: each for _, listing in audiences for each in listing.values()}
        ids = {key: {tool: each.id for tool, each in listing.items()} for key, listing in audiences}
        changes, follows = dict(self._changes.items()), dict(self._follows_empty.items())
        return msgspec.to_builtins(
            _Saved([*definitions.values()], ids, changes, follows, self._pins.dump(ids))
        )

    def forget(self, tool: str) -> None:
        for listings in (self._audiences, self._sessions, self._unfinished):
            for _, listing in listings.items():
                listing.pop(tool, None)
        self._changes.take(lambda change: change.tool == tool)

    def _compare(
        self, peer: Peer, audience: str, previous: Listing, listing: Listing, own: Listing, time: float
    ) -> Iterator[Condition]:
        successors = renames(previous, listing)
        for tool in previous | listing:
            old, new = previous.get(tool), listing.get(tool)
            for difference in differences(old, new):
                # One session has one credential, so what changes before its eyes has really changed.
                witnessed = tool in own and difference in differences(own[tool], new)
                paired = difference._replace(successor=successors.get(tool))
                yield from self._note(peer, audience, tool, paired, witnessed, time)
        for _, change in self._changes.items():
            if change.withheld and audience in change.holders and time - change.since >= SETTLED_AFTER:
                change.since = time
                yield from self._raise(peer, change, change.withheld, time)

    def _note(
        self, peer: Peer, audience: str, tool: str, difference: Difference, witnessed: bool, time: float
    ) -> Iterator[Condition]:
        key = digest(peer.environment(self._context), tool, difference.aspect, difference.field)
        change = self._changes.get(key)
        if change and change.raised and time - change.since > ADOPTION[change.raised.severity]:
            if audience not in change.holders and difference.new in change.holders.values():
                return  # a rare client catches up
            if difference.new == change.original and change.raised.severity != "notice":
                # After downtime, its finding may still be open.
                yield self._condition(peer, tool, difference, change.raised, time, holds=False)
            change = None
        change = change or _Change(tool, difference.old, time)
        self._changes.put(key, change)
        if difference.new == change.original and (audience in change.holders or change.holders):
            change.holders.pop(audience, None)
            if not change.holders:
                if change.raised:
                    yield self._condition(peer, tool, difference, change.raised, time, holds=False)
                change.raised, change.withheld, change.since = None, None, time
                if difference.old not in change.came_and_went:
                    change.came_and_went = [*change.came_and_went, difference.old][-MAX_VIEWS:]
            return
        if not change.holders:
            change.since, change.original = time, difference.old
        change.holders[audience] = difference.new
        difference = difference._replace(old=change.original)
        if difference.new in change.came_and_went and not (witnessed or change.raised):
            change.withheld = difference
        else:
            yield from self._raise(peer, change, difference, time)

    def _raise(self, peer: Peer, change: _Change, difference: Difference, time: float) -> Iterator[Condition]:
        assessment, earlier = assess(difference), change.raised
        change.withheld = None
        if earlier and (earlier.kind, earlier.severity) == (assessment.kind, assessment.severity):
            return
        if earlier:
            yield self._condition(peer, change.tool, difference, earlier, time, holds=False)
        change.raised, change.since = assessment, time
        yield self._condition(peer, change.tool, difference, assessment, time, holds=True)

    def _condition(
        self, peer: Peer, tool: str, difference: Difference, assessment: Assessment, time: float, holds: bool
    ) -> Condition:
        return Condition(
            time=time,
            tool=tool,
            kind=assessment.kind,
            holds=holds,
            environment=peer.environment(self._context),
            host=label(peer.labels.get("host")),
            side="request" if difference.aspect == "request" else "response",
            field=None if difference.field == WHOLE_BODY else label(difference.field),
            severity=assessment.severity,
            summary=excerpt(assessment.summary, MAX_SENTENCE),
            before=assessment.before,
            after=assessment.after,
            agents=(peer.labels["agent"],) if "agent" in peer.labels else (),
            lapses=True,
        )

    def _audience(self, peer: Peer, client: str) -> str:
        return digest(
            peer.server, peer.place, peer.environment(self._context), peer.labels.get("agent"), client
        )

    def _evicted(self, listing: Listing) -> None:
        self._context.count("dropped", "mcp_listing_forgotten")
