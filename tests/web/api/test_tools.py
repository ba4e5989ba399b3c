from tests.support.dashboard import CUSTOMERS, END, MARKED_UP, NEWCOMER, SEARCH
from toolpulse.calls import MINUTE
from toolpulse.store.documents import iso


def test_broken_tools_come_first_and_then_the_busiest(client):
    items = client.get("/api/v1/tools").json()["items"]
    assert [(item["tool"], item["open_severity"]) for item in items[:2]] == [
        (SEARCH, "page"),
        (MARKED_UP, "page"),
    ]
    assert {(item["tool"], item["open_severity"]) for item in items[2:]} == {
        (CUSTOMERS, None),
        (NEWCOMER, None),
    }


def test_old_data_is_charted_up_to_its_latest_call(client):
    [item] = client.get("/api/v1/tools", params={"q": "learning"}).json()["items"]
    assert item["tool"] == NEWCOMER
    assert [point["calls"] for point in item["timeline"]["points"]] == [0] * 23 + [10]


def test_a_name_with_slashes_dots_and_braces_is_found(client):
    found = client.get("/api/v1/tool", params={"name": CUSTOMERS}).json()
    assert found["status"]["tool"] == CUSTOMERS
    assert found["period"]["calls"] == found["status"]["calls"]
    assert sum(point["calls"] for point in found["timeline"]["points"]) == found["status"]["calls"]
    assert found["schema_history"] == []


def test_schema_history_tells_when_a_type_changed(client):
    history = client.get("/api/v1/tool", params={"name": SEARCH}).json()["schema_history"]
    assert [(e["time"][11:16], e["field"], e["outcome"], e["change"]) for e in history] == [
        ("03:30", "results[*].rank", "number", "gone"),
        ("03:15", "results[*].rank", "string", "appeared"),
    ]


def test_a_short_range_has_steps_finer_than_a_window(client):
    timeline = client.get("/api/v1/tool", params={"name": NEWCOMER, "hours": 1}).json()["timeline"]
    assert timeline["step"] == MINUTE
    assert [point["calls"] for point in timeline["points"]][-11:] == [0] + [1] * 10


def test_an_unknown_tool_or_environment_gets_a_hint(client):
    misspelled = client.get("/api/v1/tool", params={"name": "external_serch"})
    elsewhere = client.get("/api/v1/tool", params={"name": SEARCH, "environment": "staging"})
    assert (misspelled.status_code, elsewhere.status_code) == (404, 404)
    assert SEARCH in misspelled.json()["detail"]
    assert "default" in elsewhere.json()["detail"]


def test_status_sums_it_all_up(client):
    assert client.get("/api/v1/status").json() == {
        "monitor_running": False,
        "bypassed": False,
        "latest_call_at": iso(END - MINUTE),
        "tools": 4,
        "open_incidents": {"notice": 0, "warning": 0, "page": 2},
        "channels": [],
    }
