import pytest

from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.service.capture import run_capture
from toolpulse.store.layout import Layout


@pytest.mark.parametrize(
    ("ship", "cause"),
    [
        ({}, "--ship-to"),
        ({"url": "http://monitor.invalid"}, "unencrypted"),
        ({"url": "https://localhost", "ca_file": "/no/such.pem"}, "ship.ca_file"),
        ({"url": "http://localhost"}, "a monitor's data folder"),
    ],
)
def test_settings_that_can_never_work_start_nothing(tmp_path, monkeypatch, ship, cause):
    monkeypatch.setattr("toolpulse.service.capture.run_proxy", lambda *_: pytest.fail("it started"))
    Layout(tmp_path).state.touch()
    with pytest.raises(ToolPulseError, match=cause):
        run_capture(Settings(data_dir=tmp_path, ship=ship), print)
