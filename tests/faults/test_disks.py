"""The data folder moves, or its disk fills or turns read-only."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.demo import rows
from tests.support.faults import PATIENCE, Site, counted
from tests.support.processes import monitor_of
from tests.support.programs import missing
from tests.support.service import Run
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.timeout(600), pytest.mark.long]


@contextmanager
def between(start, end):
    if subprocess.run(start).returncode:
        missing(f"the right to run {start[0]}, as root has")
    try:
        yield
    finally:
        subprocess.run(end, check=True)


@contextmanager
def running(site):
    with Run(site.data_dir.parent, env=site.variables) as run:
        wait_for(lambda: monitor_of(run) not in (None, os.getpid()), PATIENCE)
        yield run


def test_a_full_disk(tmp_path):
    with (
        between(
            ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", tmp_path], ["umount", "--lazy", tmp_path]
        ),
        Site(tmp_path, faults=1) as site,
        running(site) as run,
        site.under_load(run, lost_as=["disk_error"]) as load,
    ):
        with pytest.raises(OSError, match="No space"):
            (tmp_path / "ballast").write_bytes(bytes(64 * 2**20))
        load.wait(150)
        (tmp_path / "ballast").unlink()
        wait_for(lambda: counted(site.data_dir, "dropped")["disk_error"], PATIENCE)


def test_a_read_only_disk(tmp_path):
    """The folder is made immutable, since a disk with files open for writing can't be remounted."""
    with Site(tmp_path, faults=1) as site, running(site) as run, site.under_load(run, ["disk_error"]) as load:
        folders = [site.data_dir, *filter(os.path.isdir, site.data_dir.rglob("*"))]
        files = [*folders, *site.data_dir.glob("state.sqlite*")]
        with between(["chattr", "+i", *files], ["chattr", "-i", *files]):
            load.wait(150)
        wait_for(lambda: counted(site.data_dir, "dropped")["disk_error"], PATIENCE)


def test_a_moved_data_folder(tmp_path):
    with Site(tmp_path, faults=2) as site:
        with running(site) as run, site.under_load(run):
            pass
        before = rows(site.data_dir, "SELECT id FROM calls")
        site.move_to(tmp_path / "elsewhere")
        with running(site) as run, site.under_load(run):
            pass
        assert set(before) < set(rows(site.data_dir, "SELECT id FROM calls"))
