import gzip
import http.client
import struct
import time

import pytest

from tests.support.shipping import HEADERS, entry, ids, receiver
from toolpulse.capture.ship import batch
from toolpulse.capture.ship.inbox import Inbox

GOOD = batch.pack([entry(0), entry(1)])


def with_head(head):
    payload = struct.pack("<II", len(head), 0) + head
    return batch.pack([entry(0), batch.Entry("a-2.seg", 1, payload)])


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    """A server that should end up with nothing."""
    data_dir = tmp_path_factory.mktemp("refusing")
    with receiver(data_dir) as client:
        yield client
    assert ids(data_dir) == []


def test_a_batch_is_on_disk_when_acknowledged_and_known_after_a_restart(tmp_path):
    for new in (2, 0):
        with receiver(tmp_path) as client:
            began = time.time()
            answer = client.post(batch.PATH, content=GOOD, headers=HEADERS).json()
            assert began <= answer.pop("time") <= time.time()
            assert (answer, ids(tmp_path)) == ({"received": 2, "new": new, "shield": "00000000"}, [0, 1])


def test_a_start_finishes_what_a_crash_left_staged(tmp_path):
    box = Inbox(tmp_path / "spool", 2**30)
    box.accept([entry(0)])
    box.close()
    [segment] = (tmp_path / "spool").glob("*.seg")
    segment.rename(tmp_path / "spool/inbox" / segment.name)
    with receiver(tmp_path) as client:
        client.get("/healthz")
    assert ids(tmp_path) == [0]


def test_a_full_spool_pushes_back_and_leaves_room_for_local_capture(tmp_path):
    with receiver(tmp_path, spool={"max_megabytes": 1}) as client:
        batches = [batch.pack([entry(n, body=bytes(300_000))]) for n in range(3)]
        answers = [client.post(batch.PATH, content=each, headers=HEADERS) for each in batches]
    assert [answer.status_code for answer in answers] == [200, 200, 503]
    assert (answers[2].headers["retry-after"], ids(tmp_path)) == ("2", [0, 1])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": ""}, 401),
        ({"authorization": "Bearer another-0123456789abcdef"}, 401),
        ({"content-type": "application/json"}, 415),
    ],
)
def test_wrong_headers(refusing, headers, status):
    assert refusing.post(batch.PATH, content=GOOD, headers=HEADERS | headers).status_code == status


DAMAGED = {
    "empty": b"",
    "not gzip": b"{}",
    "cut short": GOOD[:-3],
    "flipped": GOOD[:30] + bytes([GOOD[30] ^ 1]) + GOOD[31:],
    "doubled": GOOD + GOOD,
    "short entry": gzip.compress(gzip.decompress(GOOD)[:-1]),
    "short header": gzip.compress(b"abc"),
    "not JSON": with_head(b"[oops"),
    "no pair": with_head(b"7"),
    "deep": with_head(b"[" * 100_000),
    "kind": with_head(b"[[], {}]"),
    "meta": with_head(b'["http", []]'),
    "negative loss": with_head(b'["losses", {"full": -1}]'),
    "loss as text": with_head(b'["losses", {"full": "1"}]'),
    "odd reason": with_head(b'["losses", {"a\\nb": 1}]'),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_batch_is_refused_whole(refusing, damage):
    answer = refusing.post(batch.PATH, content=DAMAGED[damage], headers=HEADERS)
    assert (answer.status_code, answer.json()["detail"][:21]) == (400, "The batch is damaged:")


def test_a_declared_size_is_refused_before_the_body_is_sent(refusing):
    connection = http.client.HTTPConnection(refusing.base_url.host, refusing.base_url.port, timeout=30)
    connection.request("POST", batch.PATH, headers=HEADERS | {"content-length": str(batch.MAX_BYTES + 1)})
    answer = connection.getresponse()
    assert (answer.status, b"65 MiB" in answer.read()) == (413, True)
    connection.close()


def test_the_limits_also_hold_unsized_and_decompressed(refusing, monkeypatch):
    monkeypatch.setattr(batch, "MAX_BYTES", 1000)
    monkeypatch.setattr(batch, "MAX_ENTRIES", 1)
    for content in (iter([bytes(600)] * 2), batch.pack([entry(0, body=bytes(1000))]), GOOD):
        assert refusing.post(batch.PATH, content=content, headers=HEADERS).status_code == 413
