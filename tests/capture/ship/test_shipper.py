import os
import time

import pytest

from tests.support.shipping import TOKEN, Gateway, ids, receiver, record, spool, spooled
from tests.support.upstream import PrivateCa, Upstream, closed_port
from toolpulse.capture.proxy_setup.address import ProxyAddress, announce
from toolpulse.capture.ship import batch, shipper
from toolpulse.capture.ship.shipper import Shipper
from toolpulse.capture.ship.target import Target
from toolpulse.errors import ToolPulseError
from toolpulse.spool.folder import list_segments
from toolpulse.spool.writer import SpoolWriter
from toolpulse.store.layout import Layout


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("monitor")
    with receiver(data_dir) as client:
        yield data_dir, client


@pytest.fixture
def monitor(server):
    """The server's folder, with no records yet."""
    for segment in server[0].glob("spool/*.seg"):
        segment.unlink()
    return server[0]


@pytest.fixture
def gateway(server):
    with Gateway(server[1]) as started:
        yield started


def ship(data_dir, url, token=TOKEN, **more):
    Shipper(data_dir, Target(str(url), token, **more)).ship()


def test_records_and_losses_arrive_unchanged_and_leave_the_sender(tmp_path, server, monitor):
    records = [record(n, os.urandom(200_000), tool="søk") for n in range(6)] + [record(6, bytes(2**21))]
    spool(tmp_path, records[:4], queue_full=3)
    spool(tmp_path, records[4:])
    (tmp_path / "spool/torn-0000000001.seg").write_bytes(b"half a record")
    ship(tmp_path, server[1].base_url)
    assert spooled(monitor) == (records, {"queue_full": 3, "torn": 1})
    assert list_segments(tmp_path / "spool") == {}


def test_an_open_segment_is_shipped_as_it_grows_and_nothing_goes_twice(tmp_path, gateway, monitor):
    writer = SpoolWriter(tmp_path / "spool")
    for number in range(2):
        writer.append(record(number))
        while number not in ids(monitor):
            time.sleep(0.06)
            ship(tmp_path, gateway.url)
    writer.close()
    assert sum(len(batch.unpack(call.body)) for call in gateway.calls) == 2


def test_a_lost_acknowledgement_and_a_restart_count_once(tmp_path, gateway, monitor):
    def forgetful(call, entries):
        if entries:
            gateway.forward(call)
            return call.hang_up()
        return gateway.pass_on(call)

    spool(tmp_path, [record(0), record(1)], full=2)
    gateway.handle = forgetful
    with pytest.raises(ToolPulseError, match="RemoteDisconnected"):
        ship(tmp_path, gateway.url)
    assert ids(tmp_path) == ids(monitor) == [0, 1]
    spool(tmp_path, [record(2)])
    gateway.handle = gateway.pass_on
    ship(tmp_path, gateway.url)
    assert (ids(tmp_path), ids(monitor), spooled(monitor)[1]) == ([], [0, 1, 2], {"full": 2})


@pytest.mark.parametrize("status", [400, 413])
def test_one_refused_record_is_counted_and_holds_up_no_other(tmp_path, gateway, monitor, status):
    def picky(call, entries):
        too_large = sum(len(entry.payload) for entry in entries) > 500
        return call.reply(b"<html>", status) if too_large else gateway.pass_on(call)

    spool(tmp_path, [record(n, bytes(1000 if n == 3 else 100)) for n in range(9)])
    gateway.handle = picky
    ship(tmp_path, gateway.url)
    assert (ids(monitor), spooled(monitor)[1]) == ([0, 1, 2, 4, 5, 6, 7, 8], {"ship_refused": 1})


