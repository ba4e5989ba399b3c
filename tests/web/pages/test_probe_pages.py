import random
import re
import time
from contextlib import closing
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.browser import PHONE, cut_off, tab
from tests.support.dashboard import MARKUP, READ, TOKENS
from tests.support.markup import by_class, by_id, facts, page_of, table, text, texts
from tests.support.probing import a_run, agent_file, file_runs, probe_of, settings_in
from tests.support.programs import ROOT
from tests.support.stored import query
from tests.support.web import served
from toolpulse.calls import MINUTE
from toolpulse.config import Settings
from toolpulse.probes.scheduler import Scheduler
from toolpulse.store.sqlite import probes
from toolpulse.store.state import connect
from toolpulse.wording import percent

ARR, MARKED_UP = "probe:support/arr", f"probe:{MARKUP}/arr"


def history(folder):
    """One probe that flakes and then fails, and one on another host that is full of markup."""
    arr, odd = (
        probe_of(folder, agent_file()),
        probe_of(folder, agent_file("http://localhost:1", agent=MARKUP)),
    )
    times = [time.time() - 30 * MINUTE * n for n in range(5, 0, -1)]
    runs = [
        (arr, a_run(arr, "passed", times[0], summary="", judge_input_tokens=170, judge_output_tokens=20)),
        (arr, a_run(arr, "passed", times[1], summary="", attempts=["failed", "passed"])),
        (arr, a_run(arr, "rate_limited", times[2], summary="HTTP 429")),
        (arr, a_run(arr, "failed", times[3], answer="No idea.", duration_ms=1500)),
        (odd, a_run(odd, "failed", times[4], answer=MARKUP, summary=MARKUP)),
    ]
    return {each.tool: each.id for each in file_runs(settings_in(folder), *runs)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    raised = history(folder)
    with served(settings_in(folder)) as client:
        yield client, raised


def test_from_the_list_to_a_failure_and_marking_it_false(browser, tmp_path):
    raised = history(tmp_path)
    with served(settings_in(tmp_path)) as client, tab(browser, client.base_url) as page:
        page.goto("/probes")
        row = page.get_by_role("row").filter(has_text="support/arr")
        expect(row.get_by_role("img", name="2 of the last 4 runs passed")).to_be_visible()
        expect(row).to_contain_text("100%")
        row.get_by_role("link").click()
        page.get_by_role("link", name="failed the probe").click()
        expect(page.get_by_role("heading", name="Probes")).to_be_visible()
        expect(page.get_by_role("heading", name="Timeline")).to_have_count(0)
        page.get_by_role("button", name="Mark as a false alarm").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("Reason").fill("It really rose")
        dialog.get_by_role("button", name="Mark as false").click()
        expect(page.get_by_text("was marked as a false alarm by")).to_contain_text("It really rose")
        expect(page.locator(".hero .badge")).to_have_text(["page", "false alarm"])
        for path in (
            f"/incidents/{raised[ARR]}",
            "/incidents?q=false+alarm",
            "/activity",
            f"/probes/history?name={ARR}",
        ):
            shown = text(page_of(client, path).find(".//main"))
            assert "false alarm" in shown
            assert "accept" not in shown.lower(), path
        assert "Alarms marked false: 1 of 2 (50%)" in client.get("/probes").text
        assert [each["tool"] for each in client.get("/api/v1/incidents").json()["items"]] == [MARKED_UP]

        page.get_by_role("button", name="Undo mark").click()
        expect(page.locator(".hero .badge")).to_have_text(["page"])
        assert "Alarms marked false: 0 of 2" in client.get("/probes").text


def test_of_two_probes_in_one_incident_only_the_chosen_one_is_marked(tmp_path):
    both = [probe_of(tmp_path, agent_file(agent=agent)) for agent in ("support", "sales")]
    [incident] = file_runs(
        settings_in(tmp_path), *((each, a_run(each, "failed", time.time())) for each in both)
    )
    with served(settings_in(tmp_path)) as client:
        path = f"/incidents/{incident.id}"
        assert client.post(f"/api/v1{path}/false-alarm", json={"probe": "probe:gone"}).status_code == 400
        assert client.post(f"/api/v1{path}/false-alarm", json={"probe": ARR}).json()["applied"]
        listed = client.get("/api/v1/probes").json()["items"]
        assert {each["probe"]: each["false_alarms"] for each in listed} == {ARR: 1, "probe:sales/arr": 0}
        page = page_of(client, path)
        assert "sales" in text(page.find(".//h1"))
        assert [text(option) for option in by_id(page, "false-alarm").iter("option")] == ["sales/arr"]
        # A probe has no page as a tool.
        assert "Only those of probe:sales/arr" in re.sub(
            "<.*?>", "", client.get("/tool?name=probe:sales/arr", follow_redirects=True).text
        )


def test_a_pass_is_not_shown_as_the_result_once_it_is_out_of_date(tmp_path):
    settings, probe = settings_in(tmp_path), probe_of(tmp_path, agent_file())
    file_runs(settings, (probe, a_run(probe, "passed", time.time())))

    def shown():
        [(_, result, *_)] = table(page_of(client, "/probes"))
        assert texts(page_of(client, "/probes/history", name=ARR), "badge")[0] == result
        return result

    with served(settings) as client, closing(connect(settings.data_dir)) as db:
        assert shown() == "passed"
        probes.save_state(db, replace(probes.load_state(db, *probe.key), due=time.time() - 60 * MINUTE))
        assert shown() == "overdue"
        probe.file.write_text("probes: [")
        Scheduler(settings, db).tick(time.time())
        assert shown() == "broken file"
        assert "support.yaml" in client.get("/api/v1/probes").json()["items"][0]["problem"]


def test_a_probe_that_was_removed_and_put_back_counts_the_runs_that_it_lists(tmp_path):
    settings, probe, rng = settings_in(tmp_path), probe_of(tmp_path, agent_file()), random.Random(1)
    runs = [(probe, a_run(probe, rng.choice(["passed", "failed"]), time.time() - 60 + n)) for n in range(51)]
    file_runs(settings, *runs[:47])
    with closing(connect(settings.data_dir)) as db:
        probes.delete_state(db, probes.load_state(db, *probe.key))
    file_runs(settings, *runs[47:])
    [(passed, flips)] = query(
        settings.data_dir,
        "SELECT count_if(outcome = 'passed'), avg(flipped::INT) FROM "
        "(SELECT outcome, outcome <> lag(outcome) OVER (ORDER BY time) AS flipped FROM probe_runs)",
    )
    [(alarms,)] = query(settings.data_dir, "SELECT count(*) FROM findings")
    with served(settings) as client:
        page = page_of(client, "/probes/history", name=ARR)
    wanted = {
        "Passed": f"{passed} of the last 51",
        "Flakiness": percent(flips),
        "False alarms": f"0 of {alarms} (0%)",
    }
    assert wanted.items() <= facts(page).items()
    assert len(by_class(page, "runs")[0]) == 51


def test_markup_stays_text_and_the_pages_fit_a_phone(browser, site):
    client, raised = site
    paths = [
        "/probes",
        f"/probes/history?{urlencode({'name': MARKED_UP})}",
        f"/incidents/{raised[MARKED_UP]}",
    ]
    with tab(browser, client.base_url, **PHONE) as page:
        for path in paths:
            page.goto(path)
            expect(page.locator("main")).to_contain_text(MARKUP)
            assert page.locator("main img, main script").count() == 0
            assert cut_off(page) == [], path


def test_the_api_lists_probes_and_their_runs(site):
    client, raised = site
    assert [each["probe"] for each in client.get("/api/v1/probes").json()["items"]] == [MARKED_UP, ARR]
    runs = client.get("/api/v1/probes/runs", params={"name": ARR}).json()["items"]
    assert [run["outcome"] for run in runs] == ["failed", "rate_limited", "passed", "passed"]
    assert client.get(f"/api/v1/incidents/{raised[ARR]}/probes").json()["items"] == runs[:1]
    for path in ("/api/v1/probes/runs", "/probes/history"):
        assert client.get(path, params={"name": "probe:gone"}).status_code == 404


def test_the_metrics_and_their_documentation(site):
    metrics, page = site[0].get("/metrics").text, (ROOT / "docs/metrics.md").read_text(encoding="utf-8")
    samples = [each for family in text_string_to_metric_families(metrics) for each in family.samples]
    found = {
        (
            each.name.removeprefix("toolpulse_probe_"),
            each.labels.get("outcome") or each.labels.get("direction"),
        ): each.value
        for each in samples
        if each.labels.get("probe") == ARR
    }
    wanted = {
        ("runs_total", "passed"): 2,
        ("runs_total", "rate_limited"): 1,
        ("runs_total", "timeout"): 0,
        ("judge_tokens_total", "input"): 170,
        ("passing", None): 0,
        ("duration_seconds", None): 1.5,
        ("flakiness", None): 1,
        ("alarms", None): 1,
        ("false_alarms", None): 0,
    }
    assert wanted.items() <= found.items()
    assert [name for name, _ in found if f"`toolpulse_probe_{name}`" not in page] == []


def test_without_probes_the_page_says_how_to_start_and_a_reader_cannot_mark(tmp_path):
    with served(Settings(data_dir=tmp_path, web={"tokens": TOKENS})) as client:
        client.headers["Authorization"] = f"Bearer {READ}"
        assert "toolpulse probe suggest TOOL" in client.get("/probes").text
        assert client.post("/api/v1/incidents/abc/false-alarm").status_code == 401
