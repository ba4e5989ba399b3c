from toolpulse.capture.local import find_data_dir, process_labels, spool_writer


def test_an_argument_wins_over_the_variable_which_wins_over_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TOOLPULSE_DATA_DIR", "")
    assert find_data_dir() == tmp_path / ".toolpulse"
    monkeypatch.setenv("TOOLPULSE_DATA_DIR", "~/named")
    assert find_data_dir() == tmp_path / "named"
    monkeypatch.chdir(tmp_path)
    assert find_data_dir("given") == tmp_path / "given"


def test_a_process_has_one_writer_for_each_folder(tmp_path):
    assert spool_writer(tmp_path) is spool_writer(str(tmp_path))
    assert spool_writer(tmp_path) is not spool_writer(tmp_path / "other")


def test_labels_come_from_variables_that_are_set(monkeypatch):
    for name, value in {"AGENT": "researcher", "SESSION": "", "RELEASE": "v2", "ENVIRONMENT": ""}.items():
        monkeypatch.setenv(f"TOOLPULSE_{name}", value)
    assert process_labels() == {"agent": "researcher", "release": "v2"}
