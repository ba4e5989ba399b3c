import asyncio
import importlib
import re
import tomllib
from datetime import UTC, datetime, timedelta

import pytest
from mitmproxy import exceptions, tls, version
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HttpRequestHook
from mitmproxy.test import taddons, tflow

from tests.support.programs import ROOT
from toolpulse.capture.proxy import repairs
from toolpulse.capture.proxy.repairs import certificates, mitmdump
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


def test_quicker_hooks_reach_the_same_addons_in_the_same_order(caplog):
    heard = []

    class Deaf:
        pass

    class Faulty:
        def request(self, flow):
            heard.append("faulty")
            raise ValueError("its own fault")

    class Waiting:
        async def request(self, flow):
            heard.append("waiting")

    class Holder:
        addons = [Waiting()]

    class Halting:
        def request(self, flow):
            heard.append("halting")
            raise exceptions.AddonHalt

    class Last:
        def request(self, flow):
            heard.append("last")

    async def trigger_both_ways():
        with taddons.context(Deaf(), Faulty(), Holder(), Halting(), Last()) as context:
            manager = context.master.addons
            with mitmdump.quicker_hooks(manager):
                await manager.handle_lifecycle(HttpRequestHook(tflow.tflow()))
            assert "trigger_event" not in vars(manager)
            await manager.handle_lifecycle(HttpRequestHook(tflow.tflow()))

    asyncio.run(trigger_both_ways())
    assert heard == ["faulty", "waiting", "halting"] * 2
    assert caplog.text.count("Addon error: its own fault") == 2
