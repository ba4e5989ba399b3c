import pytest

from tests.support.alerting import Outbox
from tests.support.channels import PagerDuty


@pytest.fixture
def pagerduty():
    with PagerDuty() as stand_in:
        yield stand_in
    assert stand_in.refusals == []


@pytest.fixture
def outbox(tmp_path, pagerduty):
    return Outbox(tmp_path, pagerduty=pagerduty.settings)
