from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import PATIENCE_MS, PHONE, chromium, tab
from tests.support.dashboard import (
    CUSTOMERS,
    MARKED_UP,
    MARKUP,
    NEWCOMER,
    READ,
    SEARCH,
    TOKENS,
    WRITE,
    copy_of_history,
    incident_of,
)
from tests.support.web import served

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def incident_path(client, tool):
    return f"/incidents/{incident_of(client, tool)['id']}"


def tool_path(tool):
    return f"/tool?{urlencode({'name': tool})}"


def test_from_the_overview_to_the_cause(browser, client):
    with tab(browser, client.base_url, permissions=["clipboard-read", "clipboard-write"]) as page:
        hosts = set()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.goto("/")
        expect(page.locator("h1")).to_have_text("2 open incidents")
        page.locator(".open-incident", has_text=SEARCH).click()

        expect(page.locator("h1")).to_contain_text("results[*].rank changed from number to string")
        expect(page.locator(".timeline")).to_contain_text("Onset 03:17")
        expect(page.locator("#schema > .diff .old")).to_contain_text("number")
        expect(page.locator("#schema > .diff .new")).to_contain_text("string")
        expect(page.locator("#before mark").first).to_have_text('"rank": 1,')
        expect(page.locator("#after mark").first).to_have_text('"rank": "1",')
        incident = incident_of(client, SEARCH)
        expect(page.locator(".traces")).to_contain_text(incident["findings"][0]["traces"][0])
        page.get_by_role("button", name="Copy SQL").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == incident["sql"]
        assert hosts == {"127.0.0.1"}


def test_search_as_you_type_leads_to_a_tool_with_an_awkward_name(browser, client):
    with tab(browser, client.base_url) as page:
        page.goto("/")
        page.get_by_role("searchbox").fill("customers/{ID}")
        expect(page.locator(".tools .name")).to_have_text([CUSTOMERS])
        page.locator(".tools .name").click()
        expect(page.locator("h1")).to_have_text(CUSTOMERS)
        expect(page.locator("#reach")).to_contain_text("A type change on every call")
        page.get_by_role("link", name="24 h").click()
        expect(page.locator(".tabs [aria-current]")).to_have_text("24 h")
        expect(page.locator("h1")).to_have_text(CUSTOMERS)


def test_mute_unmute_and_accept(browser, own_client):
    with tab(browser, own_client.base_url) as page:
        page.goto(incident_path(own_client, SEARCH))
        page.get_by_role("button", name="Mute…").click()
        page.locator("#mute [name=reason]").fill(" ")
        page.locator("#mute .primary").click()
        expect(page.locator("#mute output")).to_contain_text("A mute needs a reason")
        page.locator("#mute [name=reason]").fill("The vendor knows")
        page.keyboard.press("Enter")
        expect(page.locator(".mute")).to_contain_text("by local user: The vendor knows")
        expect(page.locator(".hero .badge")).to_have_text(["page", "muted"])

        page.get_by_role("button", name="Unmute").click()
        expect(page.locator(".hero .badge")).to_have_text(["page"])
        page.wait_for_load_state()
        page.get_by_role("button", name="Accept…").click()
        page.locator("#accept .primary").click()
        expect(page.locator(".hero .badge")).to_have_text(["page", "accepted"])
        page.get_by_role("link", name="Activity").click()
        expect(page.locator("tbody td:nth-child(3)")).to_contain_text(["accept", "unmute", "mute for 4 h"])


def test_text_from_tools_and_people_stays_text(browser, own_client):
    own_client.post("/api/v1/mute", json={"tool": MARKED_UP, "seconds": 600, "reason": MARKUP})
    incident = incident_path(own_client, MARKED_UP)
    search = f"/?{urlencode({'q': MARKUP})}"
    with tab(browser, own_client.base_url) as page:
        for path in (search, "/incidents", "/activity", tool_path(MARKED_UP), incident):
            page.goto(path)
            expect(page.locator("main")).to_contain_text(MARKUP)
            assert page.locator("main :is(img, script, b)").count() == 0
        expect(page.locator("h1")).to_contain_text("<b>note</b>")
        expect(page.locator("#after mark")).to_contain_text("\\u202e")
        page.get_by_role("button", name="Unmute").click()
        expect(page.locator(".mute")).to_have_count(0)


def test_a_token_signs_in_and_only_the_write_token_writes(browser, tmp_path_factory):
    def mute_as(token):
        with tab(browser, client.base_url, http_credentials={"username": "maria", "password": token}) as page:
            page.goto(tool_path(SEARCH))
            page.get_by_role("button", name="Mute…").click()
            page.locator("#mute [name=reason]").fill("Planned work")
            page.keyboard.press("Enter")
            return page.locator(".mute p, #mute output:not(:empty)").inner_text()

    settings = copy_of_history(tmp_path_factory, web={"host": "0.0.0.0", "tokens": TOKENS})
    with served(settings) as client:
        refused = client.get("/")
        assert refused.headers["www-authenticate"].startswith("Basic")
        assert "<h1>Sign in</h1>" in refused.text
        assert "web.tokens.write" in mute_as(READ)
        assert "by maria (write token): Planned work" in mute_as(WRITE)


def test_an_open_page_keeps_itself_fresh_or_says_that_it_cannot(browser, own_client):
    with tab(browser, own_client.base_url) as page:
        page.clock.install()
        page.goto("/")
        own_client.post(f"/api/v1{incident_path(own_client, SEARCH)}/accept")
        page.clock.fast_forward(31_000)
        expect(page.locator("h1")).to_have_text("1 open incident")
        expect(page.locator("#offline")).to_be_hidden()
        page.context.set_offline(True)
        page.clock.fast_forward(31_000)
        expect(page.locator("#offline")).to_be_visible()


def test_it_works_beneath_a_prefix(browser, client):
    def strip_prefix(route):
        path = route.request.url.partition("/pulse")[2]
        answer = client.get(path or "/nowhere")
        route.fulfill(status=answer.status_code, headers=dict(answer.headers), body=answer.content)

    with tab(browser, client.base_url) as page:
        page.route("**/*", strip_prefix)
        page.goto(f"/pulse{incident_path(client, SEARCH)}")
        expect(page.locator(".hero")).to_have_css("border-left-width", "4px")
        page.locator(".hero .name").click()
        expect(page.locator("h1")).to_have_text(SEARCH)


def test_every_page_fits_a_phone_in_the_dark(browser, client):
    paths = ["/", "/incidents", "/activity", tool_path(CUSTOMERS), tool_path(NEWCOMER)]
    paths += [incident_path(client, tool) for tool in (SEARCH, CUSTOMERS, MARKED_UP)]
    with tab(browser, client.base_url, **PHONE, color_scheme="dark") as page:
        for path in paths:
            assert page.goto(path).ok
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"], path
        expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
