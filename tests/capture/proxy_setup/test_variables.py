import json
import subprocess
import sys
from pathlib import Path

import certifi
import pytest

from tests.support.service import toolpulse
from tests.support.upstream import PrivateCa
from toolpulse.capture.proxy_setup.address import ProxyAddress, announce
from toolpulse.capture.proxy_setup.variables import agent_environment
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError

URL = "http://127.0.0.1:8470"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "it's a folder"
    folder.mkdir()
    return folder


@pytest.fixture
def address(tmp_path):
    return ProxyAddress(URL, str(PrivateCa(tmp_path, "proxy").file), web_url="http://127.0.0.1:9470")


def environment(folder, address, current=None, no_proxy=None, **proxy):
    with announce(folder, address):
        return agent_environment(Settings(data_dir=folder, proxy=proxy), current or {}, no_proxy)


def test_the_bundle_adds_to_the_roots_in_use_and_holds_no_key(folder, address, tmp_path):
    own = PrivateCa(tmp_path)
    saved_on_windows = (own.ca.private_key_pem.bytes() + own.file.read_bytes()).replace(b"\n", b"\r\n")
    (tmp_path / "own.pem").write_bytes(saved_on_windows)
    current = {"REQUESTS_CA_BUNDLE": str(tmp_path / "own.pem"), "CURL_CA_BUNDLE": str(tmp_path / "gone")}
    bundle = Path(environment(folder, address, current).variables["SSL_CERT_FILE"]).read_text()
    assert own.file.read_text() in bundle
    assert Path(address.ca_certificate).read_text() in bundle
    assert bundle.count("BEGIN CERTIFICATE") > certifi.contents().count("BEGIN CERTIFICATE")
    assert "PRIVATE KEY" not in bundle


def test_applying_the_variables_twice_changes_nothing(folder, address):
    first = environment(folder, address)
    assert environment(folder, address, first.variables) == first
    assert first.notes == []


def test_exceptions_are_kept_and_pointed_out(folder, address):
    current = {"no_proxy": "localhost, .internal", "HTTPS_PROXY": "http://user:hunter2@corporate.test"}
    variables, notes = environment(folder, address, current)
    assert variables["NO_PROXY"] == variables["no_proxy"]
    assert variables["NO_PROXY"].startswith("localhost,.internal,")
    assert variables["NO_PROXY"].endswith(",127.0.0.1:9470")
    assert "localhost, .internal" in notes[0]
    assert "proxy.upstream_proxy" in notes[1]
    assert "hunter2" not in str(notes)
    assert "localhost" not in environment(folder, address, current, "").variables["no_proxy"]


def test_credentials_come_from_the_settings(folder, address):
    address = address._replace(needs_credentials=True)
    variables, _ = environment(folder, address, credentials="me:p@ss:/")
    assert variables["https_proxy"] == "http://me:p%40ss%3A%2F@127.0.0.1:8470"
    with pytest.raises(ToolPulseError, match="TOOLPULSE_PROXY__CREDENTIALS"):
        environment(folder, address)


def test_a_stopped_or_reverse_proxy_gives_no_variables(folder, address):
    with pytest.raises(ToolPulseError, match=f"give the agent {URL} in place of https://tool.test"):
        environment(folder, address._replace(reverse_target="https://tool.test"))
    with pytest.raises(ToolPulseError, match="no proxy is running"):
        agent_environment(Settings(data_dir=folder), {})


def test_env_prints_what_a_shell_can_evaluate(folder, address):
    with announce(folder, address):
        script = toolpulse("env", "--data-dir", folder).stdout
        expected = json.loads(toolpulse("env", "--data-dir", folder, "--json").stdout)
    printed = subprocess.check_output(["sh", "-c", f'{script}echo "$SSL_CERT_FILE"'], text=True)
    assert printed.strip() == expected["SSL_CERT_FILE"]


def test_exec_hands_over_arguments_and_exit_status(folder, address):
    script = "import os, sys; print(os.environ['http_proxy'], sys.argv[1]); sys.exit(7)"
    with announce(folder, address):
        result = toolpulse("exec", "--data-dir", folder, sys.executable, "-c", script, "--help")
        missing = toolpulse("exec", "--data-dir", folder, "--", "no-such-program")
    assert (result.returncode, result.stdout) == (7, f"{URL} --help\n")
    assert (missing.returncode, "no-such-program" in missing.stderr) == (127, True)
