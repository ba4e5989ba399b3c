"""Finds the servers in a client's settings, and decides what becomes of each."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, Final, Literal, NamedTuple

from toolpulse.capture.stdio_setup.documents import Edit, Place

ANY: Final = "*"
_SECTIONS: Final = (
    ("mcpServers",),
    ("projects", ANY, "mcpServers"),  # Claude Code's, for one project each
    ("servers",),
    ("mcp", "servers"),  # in VS Code's settings.json, like the next
    ("mcp.servers",),
    ("mcp_servers",),
)
# Joined to its value, which tells this wrapper from one that somebody wrote by hand.
_NAME_FLAG: Final = "--name="
_FOR_WINDOWS: Final = re.compile(r"cmd(?:\.exe)?$|[a-z]:\\", re.IGNORECASE)

State = Literal["wrapped", "unwrapped", "already wrapped", "left"]


class Outcome(NamedTuple):
    place: Place
    state: State
    detail: str = ""  # the new command without the server's arguments, which may be secret, or else a reason
    edit: Edit | None = None


def servers(settings: Any) -> Iterator[tuple[Place, dict[str, Any]]]:
    for section in _SECTIONS:
        found: list[tuple[Place, Any]] = [((), settings)]
        for wanted in (*section, ANY):
            tables = [(place, table) for place, table in found if isinstance(table, dict)]
            found = [
                ((*at, key), table[key]) for at, table in tables for key in table if wanted in (ANY, key)
            ]
        yield from ((place, server) for place, server in found if isinstance(server, dict))


def wrapped(place: Place, server: dict[str, Any], program: Sequence[str], flags: Sequence[str]) -> Outcome:
    """`program` starts ToolPulse, and `flags` are those of `toolpulse mcp`."""
    if (words := _words(server)) is None:
        return Outcome(place, "left", _why_no_command(server))
    if _wrapper_length(words):
        if not _is_ours(words) or shutil.which(words[0]):
            return Outcome(place, "already wrapped")
        new, replaced = list(program), words.index("mcp")  # ToolPulse has moved
    elif reason := _obstacle(words[0], server):
        return Outcome(place, "left", reason)
    else:
        new, replaced = [*program, "mcp", _NAME_FLAG + place[-1], *flags, "--", words[0]], 1
    shown = " ".join([*new, "…"] if words[replaced:] else new)
    return Outcome(place, "wrapped", shown, Edit(place, new[0], replaced - 1, new[1:]))


def unwrapped(place: Place, server: dict[str, Any]) -> Outcome | None:
    """None for a server without a wrapper."""
    words = _words(server) or []
    if not (length := _wrapper_length(words)):
        return None
    if not _is_ours(words):
        return Outcome(place, "left", "it was wrapped by hand")
    return Outcome(place, "unwrapped", edit=Edit(place, words[length], length, []))


def _words(server: dict[str, Any]) -> list[Any] | None:
    command, arguments = server.get("command"), server.get("args")
    is_usable = isinstance(command, str) and command.strip() and isinstance(arguments, list | None)
    return [command, *(arguments or [])] if is_usable and not _is_remote(server) else None


def _is_remote(server: dict[str, Any]) -> bool:
    if "type" in server:
        return server["type"] not in ("stdio", "local")
    return "command" not in server and not server.keys().isdisjoint(("url", "serverUrl"))


def _why_no_command(server: dict[str, Any]) -> str:
    if _is_remote(server):
        return "it is reached over HTTP, so start its client with `toolpulse exec`"
    return "it needs `command` as text, and `args` as a list"


def _obstacle(command: str, server: dict[str, Any]) -> str | None:
    if _FOR_WINDOWS.match(command):
        return "its command is for Windows, where ToolPulse does not run"
    if server.get("sandboxEnabled"):
        return "its sandbox would keep its calls from being recorded"
    # Some clients split such a command into words, and the wrapper would not.
    if re.search(r"\s", command) and shutil.which(os.path.expanduser(command)) is None:  # noqa: PTH111
        return "its command is several words; move all but the first to `args`"
    return None


def _wrapper_length(words: list[Any]) -> int:
    """How many words come before the server's own command. It is 0 without a wrapper."""
    for position, word in enumerate(words[:-1]):
        if isinstance(word, str) and PurePath(word).name == "toolpulse" and words[position + 1] == "mcp":
            return words.index("--", position) + 1 if "--" in words[position:-1] else position + 2
    return 0


def _is_ours(words: list[Any]) -> bool:
    flags = words[words.index("mcp") + 1 : -1]
    has_our_form = "--" in flags and str(flags[0]).startswith(_NAME_FLAG)
    return has_our_form and PurePath(words[0]).is_absolute()
