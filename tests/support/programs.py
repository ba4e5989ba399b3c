"""Finds the outside programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
AGENT_PYTHON = ROOT / ".venv-agents/bin/python"


def require(name, reason=None):
    """The program's path. Without it the test is skipped, except in CI, which installs them all."""
    places = [str(ROOT / ".venv-programs/bin"), os.environ["PATH"], "/usr/sbin"]
    path = shutil.which(name, path=os.pathsep.join(places))
    if path is None:
        missing(reason or name)
    return path


def missing(what):
    (pytest.fail if os.environ.get("TESTS_NEED_ALL_PROGRAMS") else pytest.skip)(f"needs {what}")
