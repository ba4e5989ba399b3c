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


def test_a_commit_on_another_branch_is_unsaved_too(tmp_path):
    folder = workspace(tmp_path / "w")
    git(folder, "switch", "--create", "idea/one")
    git(folder, "commit", "--allow-empty", "-m", "Idea", hours_ago=50)
    git(folder, "switch", "main")
    found = look(folder)
    assert (found.branch, found.unpushed, found.unpushed_branches, found.stale) == (
        "main",
        1,
        ["idea/one"],
        True,
    )
    git(folder, "push", "origin", "idea/one")
    assert (look(folder).unpushed, look(folder).stale) == (0, False)


def test_each_stash_is_unsaved_with_or_without_a_remote(tmp_path):
    folder = workspace(tmp_path / "w")
    for hours_ago in (50, 1):
        (folder / "notes.md").write_text(f"{hours_ago} hours ago")
        git(folder, "stash", hours_ago=hours_ago)
    assert (look(folder).uncommitted, look(folder).stashes, look(folder).stale) == (0, 2, True)
    git(folder, "remote", "remove", "origin")
    assert look(folder).stale
    git(folder, "stash", "drop", "stash@{1}")
    assert (look(folder).stashes, look(folder).stale) == (1, False)
