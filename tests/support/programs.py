"""Finds the outside programs that some tests need."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
AGENT_PYTHON = ROOT / ".venv-agents/bin/python"

# The argument that prints a program's version, and the oldest version that the tests are known to pass with.
OLDEST = {
    "alertmanager": ("--version", "0.25"),
    "chromium": ("--version", "120"),
    "curl": ("--version", "7.88"),
    "docker-compose": ("version", "2"),
    "java": ("-version", "11"),
    "kustomize": ("version", "5"),
    "nats-server": ("--version", "2.9"),
    "nginx": ("-v", "1.22"),
    "node": ("--version", "24"),
    "prometheus": ("--version", "2.42"),
    "promtool": ("--version", "2.42"),
}


def require(name, reason=None, *, or_named=None):
    """The path of the first copy that is new enough. Without one the test is skipped, except in CI, which
    installs them all."""
    places = [ROOT / ".venv-programs/bin", *os.get_exec_path(), "/usr/sbin"]
    names = filter(None, (name, or_named))
    copies = [path for each in names for place in places if (path := shutil.which(each, path=place))]
    if not copies:
        missing(reason or name)
    if name not in OLDEST:
        return copies[0]
    argument, oldest = OLDEST[name]
    for path in copies:
        found = _version(path, argument)
        if found == "" or (found and _numbers(found) >= _numbers(oldest)):
            return path
    found = _version(copies[0], argument) or "broken"
    return missing(f"{reason or name} {oldest} or newer, but {copies[0]} is {found}")


def missing(what):
    (pytest.fail if os.environ.get("TESTS_NEED_ALL_PROGRAMS") else pytest.skip)(f"needs {what}")


@cache
def _version(path, argument):
    """Empty for a build that has no number, and None for a stub that only offers to install the program."""
    done = subprocess.run([path, argument], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    found = re.search(r"\d+(\.\d+)+|(?<=version \")\d+", done.stdout + done.stderr)
    return None if done.returncode else found[0] if found else ""


def _numbers(version):
    return [int(number) for number in re.findall(r"\d+", version)]
