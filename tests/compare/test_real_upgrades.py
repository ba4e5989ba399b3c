"""Published MCP servers, at the two ends of an upgrade that breaks agents."""

import shlex

import pytest

from tests.support.npm import installed
from tests.support.programs import require

VERSIONS = {"filesystem": ("2025.3.28", "2026.8.31"), "memory": ("2025.4.25", "2026.8.31")}


@pytest.fixture(scope="module")
def command():
    """Each version is installed under a name of its own."""
    pairs = [(name, version) for name, versions in VERSIONS.items() for version in versions]
    folder = installed(*(f"{name}-{v}@npm:@modelcontextprotocol/server-{name}@{v}" for name, v in pairs))

    def command(name, age, *arguments):
        script = folder / "node_modules" / f"{name}-{VERSIONS[name][age == 'new']}" / "dist/index.js"
        return shlex.join([require("node"), str(script), *map(str, arguments)])

    return command


def test_the_filesystem_server_searches_by_glob_and_finds_nothing(shop, command):
    files = shop.folder / "files"
    files.mkdir()
    (files / "report.txt").write_text("tides")
    calls = [
        {"tool": "search_files", "request": {"path": str(files), "pattern": "report"}},
        {"tool": "get_file_info", "request": {"path": str(files / "report.txt")}},
        {"tool": "list_directory", "request": {"path": str(files)}},
    ]
    old, new = (command("filesystem", age, files) for age in ("old", "new"))
    nothing = "the call found something before, and nothing now: `No matches found`"
    assert shop.compare(old, new, calls) == (1, [("search_files", nothing)])
    assert shop.compare(old, old, calls) == (0, []) and shop.report["findings"] == []


def test_the_memory_server_drops_a_field_that_its_snapshot_has(shop, command):
    ada = {"name": "Ada", "entityType": "person", "observations": ["counts"]}
    calls = [{"tool": "create_entities", "request": {"entities": [ada]}}, {"tool": "read_graph"}]
    old, new, again = (
        f"MEMORY_FILE_PATH={shlex.quote(str(shop.folder / file))} {command('memory', age)}"
        for age, file in [("old", "a"), ("new", "b"), ("new", "c")]
    )
    assert shop.run("snapshot", old, "--calls", shop.calls(*calls), "-o", "memory.json")[0] == 0
    assert shop.compare("memory.json", new) == (1, [("read_graph", "`entities[*].type` is missing")])
    assert shop.compare(again, again, calls) == (0, []) and shop.report["findings"] == []
