import pytest

from tests.support import stored
from toolpulse.capture.proxy_setup.address import ProxyAddress, announce
from toolpulse.demo.folder import MARKER, claim
from toolpulse.errors import ToolPulseError
from toolpulse.store.sqlite import tools


def store_calls(folder, tool):
    with stored.open_store(folder) as store:
        store.commit({"calls": stored.calls(3, tool)}, lambda db: tools.save(db, [stored.status(tool)]))


def refusal(folder):
    with pytest.raises(ToolPulseError) as caught, claim(folder):
        pass
    return str(caught.value)


def count_calls(folder):
    return stored.query(folder, "SELECT count(*) FROM calls")[0][0]


@pytest.fixture
def earlier_demo(tmp_path):
    with claim(folder := tmp_path / "demo"):
        store_calls(folder, "demo_search")
    return folder


def test_an_earlier_demo_goes_but_files_saved_beside_it_stay(earlier_demo):
    (earlier_demo / "notes.md").write_text("mine")
    with claim(earlier_demo):
        assert count_calls(earlier_demo) == 0
    assert (earlier_demo / "notes.md").read_text() == "mine"


def test_real_data_is_refused_and_kept(tmp_path):
    store_calls(tmp_path, "crm")
    assert "not the demo's" in refusal(tmp_path)
    (tmp_path / MARKER).write_text("notes for my own demo")
    assert "not the demo's" in refusal(tmp_path)
    assert count_calls(tmp_path) == 3


def test_a_demo_folder_that_gained_real_calls_is_refused_and_kept(earlier_demo):
    store_calls(earlier_demo, "crm")
    assert "also holds calls of 'crm'" in refusal(earlier_demo)
    assert count_calls(earlier_demo) == 6


def test_the_place_for_real_data_is_refused_before_it_exists(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLPULSE_DATA_DIR", str(tmp_path / "real"))
    assert "your real data" in refusal(tmp_path / "real")
    assert not (tmp_path / "real").exists()


def test_a_folder_in_use_is_refused_and_kept(earlier_demo):
    with announce(earlier_demo, ProxyAddress("http://127.0.0.1:1", "ca.pem")):
        assert "is running" in refusal(earlier_demo)
    with stored.open_store(earlier_demo):
        assert "being written" in refusal(earlier_demo)
    assert count_calls(earlier_demo) == 3


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "demo").touch()
    assert f"Cannot use {tmp_path / 'demo'}" in refusal(tmp_path / "demo")
