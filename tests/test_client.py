"""The client, as pip installs it, in a Python that has nothing else."""

import ast
import json
import subprocess
import sys
import tomllib
from importlib.metadata import distributions

import pytest

from tests.support.paging import clean_environment
from tests.support.programs import AGENT_PYTHON, ROOT, missing
from tests.support.spooled import Spooled

# Imported only when the user passes one of its models, and only in the whole product.
OPTIONAL = {"pydantic", "toolpulse.cli.app"}
AGENT = """
import sys, toolpulse
search = toolpulse.tool(lambda query: [query], name="search")
print(search("tides"), toolpulse.__file__.startswith(sys.argv[1]))
"""
SERVER = """
import json
print(json.dumps({"jsonrpc": "2.0", "id": json.loads(input())["id"], "result": {"content": []}}))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    folder = tmp_path_factory.mktemp("client")
    install = ["install", "--quiet", "--disable-pip-version-check", "--no-compile", "--target", folder]
    subprocess.run([AGENT_PYTHON, "-m", "pip", *install, ROOT / "client"], check=True)
    return folder


def python(installed, *arguments, given=None, **variables):
    environment = clean_environment(PYTHONPATH=str(installed), **variables)
    command = [sys.executable, "-S", "-P", *arguments]
    return subprocess.run(command, env=environment, input=given, capture_output=True, text=True)


def imports(node):
    if isinstance(node, ast.Import):
        yield from ((alias.name, None) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((node.module, alias.name) for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def modules(folder):
    paths = (file.relative_to(folder).with_suffix("").parts for file in folder.glob("toolpulse/**/*.py"))
    return {".".join(parts).removesuffix(".__init__") for parts in paths}


def test_it_brings_nothing_and_has_the_products_version(installed):
    [client] = distributions(path=[str(installed)])
    product = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (client.name, client.version, client.requires) == ("toolpulse-client", product["version"], None)


def test_it_imports_only_itself_and_the_standard_library_even_inside_functions(installed):
    own, product = modules(installed), modules(ROOT)
    needed = {
        f"{module}.{name}" if f"{module}.{name}" in product else module
        for file in installed.glob("toolpulse/**/*.py")
        for module, name in imports(ast.parse(file.read_bytes()))
    }
    assert {
        name for name in needed - own if name.partition(".")[0] not in sys.stdlib_module_names
    } == OPTIONAL


def test_the_decorator_and_the_wrapper_record_calls(installed, tmp_path):
    spooled = Spooled(tmp_path)
    folder = {"TOOLPULSE_DATA_DIR": str(spooled.settings.data_dir)}
    assert python(installed, "-c", AGENT, installed, **folder).stdout == "['tides'] True\n"
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "ports"}})
    wrapper = ["-m", "toolpulse", "mcp", "--name", "tides", "--", sys.executable, "-Sc", SERVER]
    assert json.loads(python(installed, *wrapper, given=f"{request}\n", **folder).stdout)["id"] == 1
    assert sorted(call.tool for call in spooled.calls()) == ["search", "tides/ports"]


def test_other_commands_go_to_the_whole_product_past_any_other_client(installed, tmp_path):
    for name, script in {
        "shim": f'exec {sys.executable} -S -P -m toolpulse "$@"',
        "whole": 'echo whole "$@"; exit 7',
    }.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "toolpulse").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name / "toolpulse").chmod(0o755)
    passed = python(installed, "-m", "toolpulse", "tools", "--json", PATH=f"{tmp_path}/shim:{tmp_path}/whole")
    assert (passed.returncode, passed.stdout) == (7, "whole tools --json\n")
    alone = python(installed, "-m", "toolpulse", "tools", PATH=f"{tmp_path}/shim")
    assert (alone.returncode, "pipx install" in alone.stderr) == (2, True)
