import os
import shutil
import struct
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.transcripts import OpenClaw, report_of
from toolpulse.health.reading import discovery, tables

NOBODY = 65534


@pytest.fixture
def root(monkeypatch):
    """pytest's own folders are closed to other users, and so may the checkout be."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as schemas:
        for opened in (folder, schemas):
            Path(opened).chmod(0o755)
        Path(shutil.copy(tables.SCHEMA_FOLDER / "health.sql", schemas)).chmod(0o644)
        monkeypatch.setattr(tables, "SCHEMA_FOLDER", Path(schemas))
        yield Path(folder)


@contextmanager
def unprivileged():
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_file_that_is_closed_to_us_is_reported_and_not_healthy(root):
    OpenClaw().call().save_under(root)
    (file := OpenClaw().call().save_under(root)).chmod(0o200)
    with unprivileged():
        report = report_of(root / "agents")
    [problem], [agent] = report.unreadable, report.agents
    assert (problem.path, problem.agent, agent.score) == (str(file), "scout", 0.5)
    assert "permission denied" in problem.problem
    assert "mode 0200" in problem.problem
    assert (agent.fixes[0].cause, agent.fixes[0].kind) == ("permission", "unreadable")


def test_a_closed_folder_is_named_as_the_cause(root):
    file = OpenClaw().call().save_under(root)
    file.parent.chmod(0o000)
    with unprivileged():
        of_folder, of_file = report_of(root / "agents"), report_of(file)
    assert [(agent.agent, agent.score) for agent in of_folder.agents] == [("scout", 0)]
    assert f"{file.parent} has mode 0000" in of_file.unreadable[0].problem


def test_an_acl_mask_that_cancels_a_grant_is_shown(tmp_path, monkeypatch):
    """The attribute is as Linux keeps it. Not every file system can hold one."""
    entries = [(0x01, 6, 0), (0x02, 4, 1001), (0x04, 0, 0), (0x10, 0, 0), (0x20, 0, 0)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    monkeypatch.setattr(os, "getxattr", lambda _, name: {"system.posix_acl_access": acl}[name], raising=False)
    (file := tmp_path / "run.jsonl").touch(0o600)
    explained = discovery.explain(str(file), PermissionError())
    assert "mode 0600" in explained
    assert "ACL mask ---" in explained


def test_other_files_in_a_folder_are_left_alone_and_a_named_one_is_reported(tmp_path):
    folder = OpenClaw().call().save_under(tmp_path).parent
    (folder / "history.jsonl").write_text('{"display": "a prompt"}\n')
    (folder / "new.jsonl").touch()
    (notes := folder / "notes.md").write_text("# Notes\n")
    (folder / "loop").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe.jsonl")
    report = report_of(folder)
    assert (report.score, report.other_files, report.unreadable) == (1, 3, [])
    assert "no transcript" in report_of(notes).unreadable[0].problem


@pytest.mark.parametrize("content", [b"\0" * 4096, bytes(range(256)) * 9, b"not JSON\nat all\n"])
def test_a_transcript_of_rubbish_is_never_healthy(tmp_path, content):
    OpenClaw().save_under(tmp_path).write_bytes(content)
    assert [(agent.agent, agent.outcomes) for agent in report_of(tmp_path / "agents").agents] == [
        ("scout", ["unreadable"])
    ]
