import os

import pytest

from tests.support import programs


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "ROOT", tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path / 'first'}{os.pathsep}{tmp_path / 'second'}")
    monkeypatch.delenv("TESTS_NEED_ALL_PROGRAMS", raising=False)

    def install(folder, version):
        (tmp_path / folder).mkdir()
        (path := tmp_path / folder / "node").write_text(f"#!/bin/sh\necho {version}\n")
        path.chmod(0o755)
        return str(path)

    return install


def test_a_program_that_is_too_old_is_a_named_skip_except_in_ci(install, monkeypatch):
    install("first", "v20.20.2")
    with pytest.raises(pytest.skip.Exception, match=r"needs node 24 or newer, but .*node is 20\.20\.2"):
        programs.require("node")
    monkeypatch.setenv("TESTS_NEED_ALL_PROGRAMS", "1")
    with pytest.raises(pytest.fail.Exception, match="needs node 24"):
        programs.require("node")


def test_a_newer_copy_further_down_the_path_is_used(install):
    install("first", "v8.17.0")
    newer = install("second", "v24.1.0")
    assert programs.require("node") == newer
