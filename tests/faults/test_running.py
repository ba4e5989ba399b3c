"""Faults injected into one real `toolpulse run`, while an agent goes on calling through it."""

import contextlib
import http.client
import itertools
import json
import os
import resource
import signal
import socket
import struct
import threading
import time
import zlib
from pathlib import Path

import brotli
import duckdb
import pytest
import zstandard

from tests.support.demo import rows
from tests.support.exchanges import exchange
from tests.support.faults import PATIENCE, STEADY, Site, counted, peak_megabytes
from tests.support.processes import children_of, monitor_of
from tests.support.service import Run, toolpulse
from tests.support.waiting import wait_for
from toolpulse.spool.folder import list_segments
from toolpulse.spool.writer import SpoolWriter

pytestmark = pytest.mark.timeout(600)

MEGABYTE = 2**20
PROXY_MEGABYTES, MONITOR_MEGABYTES = 300, 1000  # the most that either may ever hold
NAMED = {"X-ToolPulse-Tool": "odd"}


def sizes(quick, full):
    return [quick, pytest.param(full, marks=pytest.mark.long)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), faults=16) as site:
        yield site


@pytest.fixture(scope="module")
def started(site):
    with Run(site.data_dir.parent, env=site.variables) as run:
        wait_for(lambda: monitor_of(run) not in (None, os.getpid()), PATIENCE)
        run.worker = children_of(run)[0]
        yield run


@pytest.fixture
def run(started):
    monitor = monitor_of(started)
    yield started
    assert monitor_of(started) == monitor
    assert peak_megabytes(started.worker) < PROXY_MEGABYTES
    assert peak_megabytes(monitor) < MONITOR_MEGABYTES


def odd_calls(site, path):
    """The error and the reason for skipping the answer, of each stored call to a path."""
    query = f"SELECT error, skipped FROM calls WHERE url = '{site.tool.url}{path}' ORDER BY time"
    return rows(site.data_dir, query)


def raw_request(run, site, path, method="GET", headers=""):
    sock = socket.create_connection(("127.0.0.1", run.proxy_port), PATIENCE)
    head = f"{method} {site.tool.url}{path} HTTP/1.1\r\nHost: 127.0.0.1:{site.tool.port}\r\n"
    sock.sendall(f"{head}X-ToolPulse-Tool: odd\r\n{headers}\r\n".encode())
    return sock


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


@contextlib.contextmanager
def writes_refused(pid):
    """From the kernel, as on a full disk. `test_disks.py` uses real ones."""
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


def test_a_disk_that_refuses_every_write(site, run):
    with site.under_load(run, lost_as=["disk_error"]) as load, writes_refused(monitor_of(run)):
        load.wait(30)  # enough for a commit to fail
        with writes_refused(run.worker):
            load.wait(8)
    assert counted(site.data_dir, "dropped")["disk_error"] > 0


def test_a_torn_spool_record(site, run, tmp_path):
    writer = SpoolWriter(tmp_path / "spool")
    for _ in range(3):
        writer.append(exchange(f"{site.tool.url}/torn", time=time.time(), tool="odd"))
    assert writer.flush(PATIENCE)
    [segment] = (tmp_path / "spool").iterdir()
    os.truncate(segment, segment.stat().st_size - 5)
    with site.under_load(run):
        segment.rename(site.data_dir / "spool" / segment.name)
    assert len(odd_calls(site, "/torn")) == 2
    assert counted(site.data_dir, "dropped")["torn"] == 1


def test_a_damaged_parquet_file_and_a_deleted_views_file(site, run):
    oldest = min(site.data_dir.glob("tables/calls/2*/*.parquet"))
    with site.under_load(run):
        oldest.write_bytes(bytes(oldest.stat().st_size))
        (site.data_dir / "toolpulse.duckdb").unlink()
    assert counted(site.data_dir, "store_damaged_files") == {"calls": 1}
    assert [file.name for file in site.data_dir.glob("damaged/*/*/*")] == [oldest.name]


