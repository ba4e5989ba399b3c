import pytest

from tests.support.dashboard import CUSTOMERS, MARKED_UP, NEWCOMER, ONSET, SEARCH, incident_of
from toolpulse.calls import MINUTE, WINDOW
from toolpulse.store.documents import iso


def listed(client, **query):
    return [item["tool"] for item in client.get("/api/v1/incidents", params=query).json()["items"]]


def test_lists_open_incidents_unless_asked_for_others(client):
    assert sorted(listed(client)) == [SEARCH, MARKED_UP]
    assert listed(client, state="resolved") == [NEWCOMER, CUSTOMERS]
    assert listed(client, state="all") == [*listed(client), NEWCOMER, CUSTOMERS]


def test_filters_by_words_tool_and_environment(client):
    assert listed(client, q="RANK page") == [SEARCH]
    assert listed(client, tool=CUSTOMERS, state="all") == [CUSTOMERS]
    assert listed(client, environment="staging") == []


def test_pages_of_a_list_add_up_to_the_whole(client):
    pages = [listed(client, state="all", limit=3, offset=offset) for offset in (0, 3, 6)]
    assert [len(page) for page in pages] == [3, 1, 0]
    assert pages[0] + pages[1] == listed(client, state="all")


def test_the_start_of_an_id_finds_an_incident(client):
    incident = incident_of(client, SEARCH)
    assert client.get(f"/api/v1/incidents/{incident['id'][:8]}").json() == incident
    assert client.get("/api/v1/incidents/nothing").status_code == 404


@pytest.mark.parametrize("query", ["state=closed", "limit=0", "limit=1001", "offset=-1", "limit=many"])
def test_a_bad_parameter_is_named(client, query):
    answer = client.get(f"/api/v1/incidents?{query}")
    assert answer.status_code == 400
    assert answer.json()["detail"].startswith(f"`{query.partition('=')[0]}`: ")


def test_evidence_shows_the_break_from_every_side(client):
    evidence = client.get(f"/api/v1/incidents/{incident_of(client, SEARCH)['id']}/evidence").json()

    [change] = evidence["diff"]["changes"]
    assert (change["field"], change["kind"], change["before"]) == ("results[*].rank", "type", {"number": 1})
    ranks = {name: each["body"]["results"][0]["rank"] for name, each in evidence["examples"].items()}
    assert ranks == {"before": 1, "after": "1"}
    assert {each["agent"]: each["calls"] for each in evidence["callers"]} == {"researcher": 20, "support": 20}
    assert evidence["timeline"]["onset"] == iso(ONSET)
    [course] = evidence["timeline"]["fields"]
    assert (course["outcome"], course["points"][0]["value"], course["points"][-1]["value"]) == (
        "string",
        0,
        1,
    )


def test_the_timeline_of_a_healed_outage_has_calm_on_both_sides(client):
    evidence = client.get(f"/api/v1/incidents/{incident_of(client, CUSTOMERS)['id']}/evidence").json()
    rates = [point["error_rate"] for point in evidence["timeline"]["points"]]
    assert rates[0] == rates[-1] == 0
    assert max(rates) > 0.5
    assert evidence["examples"]["after"]["body"] == {"error": "down"}


def test_a_vendors_report_leaves_out_the_agents(client):
    path = f"/api/v1/incidents/{incident_of(client, SEARCH)['id']}/report"
    assert "researcher" in client.get(path).text
    for_vendor = client.get(path, params={"vendor": True}).text
    assert "results[*].rank" in for_vendor
    assert "researcher" not in for_vendor


def test_a_step_of_the_timeline_begins_with_the_onsets_window(client):
    timeline = client.get(f"/api/v1/incidents/{incident_of(client, SEARCH)['id']}/evidence").json()[
        "timeline"
    ]
    assert timeline["step"] > WINDOW
    for points in (timeline["points"], timeline["fields"][0]["points"]):
        assert iso(ONSET // WINDOW * WINDOW) in [point["start"] for point in points]
    assert timeline["points"][0]["calls"] == timeline["step"] / (2 * MINUTE)