def test_a_record_that_was_damaged_on_its_way_is_sent_again(tmp_path, gateway, monitor):
    def noisy(call, entries):
        if entries:
            call.body, gateway.handle = call.body[:-1], gateway.pass_on
        gateway.pass_on(call)

    spool(tmp_path, [record(0)])
    gateway.handle = noisy
    ship(tmp_path, gateway.url)
    assert spooled(monitor) == ([record(0)], {})


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((b"<html>Sign in", 200), "200, but not as a monitor does"),
        (({"received": 7, "time": 1.0}, 200), "200, but not as a monitor does"),
        ((b"", 307, {"Location": "/elsewhere"}), "307, but not as a monitor does"),
        ((b"", 400), "400; is that the monitor's web port"),
        (({"detail": f"No\x1b room for {TOKEN}."}, 503), r"503 \(No room for \[token\]\)$"),
    ],
)
def test_only_a_real_acknowledgement_deletes(tmp_path, gateway, reply, cause):
    spool(tmp_path, [record(0)])
    gateway.handle = lambda call, _: call.reply(*reply)
    with pytest.raises(ToolPulseError, match=cause):
        ship(tmp_path, gateway.url)
    assert (ids(tmp_path), len(gateway.calls)) == ([0], 1)


def test_a_wrong_token_or_address_shows_before_the_first_call(tmp_path, gateway):
    with pytest.raises(ToolPulseError, match="401; set TOOLPULSE_SHIP__TOKEN"):
        ship(tmp_path, gateway.url, "wrong")
    with closed_port() as port, pytest.raises(ToolPulseError, match="Connection refused"):
        ship(tmp_path, f"http://127.0.0.1:{port}")


def test_what_was_acknowledged_before_a_failure_is_not_sent_again(tmp_path, gateway, monitor, monkeypatch):
    monkeypatch.setattr(shipper, "BATCH_BYTES", 1)
    spool(tmp_path, map(record, range(4)))
    gateway.handle = lambda call, _: (
        call.reply(b"", 503) if len(gateway.calls) == 4 else gateway.pass_on(call)
    )
    with pytest.raises(ToolPulseError, match="503"):
        ship(tmp_path, gateway.url)
    ship(tmp_path, gateway.url)
    assert [len(batch.unpack(call.body)) for call in gateway.calls] == [0, 1, 1, 1, 0, 1, 1]
    assert ids(monitor) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("ahead", "delay", "shift"), [(3600, 0, 3600), (-3600, 0, -3600), (1, 0, 0), (0, 5, 0)]
)
def test_times_follow_the_monitors_clock_but_not_its_slowness(
    tmp_path, gateway, monitor, monkeypatch, ahead, delay, shift
):
    now = [time.time()]
    monkeypatch.setattr("toolpulse.capture.ship.link.time", type("Clock", (), {"time": lambda: now[0]}))

    def elsewhere(call, _):
        now[0] += delay
        call.reply(gateway.forward(call).json() | {"time": now[0] + ahead})

    spool(tmp_path, [record(0), record(1, time=1000.25)])
    gateway.handle = elsewhere
    ship(tmp_path, gateway.url)
    assert [each.meta["time"] for each in spooled(monitor)[0]] == [1000 + shift, 1000.25 + shift]


def test_tls_is_verified_and_proxy_variables_are_ignored(tmp_path, server, monitor, monkeypatch):
    authority = PrivateCa(tmp_path)
    spool(tmp_path, [record(0)])
    with Gateway(server[1], authority.server_context()) as gateway, Upstream() as proxy:
        for name in ("HTTPS_PROXY", "https_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        with pytest.raises(ToolPulseError, match=r"not trusted.*ship\.ca_file"):
            ship(tmp_path, gateway.url)
        assert gateway.calls == []
        ship(tmp_path, gateway.url, ca_file=str(authority.file))
    assert (ids(monitor), proxy.calls) == ([0], [])


def test_nothing_is_sent_to_our_own_proxy_or_from_a_monitors_folder(tmp_path, gateway):
    spool(tmp_path, [record(0)])
    with announce(tmp_path, ProxyAddress(gateway.url, "")), pytest.raises(ToolPulseError, match="proxy"):
        ship(tmp_path, gateway.url)
    Layout(tmp_path).state.touch()
    with pytest.raises(ToolPulseError, match="a monitor's data folder"):
        ship(tmp_path, gateway.url)
    assert (gateway.calls, ids(tmp_path)) == ([], [0])
