"""Names an MCP server after its command, in a way that outlasts upgrades and never quotes its settings."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Final

_LAUNCHER = re.compile(
    r"(?:python|pypy)[\d.]*|uvx?|pipx|poetry|pdm|node|npx|npm|pnpm|pnpx|yarn|bunx?|deno|tsx|ts-node"
    r"|docker|podman|java|dotnet|go|ruby|env|fastmcp|mcp"
)
_VERBS: Final = frozenset({"run", "exec", "dlx", "x", "tool", "container"})
_PLAIN_FLAG = re.compile(
    r"-[ituyqABEIOsS]+|-m|-jar|--|--(?:rm|init|interactive|tty|yes|quiet|silent|frozen|locked|isolated|offline"
    r"|refresh|read-only|privileged|bun|no-.*|allow-.*|experimental-.*|enable-.*)|-[DX].+|.*=.*"
)
_GENERIC: Final = frozenset(
    {"server", "index", "main", "__main__", "app", "cli", "mcp", "run", "start", "stdio", "mcp_server"}
    | {"src", "dist", "build", "lib", "bin", "out", "cmd", ".."}
)
_SCRIPT = re.compile(r"\.(?:py|[cm]?[jt]s|rb|sh|go|jar|dll)$")
_VERSION = re.compile(r"(?<=.)(?:[@:\[=<>~]|-v?\d+\.\d).*")
_WORD = re.compile(r"@?[\w.+-]+(?:/[\w.+-]+)*")


def server_name(command: Sequence[str]) -> str:
    program = PurePath(command[0]).name
    words = iter(command[1:] if _LAUNCHER.fullmatch(program) else command[:1])
    for word in words:
        if word.startswith("-"):
            if not _PLAIN_FLAG.fullmatch(word):
                next(words, None)  # the option's value, which may be a secret
        elif not (word in _VERBS or _LAUNCHER.fullmatch(PurePath(word).name) or re.match(r"\w+=(?!=)", word)):
            name = _without_version(word)
            return name if _WORD.fullmatch(name) else program
    return program


def _without_version(word: str) -> str:
    path = PurePath(word)
    if word.startswith(("/", ".", "~")) or _SCRIPT.search(word) or "://" in word:
        parts = [*path.parts[:-1], _SCRIPT.sub("", path.name)]
        telling = [part for part in parts if part not in _GENERIC and part != "/"]
        return _VERSION.sub("", (telling or parts)[-1])
    return str(path.parent / _VERSION.sub("", path.name))
