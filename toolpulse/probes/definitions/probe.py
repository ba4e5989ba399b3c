"""A probe that is ready to run."""

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Final
from urllib.parse import quote, urlsplit

from toolpulse.contracts import Check
from toolpulse.decode.context import PROBE_TRACE_PREFIX
from toolpulse.decode.labels import label
from toolpulse.probes.definitions.model import Definition
from toolpulse.redact import excerpt
from toolpulse.store.sqlite.probes import PREFIX

if TYPE_CHECKING:
    from toolpulse.baseline.pins import Pin

SHORTEST_SECRET: Final = 4
MAX_SENTENCE: Final = 500
OWNER_DIGITS: Final = 8
RANDOM_TRACE_BYTES: Final = 7  # the last ones, on which W3C Trace Context lets samplers rely


def names_tool(written: str, tool: str) -> bool:
    """`search` also names an MCP server's `docs/search`, and `*` stands for anything."""
    pattern = written.replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(tool, pattern) or fnmatchcase(tool, f"*/{pattern}")


@dataclass(frozen=True)
class Probe:
    definition: Definition = field(repr=False)
    file: Path
    environment: str
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    schema: Check | None = None
    pin: "Pin | None" = None

    @property
    def owner(self) -> str:
        return self.definition.agent or self.definition.tool or ""

    @property
    def name(self) -> str:
        """As it stands in incidents and results, such as `probe:support/arr`."""
        return label(self.hide(f"{PREFIX}{self.owner}/{self.definition.name}")) or PREFIX

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.environment

    @property
    def host(self) -> str | None:
        target = self.definition.http or self.definition.openai or self.definition.mcp
        return urlsplit(target.url).netloc.rpartition("@")[2] if target and target.url else None

    @property
    def tools(self) -> list[str]:
        """The real tools that it exercises."""
        spec = self.definition
        return [spec.tool] if spec.tool else [] if spec.tools else spec.expect.wanted_tools

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.hide(self.definition.model_dump_json()).encode()).hexdigest()

    @property
    def trace_prefix(self) -> str:
        """Shared by the probes of one agent, so that stored calls show whether it passes traces on."""
        agent = json.dumps([self.owner, self.environment, self.host])
        return PROBE_TRACE_PREFIX + hashlib.sha256(agent.encode()).hexdigest()[:OWNER_DIGITS]

    def new_trace_id(self) -> str:
        return self.trace_prefix + secrets.token_hex(RANDOM_TRACE_BYTES)

    def hide(self, text: str) -> str:
        """The text with each value that came from the environment turned back into its `${NAME}`."""
        for name, value in sorted(self.variables.items(), key=lambda item: -len(item[1])):
            if len(value) >= SHORTEST_SECRET:
                for form in (value, quote(value, safe=""), json.dumps(value, ensure_ascii=False)[1:-1]):
                    text = text.replace(form, f"${{{name}}}")
        return text

    def safe(self, text: str) -> str:
        """Fit to store and to send."""
        return excerpt(self.hide(text), MAX_SENTENCE)