def test_a_second_monitor_and_a_sql_shell_left_open(site, run):
    count = f"SELECT count(*) FROM calls WHERE tool = '{STEADY}'"
    with duckdb.connect(site.data_dir / "toolpulse.duckdb", read_only=True) as shell:
        before = shell.execute(count).fetchone()
        with site.under_load(run):
            second = toolpulse("monitor", "--port", 0, "--data-dir", site.data_dir)
        assert shell.execute(count).fetchone() > before
    assert second.returncode == 2
    assert f"being written by process {monitor_of(run)}" in second.stderr


@pytest.mark.parametrize("crowd", sizes(10, 100))
def test_slow_and_vanishing_agents_and_tools(site, run, crowd):
    over, handles = threading.Event(), Path(f"/proc/{run.worker}/fd")

    def stall(call):
        call.start_stream("application/json")
        call.chunk(b"[1,")
        over.wait(PATIENCE)
        call.hang_up()

    def flood(call):
        call.start_stream("application/json")
        for _ in range(1024):
            call.chunk(bytes(MEGABYTE))

    silent, stalled, flooding = paths = [f"/{name}{crowd}" for name in ("silent", "stalled", "flooding")]
    site.tool.routes |= {silent: lambda _: over.wait(PATIENCE), stalled: stall, flooding: flood}
    held = len(list(handles.iterdir()))
    with site.under_load(run) as load:
        waiting = {path: [raw_request(run, site, path) for _ in range(crowd)] for path in paths}
        uploads = [raw_request(run, site, "/up", "POST", "Content-Length: 99\r\n") for _ in range(crowd)]
        mute = [socket.create_connection(("127.0.0.1", run.proxy_port)) for _ in range(crowd)]
        wait_for(lambda: sum(call.path in paths for call in site.tool.calls) == 3 * crowd, PATIENCE)
        load.wait(5)
        for sock in (*waiting[silent], *waiting[flooding], *uploads, *mute):
            reset(sock)
        wait_for(lambda: len(odd_calls(site, silent)) == crowd, PATIENCE)
        over.set()
        for sock in waiting[stalled]:
            with sock, pytest.raises(http.client.IncompleteRead):
                response = http.client.HTTPResponse(sock)
                response.begin()
                response.read()
    assert odd_calls(site, silent) == [("timeout", None)] * crowd
    assert [error for error, _ in odd_calls(site, stalled)] == ["connection_closed"] * crowd
    assert len(wait_for(lambda: odd_calls(site, flooding)[crowd - 1 :], PATIENCE)) == 1
    wait_for(lambda: len(list(handles.iterdir())) <= held + 1)  # the spool's segment


@pytest.mark.parametrize("megabytes", sizes(8, 1024))
def test_an_endless_stream(site, run, megabytes):
    path, piece = f"/endless{megabytes}", b'data: {"text": "%b"}\n\n' % (b"x" * 2000) * 32

    def endless(call):
        call.start_stream()
        for _ in range(2 * megabytes * MEGABYTE // len(piece) + 1000):  # the agent leaves long before
            call.chunk(piece)

    site.tool.routes[path] = endless
    with (
        site.under_load(run),
        run.client() as agent,
        agent.stream("GET", site.tool.url + path, headers=NAMED) as response,
    ):
        pieces, count = response.iter_bytes(len(piece)), megabytes * MEGABYTE // len(piece)
        assert sum(each == piece for each in itertools.islice(pieces, count)) == count
        assert wait_for(lambda: odd_calls(site, path), PATIENCE) == [(None, None)]  # while it is still open
    assert len(odd_calls(site, path)) == 1


@pytest.mark.parametrize("megabytes", sizes(16, 1024))
def test_huge_bodies_in_both_directions(site, run, megabytes):
    piece = os.urandom(MEGABYTE)
    with socket.create_server(("127.0.0.1", 0)) as server, site.under_load(run):
        url = f"http://127.0.0.1:{server.getsockname()[1]}/huge"

        def echo_if_whole():
            with server.accept()[0] as sock, sock.makefile("rb") as upload:
                while upload.readline().strip():
                    pass
                if all(upload.read(MEGABYTE) == piece for _ in range(megabytes)):
                    sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (megabytes * MEGABYTE))
                    for _ in range(megabytes):
                        sock.sendall(piece)

        threading.Thread(target=echo_if_whole, daemon=True).start()
        upload = {
            "content": itertools.repeat(piece, megabytes),
            "headers": NAMED | {"Content-Length": str(megabytes * MEGABYTE)},
        }
        with run.client() as agent, agent.stream("POST", url, **upload) as response:
            assert sum(each == piece for each in response.iter_bytes(MEGABYTE)) == megabytes
    assert rows(site.data_dir, f"SELECT skipped FROM calls WHERE url = '{url}'") == [("too_large",)]


