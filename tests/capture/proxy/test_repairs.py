import importlib
import re
import tomllib
from datetime import UTC, datetime, timedelta

import pytest
from mitmproxy import tls, version
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy.context import Context
from mitmproxy.test import taddons, tflow

from tests.support.programs import ROOT
from toolpulse.capture.proxy import repairs
from toolpulse.capture.proxy.repairs import certificates
from toolpulse.capture.proxy.tls import Tls
from toolpulse.capture.proxy_setup import authority
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError


@pytest.mark.parametrize("release", ["11.0.1", "12.4.0.dev", "12.10.0", "13.0.0"])
def test_an_untested_mitmproxy_is_refused_by_name(monkeypatch, release):
    monkeypatch.setattr(version, "VERSION", release)
    with pytest.raises(ToolPulseError, match=f"not tested with mitmproxy {release}.*pip install"):
        importlib.reload(repairs)


def test_only_tested_releases_are_installed():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert f"mitmproxy>={repairs.OLDEST_TESTED},<{repairs.FIRST_UNTESTED}" in dependencies


def test_nothing_else_reaches_into_mitmproxys_layers_or_handlers():
    private = re.compile(
        r"mitmproxy\.proxy\.(layers\.|server\b)|timeout_watchdog|(?<!compare)\.transports\b|master\._"
    )
    files = [file for file in (ROOT / "toolpulse").rglob("*.py") if private.search(file.read_text())]
    assert {file.parent.name for file in files} == {"repairs"}


def test_a_hosts_certificate_is_made_anew_before_it_expires(tmp_path, monkeypatch):
    settings = Settings(data_dir=tmp_path)
    authority.ensure_authority(settings)
    addon = Tls(settings)

    def offered(context):
        client = tflow.tclient_conn()
        data = tls.TlsData(client, Context(client, context.options))
        addon.tls_start_client(data)
        return data.ssl_conn.get_certificate().to_cryptography()

    with taddons.context(Proxyserver(), addon) as context:
        first = offered(context)
        assert offered(context) == first

        class WeekBeforeExpiry(datetime):
            @classmethod
            def now(cls, tz=UTC):
                return first.not_valid_after_utc - timedelta(days=7)

        monkeypatch.setattr(certificates, "datetime", WeekBeforeExpiry)
        assert offered(context).serial_number != first.serial_number
