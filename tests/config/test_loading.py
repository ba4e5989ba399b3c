import os
import pickle
import traceback
from pathlib import Path

import pytest

from toolpulse.config import Settings, load_settings, settings_file
from toolpulse.config.loading import MAX_FILE_BYTES, stray_variables
from toolpulse.errors import ToolPulseError


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TOOLPULSE_")]:
        monkeypatch.delenv(name)
    return tmp_path / "toolpulse.toml"


def refusal(*file, **flags):
    with pytest.raises(ToolPulseError) as caught:
        load_settings(*file, **flags)
    return str(caught.value)


def test_flags_beat_variables_which_beat_the_file(file, monkeypatch):
    file.write_text('environment = "file"\n[web]\nport = 1\nhost = "::1"\nurl = "http://file"')
    monkeypatch.setenv("TOOLPULSE_WEB__PORT", "2")
    monkeypatch.setenv("TOOLPULSE_WEB__URL", "http://variable")
    settings = load_settings(environment=None, web={"port": 3, "host": None})
    assert (settings.environment, settings.web.host) == ("file", "::1")
    assert (settings.web.url, settings.web.port) == ("http://variable", 3)


def test_the_file_is_the_given_one_then_the_variable_then_the_working_directory(file, monkeypatch):
    assert settings_file() is None
    file.touch()
    assert settings_file() == file
    monkeypatch.setenv("TOOLPULSE_CONFIG", "named.toml")
    assert settings_file() == file.with_name("named.toml")
    assert settings_file(Path("given.toml")) == file.with_name("given.toml")
    assert "named.toml: cannot read the settings file: No such file" in refusal()


def test_a_file_saved_on_windows_reads_the_same(file):
    file.write_bytes('\ufeffenvironment = "café"\r\n[web]\r\nport = 7\r\n'.encode())
    settings = load_settings()
    assert (settings.environment, settings.web.port) == ("café", 7)


def test_paths_in_the_file_start_at_the_file_and_flags_at_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/a.toml").write_text('data_dir = "data"')
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert load_settings(Path("etc/a.toml")).data_dir == tmp_path / "etc/data"
    assert load_settings(Path("etc/a.toml"), data_dir=Path("data")).data_dir == tmp_path / "data"
    assert load_settings(data_dir="~/data").data_dir == tmp_path / "home/data"


def test_unrelated_and_empty_variables_are_passed_over(monkeypatch):
    unrelated = {"PORT": "tcp://10.0.0.1:80", "SERVICE_HOST": "x", "AGENT": "a", "PROXY": "http://x:1"}
    for name, value in (unrelated | {"ALERTS__PAGERDUTY__ROUTING_KEY": ""}).items():
        monkeypatch.setenv(f"TOOLPULSE_{name}", value)
    assert load_settings().model_dump() == Settings().model_dump()
    assert stray_variables() == []


def test_near_misses_among_variables_are_pointed_out(monkeypatch):
    monkeypatch.setenv("TOOLPULSE_ALERT__SLACK__URL", "x")
    monkeypatch.setenv("TOOLPULSE_WEB_PORT", "1")
    assert stray_variables() == [
        "TOOLPULSE_ALERT__SLACK__URL is ignored; did you mean TOOLPULSE_ALERTS__SLACK__URL?",
        "TOOLPULSE_WEB_PORT is ignored; did you mean TOOLPULSE_WEB__PORT?",
    ]


def test_a_variable_completes_a_channel_from_the_file(file, monkeypatch):
    file.write_text('[alerts.routes.pay]\ntools = ["pay*"]\npagerduty.url = "http://127.0.0.1:1"')
    monkeypatch.setenv("TOOLPULSE_ALERTS__ROUTES__PAY__PAGERDUTY__ROUTING_KEY", "1" * 32 + "\n")
    monkeypatch.setenv("TOOLPULSE_ALERTS__ALERTMANAGER__URLS", '["http://127.0.0.1:2"]')
    alerts = load_settings().alerts
    assert alerts.routes["pay"].pagerduty.routing_key.get_secret_value() == "1" * 32
    assert alerts.alertmanager.urls[0].get_secret_value() == "http://127.0.0.1:2"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"[web]\nprot = 1", "web.prot: unknown key; did you mean web.port?"),
        (b"group_minutes = 1", "group_minutes: unknown key; did you mean alerts.group_minutes?"),
        (b"[web]\nzzz = 1", "web.zzz: unknown key; the keys here are host, port, url, trace_url, tokens"),
        (b"[web]\nport = 70000", "web.port: should be less than or equal to 65535"),
        (b"web = 1", "web: should be a table of settings, written as a [section]"),
        (b"[alerts.slack]", "alerts.slack.url: is required; add it"),
        (b"[web]\n\nport = ", "not valid TOML: Invalid value (at end of document)"),
        (b"[web]\nhost = abc\n", "not valid TOML: Invalid value (at line 2, column 8)"),
        (b"\n# caf\xe9", "line 2 is not UTF-8; save the file as UTF-8"),
        pytest.param(b" " * (MAX_FILE_BYTES + 1), "a settings file may hold at most 4 MiB", id="huge"),
    ],
)
def test_a_problem_names_the_file_the_key_and_the_fix(file, content, problem):
    file.write_bytes(content)
    assert refusal() == f"{file}: {problem}"


def test_each_problem_names_its_own_source(file, monkeypatch):
    file.write_text("[web]\nport = 1\nurl = 'nope'")
    monkeypatch.setenv("TOOLPULSE_WEB__PORT", "eighty")
    assert refusal(web={"host": ""}).splitlines() == [
        "command line: web.host: String should have at least 1 character",
        "TOOLPULSE_WEB__PORT: web.port: should be a whole number",
        f"{file}: web.url: should be a whole URL, starting with https:// or http://",
    ]


@pytest.mark.parametrize(
    "name", ["PAGERDUTY__ROUTING_KEY", "PAGERDUTY__ROUTNG_KEY", "SLACK__URL", "SLACK", "ALERTMANAGER__URLS"]
)
def test_no_problem_echoes_a_secret(monkeypatch, name):
    monkeypatch.setenv(f"TOOLPULSE_ALERTS__{name}", "hunter2")
    with pytest.raises(ToolPulseError, match=f"TOOLPULSE_ALERTS__{name}: ") as caught:
        load_settings()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_reloading_keeps_the_file_and_the_flags_across_pickling(file, monkeypatch):
    file.write_text('environment = "old"')
    settings = pickle.loads(pickle.dumps(load_settings(web={"port": 5})))
    file.write_text('environment = "new"\nweb.port = 6')
    monkeypatch.chdir("/")
    again = settings.reload()
    assert (again.environment, again.web.port, again.source_file) == ("new", 5, file)
