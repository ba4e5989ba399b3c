import json
import subprocess
import tomllib

import pytest
from typer.testing import CliRunner

from tests.support.spooled import Spooled
from toolpulse.capture.stdio_setup.documents import Json
from toolpulse.cli.app import build

APP = build()
JSON = """\
// My servers: "mcpServers": {}
{
  "theme": "Nörd", /* keep, ] */
  "mcpServers": {
    "git": {"command": "uvx", "args": ["mcp-server-git", "--token", "plum-77"]},
    "files": {
      "command": "npx", // from npm
      "args": [
        // quietly
        "-y",
        "https://files.example/*", // the address
      ],
      "env": {"KEY": "plum-77"},
    },
    "bare": {
      "command": "./serve"
    },
    "none": {"args": [ ], "command": "serve"},
    "null": {"command": "serve", "args": null},
    "web": {"type": "http", "url": "https://tides.example/mcp"}
  },
}
"""
TOML = """\
model = "o3"  # Nörd

[mcp_servers.git]
command = 'uvx'  # from PyPI
args = [
  # quietly
  "mcp-server-git",  # the address
  "--token", "plum-77",
]

[mcp_servers.bare]
command = "./serve"

[mcp_servers.bare.env]
KEY = "plum-77"

[profiles.fast]
model = "mini"

[mcp_servers]
inline = {command = "serve"}
web.url = "https://tides.example/mcp"
"""
ONE = {"git": {"command": "uvx", "args": ["mcp-server-git"]}}


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "TOOLPULSE_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path


