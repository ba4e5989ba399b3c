"""Finds the processes that a test has started, and those that they started in turn."""

import subprocess
from pathlib import Path


def descendants(pid):
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=True)
    parents = dict(map(int, line.split()) for line in listing.stdout.splitlines())
    found = [pid]
    for parent in found:
        found += [child for child, its_parent in parents.items() if its_parent == parent]
    return found[1:]


def is_running(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return bool(state) and not state.startswith("Z")


def monitor_of(run):
    """The child of this `Run` that writes its store, or None while there is none."""
    words = Path(run.data_dir, "writer.lock").read_text().split()
    pid = int(words[1]) if len(words) > 1 else None
    return pid if pid in descendants(run.process.pid) and is_running(pid) else None


def children_of(run):
    """The supervised children of a `Run`. At first they are in order: proxies, monitor, web server."""
    return [
        pid
        for pid in descendants(run.process.pid)
        if "spawn_main" in Path(f"/proc/{pid}/cmdline").read_text()
    ]
