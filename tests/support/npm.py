"""Installs the npm packages that tests drive, once, at exact versions."""

import fcntl
import os
import subprocess
import zlib
from pathlib import Path

from tests.support.programs import ROOT, missing, require


def node_path():
    """A PATH on which `node` and `npm` are new enough."""
    return os.pathsep.join([str(Path(require("node")).parent), *os.get_exec_path()])


def installed(*packages):
    """A folder whose node_modules holds these, each given as NAME@VERSION."""
    folder = ROOT / ".venv-npm" / f"{zlib.crc32(' '.join(packages).encode()):08x}"
    command = ["npm", "install", "--prefix", folder, "--no-package-lock", "--ignore-scripts", "--no-audit"]
    environment = os.environ | {"PATH": node_path()}
    require("npm")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            done = subprocess.run([*command, *packages], env=environment, capture_output=True, text=True)
            if done.returncode:
                missing(f"{', '.join(packages)} from npm, which said: {done.stderr[-500:]}")
            (folder / "ready").touch()
    return folder
