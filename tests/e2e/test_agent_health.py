"""One `toolpulse run` that follows a folder: its API, metrics, incidents and page."""

import time
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.browser import PATIENCE_MS, PHONE, chromium, tab
from tests.support.service import Run
from tests.support.stored import query
from tests.support.transcripts import MISSING, Claude, OpenClaw, workspace
from tests.support.waiting import wait_for
from tests.support.web import served
from toolpulse.config import Settings

MARKUP = "<img src=x onerror=\"document.title='ran'\">"
CODER = "claude-code:tides & <b>more"
CONFIG = """
[health]
folders = ["agents", "projects"]
workspaces = ["scout"]
refresh_seconds = 0.2
"""

expect.set_options(timeout=PATIENCE_MS)


def write_transcripts(folder):
    """Scout fails in five runs of six, the coder in one of two, and the ghost's file is rubbish."""
    start = time.time() - 600
    OpenClaw(start=start).call("write").save_under(folder)
    for run in range(1, 6):
        transcript = OpenClaw("model-b", start=start + run)
        for path in (f"/srv/scout/memory/{run}-{number}.md" for number in range(7)):
            transcript.call("read", {"path": path}, error=MISSING.format(path))
        transcript.save_under(folder)
    coder = {"cwd": f"/srv/{CODER.partition(':')[2]}", "start": start + 10}
    Claude(**coder).call(MARKUP, error=MARKUP).save(folder / "projects/1.jsonl")
    Claude(**coder).say('<tool_call>{"name": "read"}</tool_call>').save(folder / "projects/2.jsonl")
    (ghost := folder / "agents/ghost/sessions").mkdir(parents=True)
    (ghost / "1.jsonl").write_bytes(b"\xff\x00 rubbish\n" * 9)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    write_transcripts(folder := tmp_path_factory.mktemp("health"))
    workspace(folder / "scout", unpushed_hours_ago=30)
    with Run(folder, config=CONFIG) as run:
        yield run


@pytest.fixture(scope="module")
def web(run):
    with httpx.Client(base_url=run.web_url, trust_env=False, timeout=60) as web:
        wait_for(lambda: web.get("/api/health").json()["current"], 90)
        yield web


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def open_incidents(web):
    def both():
        listed = web.get("/api/v1/incidents").json()["items"]
        return len(listed) == 2 and {each["findings"][0]["kind"]: each for each in listed}

    return wait_for(both, 90)


def test_the_api_has_every_agent_and_each_alone(web):
    report = web.get("/api/health").json()
    scores = {agent["agent"]: agent["score"] for agent in report["agents"]}
    assert (report["score"], scores) == (2 / 9, {"ghost": 0, "scout": 1 / 6, CODER: 0.5})
    assert len(report["last_errors"]) == 30
    assert [(each["unpushed"], each["stale"]) for each in report["workspaces"]] == [(1, True)]
    scout, coder, ghost = (
        web.get(f"/api/agents/{quote(agent)}/health").json() for agent in ("scout", CODER, "ghost")
    )
    assert (scout["sessions"], scout["tool_calls"], scout["errors"]) == (6, 36, {"ENOENT": 35})
    assert coder["silent"]["call_as_text"] == 1
    assert "no transcript" in ghost["unreadable"][0]["problem"]
    assert web.get("/api/agents/nobody/health").status_code == 404


def test_metrics(web, run):
    families = text_string_to_metric_families(web.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    expected = {
        ("toolpulse_metrics_source_up", "agents"): 1,
        ("toolpulse_health_score",): 2 / 9,
        ("toolpulse_health_unreadable_files",): 1,
        ("toolpulse_agent_health_score", CODER): 0.5,
        ("toolpulse_agent_errors", "scout", "ENOENT"): 35,
        ("toolpulse_agent_errors", "scout", "timeout"): 0,
        ("toolpulse_agent_silent_failures", CODER, "call_as_text"): 1,
        ("toolpulse_model_health_score", "model-b"): 0,
        ("toolpulse_workspace_backup_stale", str(run.config.with_name("scout"))): 1,
    }
    assert {key: values.get(key) for key in expected} == expected


def test_a_low_score_and_a_stale_backup_are_incidents_like_any_other(web):
    incidents = open_incidents(web)
    assert "35 reads under `scout/memory/`" in incidents["agent_health"]["title"]
    assert "1 unpushed commit" in incidents["stale_backup"]["title"]
    for incident in incidents.values():
        api = f"/api/v1/incidents/{incident['id']}"
        for path in ("/", f"/incidents/{incident['id']}", f"{api}/evidence", f"{api}/report"):
            assert web.get(path).status_code == 200, path


def test_the_calls_in_transcripts_are_stored(web, run):
    counts = "SELECT count(*), count_if(failed) FROM calls WHERE source = 'transcript' AND agent = 'scout'"
    wait_for(lambda: query(run.data_dir, counts) == [(36, 35)], 90)
    assert sum(row[2] for row in query(run.data_dir, open_incidents(web)["agent_health"]["sql"])) == 35


def test_the_page_says_what_to_fix_and_text_stays_text(browser, web):
    with tab(browser, web.base_url, **PHONE) as page:
        page.goto("/")
        page.get_by_role("navigation").get_by_role("link", name="Agents").click()
        expect(page.locator("#overall .score")).to_have_text("22%")
        expect(page.locator("#fixes li").first).to_contain_text("35 reads under scout/memory/")
        expect(page.locator(".agent h3")).to_have_text(["ghost", "scout", CODER])
        expect(page.get_by_role("region", name="scout")).to_contain_text("35 ENOENT")
        expect(page.get_by_role("region", name=CODER)).to_contain_text("1 wrote a call as text")
        expect(page.locator("#errors li")).to_have_count(30)
        expect(page.locator("#errors li").first).to_contain_text(f"{MARKUP} {MARKUP}")
        expect(page.locator("#backups")).to_contain_text("0 uncommitted files, 1 unpushed commit")
        expect(page.locator("#unread")).to_contain_text("ghost/sessions/1.jsonl")
        expect(page.locator("#agents img, #agents b")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_the_page_refreshes_itself_after_15_seconds(browser, web, run):
    """It changes the counts, so it comes after the tests of those."""
    with tab(browser, web.base_url) as page:
        page.clock.install(time=time.time() - 3600)
        page.clock.pause_at(time.time())
        page.goto("/agents")
        OpenClaw(start=time.time() - 1).call("write").save_under(run.config.parent, "builder")
        wait_for(lambda: web.get("/api/agents/builder/health").is_success, 90)
        page.clock.run_for(15_000)
        expect(page.get_by_role("region", name="builder")).to_contain_text("100%")


def test_without_folders_it_says_how_to_begin_and_needs_the_read_token(tmp_path):
    token = "read-0123456789abcdef"
    with served(Settings(data_dir=tmp_path, web={"tokens": {"read": token}})) as web:
        for path in ("/api/health", "/api/agents/scout/health", "/agents"):
            assert web.get(path).status_code == 401
        web.headers["Authorization"] = f"Bearer {token}"
        report = web.get("/api/health").json()
        assert (report["score"], report["agents"], report["current"]) == (None, [], False)
        assert "No transcripts are followed" in web.get("/agents").text
