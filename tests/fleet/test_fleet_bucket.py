"""The fleet's data in an S3 bucket, served by SeaweedFS."""

import json
from contextlib import contextmanager, suppress

import pytest
import urllib3
from minio import Minio
from minio.error import MinioException

from benchmarks.cluster import Process, until
from benchmarks.load import accepts, free_ports
from tests.support.fleet import Fleet, rank_as_text, tool_in
from tests.support.programs import require
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.partitions.storage import open_storage

pytestmark = pytest.mark.timeout(600)

KEYS = {"access_key": "toolpulse", "secret_key": "secret-0123456789abcdef"}
BUCKET = "calls"


@contextmanager
def seaweedfs(folder):
    """The settings of an empty bucket, and a client of it."""
    folder.mkdir()
    keys = {"accessKey": KEYS["access_key"], "secretKey": KEYS["secret_key"]}
    identity = {"name": "toolpulse", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (config := folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    options = ports | {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.config": config}
    options |= {"master.telemetry": "false", "s3.port.iceberg": 0, "master.volumeSizeLimitMB": 64}
    options |= {"volume.minFreeSpace": "10MiB", "master.peers": "none"}
    options |= {f"{part}.localSocket": folder / f"{part}.sock" for part in ("s3", "filer")}
    command = [require("weed", "seaweedfs"), "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
    address = f"127.0.0.1:{ports['s3.port']}"
    client = Minio(address, **KEYS, secure=False, region="us-east-1")

    def has_bucket():
        with suppress(MinioException, urllib3.exceptions.HTTPError):
            return accepts(ports["s3.port"]) and (client.bucket_exists(BUCKET) or client.make_bucket(BUCKET))

    with Process(command, folder / "weed.log"):
        until(has_bucket, "SeaweedFS")
        yield {"url": f"http://{address}", "bucket": BUCKET, **KEYS}, client


def test_fleet_keeps_its_data_in_a_bucket(tmp_path):
    with (
        seaweedfs(tmp_path / "s3") as (bucket, client),
        Fleet(tmp_path, size=1, fleet={"s3": bucket}) as fleet,
    ):
        fleet.learn()
        first = fleet.start_monitor()
        fleet.send(fleet.calls(200))
        fleet.assert_each_call_counted_once(first)
        first.kill()

        # This one starts with nothing but the bucket.
        second = fleet.start_monitor()
        fleet.changes[tool_in(1)] = rank_as_text
        fleet.send(fleet.calls(400))
        until(lambda: fleet.pagerduty.pages, "a page from the baseline in the bucket")
        fleet.assert_each_call_counted_once(second)
        assert list(client.list_objects(BUCKET, "toolpulse/1/tables/calls/"))

        with pytest.raises(ToolPulseError, match="s3://calls/toolpulse/: SignatureDoesNotMatch"):
            open_storage(fleet.settings("wrong", s3=bucket | {"secret_key": "another"})).list("0")
