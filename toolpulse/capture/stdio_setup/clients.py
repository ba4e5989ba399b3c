"""Where MCP clients keep their settings. A further client is one more entry in `_candidates`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

_VS_CODE_EDITIONS: Final = ("Code", "Code - Insiders", "VSCodium")


class SettingsFile(NamedTuple):
    path: Path
    client: str | None = None  # None if several clients read it, or if the user named it
    is_shared: bool = False  # it lies in a project, and so may be committed


def find_files() -> list[SettingsFile]:
    """Those of this user, and of the project in the working directory."""
    found: dict[Path, SettingsFile] = {}
    for file in _candidates(Path.home(), Path.cwd()):
        if os.path.isfile(file.path):  # noqa: PTH113 (Path's raises inside a folder that is closed to us)
            found.setdefault(file.path.resolve(), file)
    return list(found.values())


def identified(paths: list[Path]) -> list[SettingsFile]:
    known = {file.path.resolve(): file for file in find_files()}
    return [known.get(path.resolve(), SettingsFile(path))._replace(path=path) for path in paths]


def _candidates(home: Path, project: Path) -> Iterator[SettingsFile]:
    def folder(variable: str, usual: Path) -> Path:
        return Path(os.environ.get(variable) or usual)

    yield SettingsFile(folder("CLAUDE_CONFIG_DIR", home) / ".claude.json", "claude-code")
    yield SettingsFile(home / ".cursor/mcp.json", "cursor")
    yield SettingsFile(folder("CODEX_HOME", home / ".codex") / "config.toml", "codex")
    for apps in (folder("XDG_CONFIG_HOME", home / ".config"), home / "Library/Application Support"):
        yield SettingsFile(apps / "Claude/claude_desktop_config.json", "claude-desktop")
        for user in (apps / edition / "User" for edition in _VS_CODE_EDITIONS):
            for path in (
                user / "mcp.json",
                user / "settings.json",
                *sorted(user.glob("profiles/*/mcp.json")),
            ):
                yield SettingsFile(path, "vscode")
    yield SettingsFile(home / ".vscode-server/data/User/mcp.json", "vscode")
    for name, client in {
        ".mcp.json": None,
        ".cursor/mcp.json": "cursor",
        ".vscode/mcp.json": "vscode",
        ".codex/config.toml": "codex",
    }.items():
        yield SettingsFile(project / name, client, is_shared=True)