def bombs(megabytes):
    zeros = bytes(MEGABYTE)
    gzip, zstd = zlib.compressobj(wbits=31, strategy=zlib.Z_RLE), zstandard.ZstdCompressor().compressobj()
    br = brotli.Compressor(quality=4)
    for name, feed, end in (
        ("gzip", gzip.compress, gzip.flush),
        ("zstd", zstd.compress, zstd.flush),
        ("br", br.process, br.finish),
    ):
        yield name, b"".join([*(feed(zeros) for _ in range(megabytes)), end()])


@pytest.mark.parametrize("megabytes", sizes(32, 1024))
def test_compression_bombs_and_deep_json(site, run, megabytes):
    path = f"/hostile{megabytes}"
    deep = [b"[" * 10_000 + b"]" * 10_000, b'{"a":' * 10_000 + b"1" + b"}" * 10_000]
    with site.under_load(run), run.client() as agent:
        for encoding, body in [*bombs(megabytes), *(("identity", body) for body in deep)]:
            headers = {"Content-Type": "application/json", "Content-Encoding": encoding}
            site.tool.routes[path] = lambda call, headers=headers: call.reply(call.body, headers=headers)
            with agent.stream("POST", site.tool.url + path, content=body, headers=NAMED | headers) as echo:
                assert b"".join(echo.iter_raw()) == body
    assert [skipped for _, skipped in odd_calls(site, path)] == ["too_large"] * 3 + ["too_deep"] * 2


@pytest.mark.long
def test_a_backlog_of_bombs_that_each_keep_within_the_limit(site, run):
    """Each is 3 KB as sent, and takes 70 MB once parsed."""
    body = zlib.compress(json.dumps([{}] * 1_000_000, separators=(",", ":")).encode())
    headers = {"Content-Type": "application/json", "Content-Encoding": "deflate"}
    site.tool.routes["/swelling"] = lambda call: call.reply(body, headers=headers)
    with site.under_load(run) as load, run.client() as agent:
        os.kill(monitor_of(run), signal.SIGSTOP)
        try:
            for _ in range(30):
                agent.get(f"{site.tool.url}/swelling", headers=NAMED).raise_for_status()
            load.wait()
        finally:
            os.kill(monitor_of(run), signal.SIGCONT)
    assert len(odd_calls(site, "/swelling")) == 30


def word(number):
    """Letters only, so that nothing gives it away as an id."""
    return "".join(chr(ord("a") + number // 26**place % 26) for place in range(5))


@pytest.mark.parametrize("count", sizes(2000, 1_000_000))
def test_distinct_keys_and_urls_without_end(site, run, count):
    """The URLs go straight into the spool, as a million requests would take the proxy half an hour."""
    path, keys = f"/keys{count}", map(word, range(count))
    site.tool.routes[path] = lambda call: call.reply(dict.fromkeys(itertools.islice(keys, 1000), 1))
    host, writer = f"host{count}.example", SpoolWriter(site.data_dir / "spool")
    with site.under_load(run), run.client() as agent, contextlib.closing(writer):
        for start in range(0, count, 1000):
            assert len(agent.get(site.tool.url + path, headers={"X-ToolPulse-Tool": "keys"}).json()) == 1000
            for number in range(start, start + 1000):
                assert writer.append(exchange(f"https://{host}/{word(number)}", time=time.time()))
            assert writer.flush(PATIENCE)
            wait_for(lambda: len(list_segments(site.data_dir / "spool")) < 300, PATIENCE)
    query = f"SELECT count(*), count(DISTINCT tool) < 100 FROM calls WHERE host = '{host}'"
    assert rows(site.data_dir, query) == [(count, True)]
    assert rows(site.data_dir, "SELECT count(DISTINCT field) < 300 FROM fields WHERE tool = 'keys'") == [
        (True,)
    ]
