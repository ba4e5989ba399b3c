import pytest
from playwright.sync_api import expect

from tests.support.browser import PATIENCE_MS, chromium
from tests.support.dashboard import client, own_client, own_settings

__all__ = ["client", "own_client", "own_settings"]

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
