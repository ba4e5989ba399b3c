"""Asks the sides, one at a time, since two versions may want the same port or the same files."""

from dataclasses import dataclass, field
from typing import Final

from msgspec.structs import replace

from toolpulse.compare.answers import why_untelling
from toolpulse.compare.listings import Listing, Listings
from toolpulse.compare.plan import Plan, is_safe_method
from toolpulse.compare.records import Answer, Asked, Request, Snapshot
from toolpulse.compare.sides import Session, Side, masked_request
from toolpulse.errors import ToolPulseError

MOST_UNANSWERED: Final = 3  # at the start, before a side is given up


@dataclass
class Heard:
    """All that one side has said."""

    side: Side
    version: str | None = None
    listings: list[Listing] = field(default_factory=list)
    answers: dict[int, list[Answer]] = field(default_factory=dict)  # by the call's place in the plan

    def note(self, session: Session) -> None:
        self.version = session.version
        if session.tools is not None:
            self.listings.append(Listing(session.tools))

    async def ask(self, session: Session, requests: dict[int, Request]) -> None:
        for place, request in requests.items():
            self.answers.setdefault(place, []).extend(await session.ask(request))
            if len(self.answers) == MOST_UNANSWERED and not self.listings:
                self.require_an_answer()

    def require_an_answer(self) -> None:
        """An HTTP service has no handshake to show that it is there."""
        answers = [answer for each in self.answers.values() for answer in each]
        if answers and all(answer.unanswered and "Connect" in (answer.error or "") for answer in answers):
            raise ToolPulseError(f"Cannot reach {self.side.title}: {answers[0].error}")


class Asking:
    def __init__(self, plan: Plan, old: Side, new: Side | None) -> None:
        self.plan, self.old, self.new = plan, Heard(old), Heard(new or old)
        self.requests: list[Request] = []
        self._has_new = new is not None

    @property
    def listings(self) -> Listings:
        return Listings(self.old.listings[0], (self.new.listings or self.old.listings)[0])

    async def start(self) -> None:
        """The old side's first round, in which its listing settles what is sent."""
        if self._has_new and self.plan.is_mcp and self.plan.sends_only_reads:
            async with self.new.side.open(True) as session:  # it may be the one to say which tools only read
                self.new.note(session)
        async with self.old.side.open(self.plan.is_mcp) as session:
            self.old.note(session)
            if self.plan.is_mcp:
                listings = self.listings
                self.requests = self.plan.requests(listings.old, lambda call: listings.only_reads(call.tool))
            else:
                self.requests = self.plan.requests(None, is_safe_method)
            await self._ask(self.old, session, dict(enumerate(self.requests)))

    async def ask_old(self) -> None:
        if not self.old.side.saved:
            async with self.old.side.open(self.plan.is_mcp) as session:
                self.old.note(session)
                await self._ask(self.old, session, dict(enumerate(self.requests)))

    async def ask_new(self) -> None:
        if self.new.side.saved and self.new.answers:
            return
        async with self.new.side.open(self.plan.is_mcp) as session:
            self.new.note(session)
            requests = {place: each for place, each in enumerate(self.requests) if self.old.answers[place]}
            if self.plan.is_mcp:
                name_on_new = self.listings.name_on_new
                requests = {
                    place: replace(each, tool=name)
                    for place, each in requests.items()
                    if (name := name_on_new(each.tool))
                }
            await self._ask(self.new, session, requests)

    def is_known_to_write(self) -> bool:
        if not self.plan.is_mcp:
            return not all(map(is_safe_method, self.requests))
        only_reads = self.listings.only_reads
        return any(only_reads(request.tool) is False for request in self.requests)

    async def _ask(self, heard: Heard, session: Session, requests: dict[int, Request]) -> None:
        await heard.ask(session, requests)
        if not self.plan.is_mcp:
            heard.require_an_answer()


async def take_snapshot(side: Side, plan: Plan) -> Snapshot:
    if side.saved:
        raise ToolPulseError(f"{side.title} is a snapshot already. Give a URL or a command line.")
    asking = Asking(plan, side, None)
    await asking.start()
    if asking.requests:
        await asking.ask_old()
    heard, calls = asking.old, []
    for place, request in enumerate(asking.requests):
        if why := why_untelling(heard.answers[place]):
            raise ToolPulseError(f"No snapshot was saved, since {masked_request(request)} got {why}")
        shown = masked_request(request)
        calls.append(Asked(shown, heard.answers[place], redacted=shown != request))
    if not calls and (plan.source == "file" or not plan.is_mcp):
        reasons = "".join(f"\n{tool}: {reason}." for tool, reason in plan.skipped)
        raise ToolPulseError(f"No snapshot was saved, since there is no call to send.{reasons}")
    tools = list(heard.listings[0].tools.values()) if plan.is_mcp else None
    return Snapshot(1, plan.name, heard.version, "" if plan.is_mcp else side.base_path, tools, calls)
