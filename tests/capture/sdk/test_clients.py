"""Linking, through the real proxy."""

import asyncio
import contextlib
import json
import ssl
import subprocess
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import httpx
import pytest
import requests

import toolpulse
from tests.support.programs import AGENT_PYTHON, missing
from tests.support.service import ProxyOnly, clean_environment
from tests.support.upstream import PrivateCa, Upstream
from tests.support.waiting import wait_for
from toolpulse.capture.proxy_setup.bypass import set_bypass


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linking")
    ca = PrivateCa(folder)
    with (
        Upstream() as plain,
        Upstream(tls=ca.server_context()) as opened,
        Upstream(tls=ca.server_context()) as passed,
    ):
        config = f'[proxy]\nupstream_roots = ["{ca.file}"]\npass_through_hosts = ["localhost:{passed.port}"]'
        with ProxyOnly(folder, config=config) as proxy:
            roots = folder / "roots.pem"
            roots.write_text(ca.file.read_text() + Path(proxy.ca_file).read_text())
            yield SimpleNamespace(
                ca=ca, proxy=proxy, plain=plain, opened=opened, passed=passed, roots=str(roots)
            )


@pytest.fixture(autouse=True)
def beside_the_proxy(world, spooled, monkeypatch):
    toolpulse.configure(data_dir=world.proxy.data_dir, record=True)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


def with_urllib(url, proxy, roots):
    proxies = urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else {})
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=roots))
    with urllib.request.build_opener(proxies, tls).open(url) as response:
        return json.load(response)


def with_requests(url, proxy, roots):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, proxies={"all": proxy} if proxy else {}, verify=roots).json()


def with_httpx(url, proxy, roots):
    return httpx.get(
        url, proxy=proxy, verify=ssl.create_default_context(cafile=roots), trust_env=False
    ).json()


def with_async_httpx(url, proxy, roots):
    async def fetch():
        tls = ssl.create_default_context(cafile=roots)
        async with httpx.AsyncClient(proxy=proxy, verify=tls, trust_env=False, http2=True) as client:
            return (await client.get(url)).json()

    return asyncio.run(fetch())


def with_aiohttp(url, proxy, roots):
    async def fetch():
        async with aiohttp.ClientSession() as session:
            return await (
                await session.get(url, proxy=proxy, ssl=ssl.create_default_context(cafile=roots))
            ).json()

    return asyncio.run(fetch())


CLIENTS = [with_urllib, with_requests, with_httpx, with_async_httpx, with_aiohttp]


def ours(vendor):
    return [name for seen in vendor.calls for name in seen.headers if name.startswith("x-toolpulse")]


def fetch_in_a_tool(client, url, proxy, roots):
    """The id of the decorated call."""

    @toolpulse.tool
    def fetch():
        assert client(url, proxy, roots) == {"ok": True}
        return toolpulse.headers()["X-ToolPulse-Parent"]

    with toolpulse.context(agent="résumé\r\nbot", session="s-1"):
        return fetch()


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("vendor", ["plain", "opened"])
def test_a_request_through_the_proxy_is_linked(world, client, vendor):
    vendor = getattr(world, vendor)
    url = f"{vendor.url}/{client.__name__}"
    parent = fetch_in_a_tool(client, url, world.proxy.proxy_url, world.roots)
    [record] = world.proxy.recorded(url)
    assert [record.meta[key] for key in ("parent_id", "agent", "session")] == [parent, "résumébot", "s-1"]
    assert ours(vendor) == []


@pytest.mark.parametrize("client", CLIENTS)
def test_no_header_reaches_a_vendor_directly_or_through_an_unopened_tunnel(world, client):
    for vendor, proxy in ((world.plain, None), (world.opened, None), (world.passed, world.proxy.proxy_url)):
        fetch_in_a_tool(client, f"{vendor.url}/direct", proxy, world.roots)
        assert ours(vendor) == []


@pytest.mark.parametrize("client", [with_urllib, with_requests, with_aiohttp])
def test_a_redirect_into_an_unopened_tunnel_carries_no_header(world, client):
    world.opened.routes["/moved"] = lambda call: call.reply(
        status=302, headers={"Location": world.passed.url}
    )
    fetch_in_a_tool(client, f"{world.opened.url}/moved", world.proxy.proxy_url, world.roots)
    assert ours(world.passed) == []


def test_no_header_passes_a_bypassed_proxy(world):
    with Upstream(tls=world.ca.server_context()) as vendor:
        set_bypass(world.proxy.data_dir, True)
        try:
            # A client that trusts only the vendor's own root gets through once tunnels go unopened.
            wait_for(lambda: reaches(vendor.url, world.proxy.proxy_url, world.ca.file))
            for url in (vendor.url, world.plain.url):
                fetch_in_a_tool(with_requests, url, world.proxy.proxy_url, world.roots)
        finally:
            set_bypass(world.proxy.data_dir, False)
            wait_for(lambda: not reaches(vendor.url, world.proxy.proxy_url, world.ca.file))
        assert ours(vendor) == ours(world.plain) == []


def reaches(url, proxy, roots):
    with contextlib.suppress(httpx.ConnectError):
        return with_httpx(url, proxy, roots)


def test_no_header_goes_to_someone_elses_proxy(world):
    with Upstream() as other:
        fetch_in_a_tool(with_requests, f"{world.plain.url}/other", other.url, world.roots)
        assert other.calls and ours(other) == []


def test_the_callers_own_header_wins_and_linking_can_be_switched_off(world):
    with toolpulse.context(agent="context"), world.proxy.client() as client:
        client.get(f"{world.plain.url}/own", headers={"x-toolpulse-agent": "own"})
        toolpulse.configure(data_dir=world.proxy.data_dir, link=False)
        client.get(f"{world.plain.url}/off")
        client.get(f"{world.plain.url}/explicit", headers=toolpulse.headers())
    agents = [
        world.proxy.recorded(f"{world.plain.url}/{path}")[0].meta.get("agent")
        for path in ("own", "off", "explicit")
    ]
    assert agents == ["own", None, "context"]


HTTPX2_AGENT = """
import sys, httpx2, toolpulse
@toolpulse.tool
def fetch():
    for url in sys.argv[1:]:
        httpx2.get(url).raise_for_status()
    print(toolpulse.headers()["X-ToolPulse-Parent"])
fetch()
"""


def test_httpx2(world):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    url = f"{world.opened.url}/httpx2"
    environment = clean_environment(
        HTTPS_PROXY=world.proxy.proxy_url,
        SSL_CERT_FILE=world.roots,
        TOOLPULSE_DATA_DIR=str(world.proxy.data_dir),
    )
    command = [AGENT_PYTHON, "-c", HTTPX2_AGENT, url, world.passed.url]
    parent = subprocess.check_output(command, env=environment, text=True).strip()
    assert world.proxy.recorded(url)[0].meta["parent_id"] == parent
    assert ours(world.opened) == ours(world.passed) == []