def connect(*arguments, status=0):
    result = CliRunner().invoke(APP, ["connect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def settings(path):
    text = path.read_text("utf-8-sig", errors="replace")
    return tomllib.loads(text) if path.suffix == ".toml" else Json().parse(text)


@pytest.mark.parametrize(("name", "text"), [("mcp.json", JSON), ("config.toml", TOML)], ids=["json", "toml"])
@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\n", "latin-1")])
def test_only_the_commands_change_once_and_undo_gives_back_the_same_bytes(
    home, name, text, newline, encoding
):
    original = text.replace("\n", newline).encode(encoding)
    file = saved(home / name, original)
    file.chmod(0o640)
    before = settings(file)
    assert "git: wrapped, as /" in connect(file, "--dry-run")
    assert file.read_bytes() == original

    assert "plum" not in connect(file)
    wrapped, after, backup = file.read_bytes(), settings(file), home / f"{name}.toolpulse-backup"
    for key, server in (before.get("mcpServers") or before["mcp_servers"]).items():
        if "command" in server:
            own = ["mcp", f"--name={key}", f"--data-dir={home}/.toolpulse", "--", server["command"]]
            new = (after.get("mcpServers") or after["mcp_servers"])[key]
            assert new["command"].endswith("/toolpulse")
            server |= {"command": new["command"], "args": own + (server.get("args") or [])}
    assert after == before
    assert all(kept in wrapped.decode(encoding) for kept in ("Nörd", "quietly", "the address"))
    assert (wrapped[:3], wrapped.count(b"\r\n") in (0, wrapped.count(b"\n"))) == (original[:3], True)
    assert (file.stat().st_mode & 0o777, backup.stat().st_mode & 0o777) == (0o640, 0o600)

    assert "nothing to change" in connect(file)
    assert (file.read_bytes(), backup.read_bytes()) == (wrapped, original)
    connect(file, "--undo")
    assert (file.read_bytes(), backup.exists()) == (original, False)


@pytest.mark.parametrize(("name", "text"), [("mcp.json", JSON), ("config.toml", TOML)], ids=["json", "toml"])
def test_undo_keeps_what_was_changed_since(home, name, text):
    file = saved(home / name, text.encode())
    connect(file)
    file.write_bytes(file.read_bytes().replace(b"plum-77", b"pear-88"))
    connect(file, "--undo")
    left = file.read_text()
    assert [word for word in ("toolpulse", "plum", "pear-88", "quietly", "the address") if word in left] == [
        "pear-88",
        "quietly",
        "the address",
    ]
    [servers] = (each for key, each in settings(file).items() if key.startswith("mcp"))
    assert servers["git"] == {"command": "uvx", "args": ["mcp-server-git", "--token", "pear-88"]}


def test_each_clients_settings_are_found_and_a_broken_one_stops_no_other(home):
    files = {
        ".claude.json": {"mcpServers": ONE, "projects": {"/a": {"mcpServers": ONE}, "/b": {}}},
        "Library/Application Support/Claude/claude_desktop_config.json": {"mcpServers": ONE},
        ".config/Code/User/mcp.json": {"servers": ONE, "inputs": []},
        ".config/Code/User/settings.json": {"mcp": {"servers": ONE}},
        ".codex/config.toml": b'[mcp_servers.git]\ncommand = "uvx"',
        "project/.mcp.json": {"mcpServers": ONE},
        "project/.vscode/mcp.json": b"",
        "project/.cursor/mcp.json": b'{\n"mcpServers": oops}',
        "dotfiles/cursor.json": {"mcpServers": ONE},
    }
    originals = {saved(home / name, content): (home / name).read_bytes() for name, content in files.items()}
    (home / ".cursor").mkdir()
    (home / ".cursor/mcp.json").symlink_to(home / "dotfiles/cursor.json")
    printed = connect(status=2)
    assert ".cursor/mcp.json is not JSON: Expecting value: line 2" in printed
    assert "Wrapped 8 servers" in printed
    assert (home / ".cursor/mcp.json").is_symlink()
    for agent in ("claude-code", "claude-desktop", "vscode", "codex", "cursor"):
        assert any(f"--agent={agent}" in path.read_text() for path in originals)
    connect("--undo", status=2)
    assert {path: path.read_bytes() for path in originals} == originals


@pytest.mark.parametrize(
    ("server", "said"),
    [
        ({"command": "toolpulse", "args": ["mcp", "--name", "a", "--", "serve"]}, "already wrapped"),
        ({"command": "npx -y serve"}, "several words"),
        ({"command": "cmd", "args": ["/c", "npx"]}, "Windows"),
        ({"command": "serve", "args": "-y"}, "`args` as a list"),
        ({"url": "https://tides.example/mcp"}, "toolpulse exec"),
    ],
)
def test_a_server_that_a_wrapper_would_break_is_left_with_a_reason(home, server, said):
    file = saved(home / "mcp.json", {"mcpServers": {"a": server}})
    assert said in connect(file)
    connect(file, "--undo")
    assert (settings(file), list(home.glob("*backup"))) == ({"mcpServers": {"a": server}}, [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"[1]", "lists no MCP servers"), ("{}".encode("utf-16"), "not UTF-8")],
)
def test_a_file_that_is_of_no_use_is_refused_with_the_cause(home, content, cause):
    assert cause in connect(saved(home / "mcp.json", content) if content else "gone.json", status=2)


def test_the_wrapped_command_runs_and_records_even_after_toolpulse_has_moved(home):
    script = """read line; echo '{"jsonrpc": "2.0", "id": 1, "result": {"content": []}}'"""
    file = saved(home / "mcp.json", {"servers": {"-tides": {"command": "/bin/sh", "args": ["-c", script]}}})
    connect(file)
    saved(file, {"servers": {"-tides": settings(file)["servers"]["-tides"] | {"command": "/gone/toolpulse"}}})
    assert [each["state"] for each in json.loads(connect(file, "--json"))] == ["wrapped"]
    server = settings(file)["servers"]["-tides"]
    request = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "ports"}}\n'
    subprocess.run(
        [server["command"], *server["args"]], input=request, env={}, capture_output=True, check=True
    )
    assert Spooled(home / ".toolpulse").call().tool == "-tides/ports"
