"""Slack's incoming webhooks."""

import html
from typing import Any, Final

import httpx

from toolpulse.alerts import wording
from toolpulse.alerts.channels.base import Channel, post_json
from toolpulse.alerts.message import Message
from toolpulse.config.alerts import SlackSettings

MAX_SECTION: Final = 3000
TITLES: Final = {"page": "Page", "warning": "Warning", "join": "More tools", "resolve": "Resolved"}


class Slack(Channel[SlackSettings]):
    actions = frozenset({"trigger", "join", "resolve"})  # a webhook can't edit, and updates would be noise
    rate_limit = (3, 3.0)  # one a second, with short bursts

    def wants(self, message: Message) -> bool:
        page_follows = message.escalated and "page" in self.settings.severities
        return super().wants(message) and not page_follows

    def request(self, message: Message, now: float) -> httpx.Request:
        title = TITLES[message.severity if message.action == "trigger" else message.action]
        headline = f"{title}: {wording.headline(message)}"
        link = {"type": "mrkdwn", "text": f"<{_escaped(self.link(message))}|Open the incident>"}
        blocks = [_rich("rich_text_section", headline, style={"bold": True}), *_body(message)]
        blocks.append({"type": "context", "elements": [link]})
        body = {"text": _escaped(headline), "mrkdwn": False, "blocks": blocks}
        return post_json(self.settings.url.get_secret_value(), body)

    def secrets(self) -> list[str]:
        return [self.settings.url.get_secret_value()]


def _body(message: Message) -> list[dict[str, Any]]:
    if message.action == "resolve":
        return [_section(wording.ending(message))]
    facts = wording.details(message)
    if "shield" in facts:
        facts["shield"] = f"Shield: {facts['shield']}"
    if message.action == "join" and "tools" in facts:
        return [_section(facts["tools"])]
    blocks = [
        _section(facts.pop(label)) for label in ("tools", "story", "changes", "shield") if label in facts
    ]
    sql = facts.pop("sql", None)
    blocks.append(_section("\n".join(f"{label.capitalize()}: {text}" for label, text in facts.items())))
    return [*blocks, _rich("rich_text_preformatted", sql)] if sql else blocks


# Text from tools only goes where Slack reads no markup, so it can neither mention anyone nor hide a link.
def _section(text: str) -> dict[str, Any]:
    shown = wording.paragraph(text, MAX_SECTION)
    return {"type": "section", "text": {"type": "plain_text", "text": shown, "emoji": False}}


def _rich(kind: str, text: str, **look: Any) -> dict[str, Any]:
    element = {"type": kind, "elements": [{"type": "text", "text": text, **look}]}
    return {"type": "rich_text", "elements": [element]}


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
