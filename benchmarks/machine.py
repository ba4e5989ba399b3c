"""The line that says what the figures were measured on."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from tests.support.processes import descendants

LIBRARIES = ("mitmproxy", "duckdb", "genson")


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"^model name\s*: (.+)$", cpuinfo.read_text(), re.MULTILINE)
    return named[1] if named else platform.machine()


def describe() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"Measured on {os.cpu_count()} cores ({processor()}) with {memory:.0f} GiB of memory, "
        f"at a load of {os.getloadavg()[0]:.1f} beforehand: "
        f"{platform.system()}, Python {platform.python_version()}, {libraries}."
    )


def cpu_seconds(pid: int) -> float:
    """Of a process and its descendants."""
    stats = (Path(f"/proc/{each}/stat").read_text().rpartition(")")[2] for each in (pid, *descendants(pid)))
    return sum(int(ticks) for stat in stats for ticks in stat.split()[11:13]) / os.sysconf("SC_CLK_TCK")
