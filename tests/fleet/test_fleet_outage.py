"""`toolpulse capture` in front of a cluster that wants TLS and a password, and that goes away altogether."""

import time
from contextlib import closing

import pytest
import zstandard
from nats.aio.transport import TcpTransport

from benchmarks.cluster import until
from tests.support.demo import rows
from tests.support.fleet import SECRET, Fleet
from tests.support.shipping import Capture
from tests.support.upstream import PrivateCa, Upstream
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.jetstream import setup
from toolpulse.fleet.jetstream.connection import Connection

pytestmark = pytest.mark.timeout(600)

PASSWORD = "password-0123456789"
ZSTD = zstandard.FRAME_HEADER


def secured(folder):
    """The servers' configuration, and the settings that go with it."""
    ca = PrivateCa(folder)
    for name in ("server", "client"):
        ca.ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    config = f"""
        authorization {{ user: toolpulse, password: "{PASSWORD}" }}
        tls {{ cert_file: "{folder}/server.pem", key_file: "{folder}/server.pem", ca_file: "{ca.file}"
               verify: true, timeout: 30 }}"""
    fleet = {
        "user": "toolpulse",
        "password": PASSWORD,
        "ca_file": ca.file,
        "cert_file": folder / "client.pem",
    }
    return {"config": config, "scheme": "tls", "fleet": fleet}


def test_fleet_capture_spools_while_nats_is_down_and_then_catches_up(tmp_path):
    def ask(count):
        for _ in range(count):
            session = f"live-{len(fleet.sent)}"
            answer = agent.get(
                f"{tool.url}/users/{len(fleet.sent)}", headers={"X-ToolPulse-Session": session}
            )
            assert answer.json() == {"token": SECRET}
            fleet.sent.append(session)

    with Upstream() as tool, Fleet(tmp_path, **secured(tmp_path)) as fleet:
        tool.default = lambda call: call.reply({"token": SECRET})
        node = fleet.start_monitor()
        with (
            Capture(tmp_path / "agent", "capture", env=fleet.variables) as capture,
            capture.client() as agent,
        ):
            ask(20)
            fleet.catch_up(node)
            for server in fleet.cluster.servers:
                server.kill()
            ask(30)
            until(lambda: "NATS is unavailable" in capture.output, "capture to say so")
            until(lambda: node.status() and not node.holds(), "the leases to run out")
            ask(30)
            for server in fleet.cluster.servers:
                server.start()
            fleet.assert_each_call_counted_once(node)
        name = f"GET 127.0.0.1:{tool.port}/users/{{id}}"
        assert rows(node.data_dir, "SELECT DISTINCT tool FROM calls") == [(name,)]
        assert PASSWORD not in capture.output + node.output
        blocks = [file.read_bytes() for file in fleet.cluster.folder.glob("0/**/*_calls_*/msgs/*.blk")]
        batches = [ZSTD + part for block in blocks for part in block.split(ZSTD)[1:]]
        streamed = b"".join(zstandard.ZstdDecompressor().decompressobj().decompress(b) for b in batches)
        assert b'"token"' in streamed and SECRET.encode() not in streamed


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"password": "another-password"}, "Authorization Violation"),
        ({"ca_file": None}, "certificate verify failed"),
        ({"cert_file": "/nonexistent.pem"}, "/nonexistent.pem.*No such file"),
    ],
)
def test_fleet_names_what_is_wrong_with_its_credentials(tmp_path, mistake, cause):
    with Fleet(tmp_path, size=1, **secured(tmp_path)) as fleet:
        with closing(Connection(fleet.settings("right").fleet)) as connection:
            assert setup.find(connection) is None
        with (
            pytest.raises(ToolPulseError, match=cause),
            closing(Connection(fleet.settings("wrong", **mistake).fleet)) as connection,
        ):
            setup.find(connection)


def test_a_refusal_is_named_though_the_server_hangs_up_before_a_slow_client_reads_it(tmp_path, monkeypatch):
    write = TcpTransport.write

    def write_slowly(transport, payload):
        write(transport, payload)
        time.sleep(0.2)

    with Fleet(tmp_path, size=1, **secured(tmp_path)) as fleet:
        with closing(Connection(fleet.settings("right").fleet)) as connection:
            assert setup.find(connection) is None
        monkeypatch.setattr(TcpTransport, "write", write_slowly)
        wrong = fleet.enter_context(closing(Connection(fleet.settings("wrong", password="another").fleet)))
        with pytest.raises(ToolPulseError, match="Authorization Violation"):
            setup.find(wrong)


def test_fleet_never_falls_back_to_plain_text(tmp_path):
    with Fleet(tmp_path, size=1, scheme="tls") as fleet:
        connection = fleet.enter_context(closing(Connection(fleet.settings("any").fleet)))
        with pytest.raises(ToolPulseError, match="NATS is unavailable"):
            setup.find(connection)
