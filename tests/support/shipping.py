"""A monitor's real web server, and a gateway in front of it that misbehaves on request."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support.programs import ROOT
from tests.support.service import TOOLPULSE, Run, clean_environment
from tests.support.upstream import Upstream
from tests.support.web import served
from toolpulse.capture.ship import batch
from toolpulse.config import Settings
from toolpulse.spool.folder import Note
from toolpulse.spool.frames import encode_payload
from toolpulse.spool.reader import SpoolReader
from toolpulse.spool.records import Record
from toolpulse.spool.writer import SpoolWriter

TOKEN = "ingest-0123456789abcdef"
HEADERS = {"content-type": batch.MEDIA_TYPE, "authorization": f"Bearer {TOKEN}"}


def record(number, body=b"{}", **meta):
    return Record("test", {"id": number, "time": 1000.0, **meta}, b"", body)


def entry(number, segment="a-0000000001.seg", body=b"{}"):
    return batch.Entry(segment, number + 1, encode_payload(record(number, body)))


def spool(data_dir, records, **losses):
    writer = SpoolWriter(data_dir / "spool")
    for each in records:
        assert writer.append(each)
    for reason, count in losses.items():
        writer.count_loss(reason, count)
    assert writer.flush(30)
    writer.close()


def spooled(data_dir):
    """The records and losses in a folder's spool."""
    reader = SpoolReader(data_dir / "spool", {}, Note())
    return reader.read(2**30), reader.take_losses()


def ids(data_dir):
    return [each.meta["id"] for each in spooled(data_dir)[0]]


@contextmanager
def receiver(data_dir, **settings):
    """A client of a web server that has no monitor, so that its spool keeps what arrives."""
    with served(Settings(data_dir=data_dir, web={"tokens": {"ingest": TOKEN}}, **settings)) as client:
        yield client


class Capture(Run):
    """`Capture(folder, "capture", "--ship-to", url)`, with its port and folder in variables."""

    def __init__(self, folder, *arguments, env=None):
        own = {"TOOLPULSE_DATA_DIR": str(folder / "data"), "TOOLPULSE_PROXY__PORT": "0"}
        super().__init__(folder, *arguments, env=own | (env or {"TOOLPULSE_SHIP__TOKEN": TOKEN}))

    def _command(self):
        return TOOLPULSE


def start_light(data_dir, url, *arguments, **variables):
    """Python without site-packages, set up to ship, with pipes in text mode."""
    own = {
        "TOOLPULSE_DATA_DIR": str(data_dir),
        "TOOLPULSE_SHIP__URL": str(url),
        "TOOLPULSE_SHIP__TOKEN": TOKEN,
    }
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = clean_environment(PYTHONPATH=str(ROOT), **own | variables)
    return subprocess.Popen([sys.executable, "-S", *arguments], env=environment, text=True, **pipes)


class Gateway(Upstream):
    """`handle(call, entries)` may be replaced. It passes each batch on to `client`'s server."""

    def __init__(self, client, tls=None):
        super().__init__({batch.PATH: lambda call: self.handle(call, batch.unpack(call.body))}, tls)
        self.client = client

    def forward(self, call):
        headers = {name: call.headers.get(name, "") for name in HEADERS}
        return self.client.post(batch.PATH, content=call.body, headers=headers)

    def pass_on(self, call, _=None):
        answer = self.forward(call)
        call.reply(answer.content, answer.status_code)

    handle = pass_on
