import pytest

import toolpulse
from tests.support.spooled import Spooled
from toolpulse.capture.sdk import hooks, recording


@pytest.fixture(autouse=True)
def spooled(tmp_path, monkeypatch):
    """Sends decorated calls to a spool of the test's own, and undoes whatever the test registers."""
    monkeypatch.setattr(recording, "_destination", None)
    monkeypatch.setattr(hooks, "middleware", ())
    monkeypatch.setattr(hooks, "listeners", ())
    toolpulse.configure(data_dir=tmp_path, record=True)
    return Spooled(tmp_path)
