import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.browser import PATIENCE_MS, PHONE, chromium, tab
from tests.support.dashboard import MARKUP, READ, TOKENS
from tests.support.probing import a_run, agent_file, file_runs, probe_of, settings_in
from tests.support.programs import ROOT
from tests.support.web import served
from toolpulse.calls import MINUTE
from toolpulse.config import Settings

ARR, MARKED_UP = "probe:support/arr", f"probe:{MARKUP}/arr"

expect.set_options(timeout=PATIENCE_MS)


def history(folder):
    """One probe that flakes and then fails, and one that is full of markup."""
    arr, odd = (probe_of(folder, agent_file(agent=agent)) for agent in ("support", MARKUP))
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


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_from_the_list_to_a_failure_and_marking_it_false(browser, tmp_path):
    history(tmp_path)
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
        expect(page.get_by_text("Marked as a false alarm by")).to_contain_text("It really rose")
        assert "Alarms marked false: 1 of 2 (50%)" in client.get("/probes").text
        assert [each["tool"] for each in client.get("/api/v1/incidents").json()["items"]] == [MARKED_UP]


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
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"], path


def test_the_api_lists_probes_and_their_runs(site):
    client, raised = site
    assert [each["probe"] for each in client.get("/api/v1/probes").json()["items"]] == [MARKED_UP, ARR]
    runs = client.get("/api/v1/probes/runs", params={"name": ARR}).json()["items"]
    assert [run["outcome"] for run in runs] == ["failed", "rate_limited", "passed", "passed"]
    assert client.get(f"/api/v1/incidents/{raised[ARR]}/probes").json()["items"] == runs[:1]
    for path in ("/api/v1/probes/runs", "/probes/history"):
        assert client.get(path, params={"name": "probe:gone"}).status_code == 404


def test_the_metrics_and_their_documentation(site):
    text, page = site[0].get("/metrics").text, (ROOT / "docs/metrics.md").read_text(encoding="utf-8")
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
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
