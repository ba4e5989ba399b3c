import time

from tests.support.transcripts import git, workspace
from toolpulse.calls import HOUR
from toolpulse.health.reading.workspaces import inspect


def look(folder, hours_later=0, before=None):
    return inspect(folder, 24, time.time() + hours_later * HOUR, before)


def test_an_old_commit_that_is_pushed_is_current(tmp_path):
    found = look(workspace(tmp_path / "w"))
    assert (found.branch, found.uncommitted, found.unpushed, found.stale) == ("main", 0, 0, False)
    assert round((time.time() - found.last_commit_at) / HOUR) == 100


def test_unpushed_work_goes_stale(tmp_path):
    folder = workspace(tmp_path / "w", unpushed_hours_ago=23)
    assert (look(folder).unpushed, look(folder).stale, look(folder, 2).stale) == (1, False, True)


def test_uncommitted_work_goes_stale_and_looking_changes_nothing(tmp_path):
    folder = workspace(tmp_path / "w")
    git(folder, "config", "filter.noisy.clean", "touch ran")
    (folder / ".gitattributes").write_text("* filter=noisy")
    (folder / "notes.md").write_text("two")
    index = (folder / ".git/index").read_bytes()
    assert (look(folder).uncommitted, look(folder).stale, look(folder, 25).stale) == (2, False, True)
    assert (folder / ".git/index").read_bytes() == index
    assert not (folder / "ran").exists()


def test_a_file_that_is_rewritten_all_the_time_goes_stale_too(tmp_path):
    folder = workspace(tmp_path / "w")
    (folder / "notes.md").write_text("two")
    yesterday = look(folder)
    yesterday.unsaved_since -= 25 * HOUR
    assert look(folder, before=yesterday).stale


def test_a_new_repository_and_a_plain_folder(tmp_path):
    assert "not a git repository" in look(tmp_path).problem
    git(tmp_path, "init")
    found = look(tmp_path)
    assert (found.problem, found.last_commit_at, found.unpushed) == (None, None, None)
