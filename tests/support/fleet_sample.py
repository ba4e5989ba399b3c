"""Samples of what a fleet has stored: its NATS streams, its shared folder and one monitor's own folder.

`python -m tests.support.fleet_sample tests/releases/format-N PYTHON` makes one with the ToolPulse that the
interpreter PYTHON has installed. A sample is never changed once it is released.
"""

import base64
import json
import shutil
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

import duckdb
import msgspec
from nats.js.api import StreamConfig

from benchmarks.cluster import Process
from tests.support.faults import CALLS_TO_PAGE, LEARNED_CALLS, answer, answered
from tests.support.fleet import Fleet
from tests.support.releases import SPOOLED_CALLS, views
from tests.support.shipping import spool
from tests.support.waiting import wait_for
from toolpulse.calls import DAY
from toolpulse.fleet.jetstream.connection import Connection

TOOLS = HEALTHY, BROKEN, MUTED, ACCEPTED = "search", "weather", "crm_lookup", "catalogue"
MADE_AT = 1_750_000_000  # in the past of any machine that reads the sample
_WITH_CLOCK = """import socket, sys, time
socket.gethostname = lambda: "monitor"
real, offset = time.time, float(sys.argv.pop(1))
time.time = lambda: real() + offset
from toolpulse.__main__ import main
main()"""


def rows(data_dir, query):
    """Straight from DuckDB, since today's reader would upgrade an older monitor's folder."""
    with duckdb.connect(data_dir / "toolpulse.duckdb", read_only=True) as db:
        return db.execute(f"SET TimeZone = 'UTC'; {query}").fetchall()


class DatedFleet(Fleet):
    """One NATS server and one monitor, with a clock that starts at `now`."""

    def __init__(self, folder, now, python=sys.executable):
        super().__init__(folder, size=1)
        self.data_dir, self._python, self._offset = folder / "node", python, now - time.time()

    def __enter__(self):
        super().__enter__()
        self.variables["TOOLPULSE_ALERTS__GROUP_MINUTES"] = "0"
        self.connection = self.enter_context(closing(Connection(self.settings("node").fleet)))
        return self

    @property
    def now(self):
        return time.time() + self._offset

    def start(self, *arguments, data_dir=None):
        variables = self.variables | {"TOOLPULSE_DATA_DIR": str(data_dir or self.data_dir)}
        command = [self._python, "-P", "-c", _WITH_CLOCK, self._offset, *arguments]
        self.nodes.append(Process(command, self.folder / f"{len(self.nodes)}.log", variables))
        return self.enter_context(self.nodes[-1])

    def run(self, *arguments, data_dir=None):
        started = self.start(*arguments, data_dir=data_dir)
        assert started.process.wait() == 0, started.output

    def call(self, tools, times, *, broken, data_dir=None):
        records = [answered(tool, broken) for tool in tools * times]
        for record in records:
            record.meta["time"] = self.now
        spool(data_dir or self.data_dir, records)

    def wait_for_calls(self, count):
        def stored():
            is_there = (self.data_dir / "toolpulse.duckdb").exists()
            return is_there and rows(self.data_dir, "SELECT sum(calls) FROM tools") == [(count,)]

        wait_for(stored, what=f"{count} calls")

    def incident_of(self, tool):
        [(found,)] = rows(self.data_dir, f"SELECT id FROM incidents WHERE tool = '{tool}'")
        return found

    def dump_streams(self):
        async def dump(js):
            streams = []
            for info in await js.streams_info():
                name, messages = info.config.name, []
                if name.startswith("KV_"):  # a bucket keeps only the last message of each key
                    keys = (await js.stream_info(name, subjects_filter=">")).state.subjects or ()
                    messages = [await js.get_last_msg(name, subject) for subject in keys]
                else:
                    messages = [await js.get_msg(name, n + 1) for n in range(info.state.last_seq)]
                listed = [(m.subject, m.headers, base64.b64encode(m.data or b"").decode()) for m in messages]
                streams.append({"config": info.config.as_dict(), "messages": listed})
            return streams

        return self.connection.run(dump)

    def load_streams(self, streams):
        """Messages are published anew, so the sample suits any version of NATS and never expires."""

        async def load(js):
            for stream in streams:
                await js.add_stream(StreamConfig.from_response(stream["config"]))
                for subject, headers, data in stream["messages"]:
                    kept = {k: v for k, v in (headers or {}).items() if not k.startswith("Nats-Expected")}
                    await js.publish(subject, base64.b64decode(data), headers=kept or None)

        self.connection.run(load)


def make(sample, fleet):
    """Of four learned tools, one is muted, one pages and one was accepted. Some calls are unread."""
    times = [fleet.now - 1.5 * DAY * (1 - number / LEARNED_CALLS) for number in range(LEARNED_CALLS)]
    calls = [{"time": at, "tool": t, "session": f"{at}", "response": answer()} for at in times for t in TOOLS]
    (log := fleet.folder / "learned.json").write_bytes(msgspec.json.encode(calls))
    fleet.run("replay", log, data_dir=fleet.single)
    fleet.run("fleet", "import", fleet.single, data_dir=fleet.single)
    monitor = fleet.start("monitor", "--port", 0)
    fleet.wait_for_calls(len(calls))
    fleet.run("mute", MUTED, "--for", "1d", "--reason", "vendor migration")
    fleet.call((BROKEN, ACCEPTED), CALLS_TO_PAGE, broken=True)
    fleet.wait_for_calls(len(calls) + 2 * CALLS_TO_PAGE)
    wait_for(lambda: len(fleet.pagerduty.open) == 2)
    fleet.run("accept", fleet.incident_of(ACCEPTED))
    wait_for(lambda: len(fleet.pagerduty.open) == 1)
    wait_for(lambda: rows(fleet.data_dir, "SELECT id FROM incidents WHERE resolution = 'accepted'"))
    assert monitor.stop() == 0
    held = {"time": fleet.now, "views": views(fleet.data_dir, rows), "open_keys": list(fleet.pagerduty.open)}

    def messages():
        return sum(len(s["messages"]) for s in fleet.dump_streams() if s["config"]["name"][:3] != "KV_")

    before = messages()
    fleet.call((HEALTHY,), SPOOLED_CALLS, broken=False, data_dir=fleet.folder / "sender")
    sender = fleet.start("capture", "--proxy-port", 0, data_dir=fleet.folder / "sender")
    wait_for(lambda: messages() > before)
    sender.stop()
    (fleet.folder / "held.json").write_text(json.dumps(held | {"streams": fleet.dump_streams()}))
    shutil.rmtree(fleet.data_dir / "partitions", ignore_errors=True)
    with tarfile.open(sample / "fleet.tar.xz", "w:xz", dereference=True) as archive:
        for name in ("held.json", "shared", "node"):
            archive.add(fleet.folder / name, name, filter=_without_disposables)


def _without_disposables(member):
    """The views name the paths of the machine that made them."""
    return None if member.name.endswith((".duckdb", ".lock")) else member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, DatedFleet(Path(folder), MADE_AT, sys.argv[2]) as fleet:
        make(Path(sys.argv[1]), fleet)
