import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.dashboard import (
    CUSTOMERS,
    INGEST,
    MARKED_UP,
    READ,
    SCRAPE,
    SEARCH,
    TOKENS,
    WRITE,
    copy_of_history,
    incident_of,
)
from tests.support.web import served
from toolpulse.store.layout import Layout
from toolpulse.store.locks import writer_lock

MUTE = {"tool": SEARCH, "seconds": 3600, "reason": "The vendor knows"}


def audit(client):
    items = client.get("/api/v1/actions").json()["items"]
    return [(item["actor"], item["action"], item["tool"], item["reason"]) for item in items]


def test_accepting_resolves_the_incident_and_is_logged(own_client):
    path = f"/api/v1/incidents/{incident_of(own_client, SEARCH)['id']}/accept"
    assert own_client.post(path, json={"reason": "Parser fixed"}).json()["applied"]
    assert incident_of(own_client, SEARCH)["resolution"] == "accepted"

    again = own_client.post(path)
    assert (again.status_code, "already ended" in again.json()["detail"]) == (400, True)
    assert audit(own_client) == [("local user", "accept", SEARCH, "Parser fixed")]


def test_only_the_incidents_own_finding_can_be_accepted(own_client):
    search, other = incident_of(own_client, SEARCH), incident_of(own_client, MARKED_UP)
    path = f"/api/v1/incidents/{search['id']}/accept"
    assert own_client.post(path, json={"finding": other["findings"][0]["id"]}).status_code == 404
    own = search["findings"][0]["id"]
    assert own_client.post(path, json={"finding": own}).json() == {"applied": True, "findings": [own]}


def test_a_mute_holds_until_it_is_ended(own_client):
    assert own_client.post("/api/v1/mute", json=MUTE | {"field": "results"}).json()["applied"]
    assert incident_of(own_client, SEARCH)["findings"][0]["muted"]
    assert [mute["target"] for mute in own_client.get("/api/v1/mutes").json()["items"]] == ["results"]

    assert own_client.post("/api/v1/unmute", json={"tool": SEARCH}).json() == {"applied": True, "ended": 1}
    assert not incident_of(own_client, SEARCH)["findings"][0]["muted"]
    assert [entry[1] for entry in audit(own_client)] == ["unmute", "mute"]


def test_writes_at_the_same_time_all_take_effect(own_client):
    def mute(tool):
        return own_client.post("/api/v1/mute", json=MUTE | {"tool": tool}).json()["applied"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(mute, [SEARCH, CUSTOMERS, MARKED_UP])) == [True] * 3


def test_a_write_that_a_busy_monitor_has_not_seen_says_so(own_settings, own_client, monkeypatch):
    monkeypatch.setattr("toolpulse.monitor.carrying_out.LONGEST_WAIT", 0.1)
    with writer_lock(Layout(own_settings.data_dir)):
        answer = own_client.post("/api/v1/mute", json=MUTE)
    assert (answer.status_code, answer.json()["applied"]) == (202, False)
    assert len(audit(own_client)) == 1


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        ({"tool": "external_serch"}, "Did you mean"),
        ({"environment": "staging"}, "no calls in the environment"),
        ({"reason": " "}, "needs a reason"),
        ({"reason": "x" * 1001}, "`reason`"),
        ({"reason": "\ud800"}, "`reason`"),
        ({"seconds": 0}, "`seconds`"),
        ({"seconds": float("nan")}, "`seconds`"),
        ({"seconds": 1e300}, "`seconds`"),
        ({"field": "results["}, "not a field path"),
        ({"feild": "results"}, "`feild`"),
    ],
)
def test_a_bad_mute_is_explained_and_not_logged(client, change, hint):
    headers = {"content-type": "application/json"}
    answer = client.post("/api/v1/mute", content=json.dumps(MUTE | change), headers=headers)
    assert answer.status_code == 400
    assert hint in answer.json()["detail"]
    assert audit(client) == []


def test_a_body_that_is_broken_too_long_or_of_unknown_length_is_refused(client):
    headers = {"content-type": "application/json"}
    bodies = [b"{", b" " * 20_000, iter([b"{}"])]
    answers = [client.post("/api/v1/mute", content=body, headers=headers) for body in bodies]
    assert [answer.status_code for answer in answers] == [400, 413, 411]


@pytest.mark.parametrize("header", [{"sec-fetch-site": "cross-site"}, {"origin": "http://other.example"}])
def test_another_sites_page_cannot_write(client, header):
    accept = f"/api/v1/incidents/{incident_of(client, SEARCH)['id']}/accept"
    assert client.post("/api/v1/mute", json=MUTE, headers=header).status_code == 403
    assert client.post(accept, headers=header).status_code == 403
    assert audit(client) == []


def test_each_token_opens_only_its_own_routes(tmp_path_factory):
    with served(copy_of_history(tmp_path_factory, web={"tokens": TOKENS})) as client:
        client.auth = ("", READ)
        incident = f"/incidents/{incident_of(client, SEARCH)['id']}"
        reads = ["/", "/incidents", "/activity", incident, f"/tool?name={SEARCH}"]
        reads += [f"/api/v1{incident}{part}" for part in ("", "/evidence", "/report")]
        reads += [f"/api/v1/{name}" for name in ("status", "incidents", "tools", "mutes", "actions")]
        reads += [f"/api/v1/tool?name={SEARCH}"]
        writes = {"/api/v1/mute": MUTE, "/api/v1/unmute": {"tool": SEARCH}, f"/api/v1{incident}/accept": {}}

        def statuses(token):
            client.auth = token and ("maria", token)
            read = {client.get(path).status_code for path in reads}
            return read, {client.post(path, json=body).status_code for path, body in writes.items()}

        assert [statuses(token) for token in (None, SCRAPE, INGEST)] == [({401}, {401})] * 3
        assert statuses(READ) == ({200}, {401})
        assert statuses(WRITE) == ({200}, {200})
        assert [entry[0] for entry in audit(client)] == ["maria (write token)"] * 3
