import re
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support import stored
from tests.support.browser import PHONE, cut_off, tab
from tests.support.dashboard import (
    CUSTOMERS,
    MARKED_UP,
    MARKUP,
    NEWCOMER,
    READ,
    SCRAPE,
    SEARCH,
    TOKENS,
    WRITE,
    copy_of_history,
    incident_of,
)
from tests.support.servers import nginx
from tests.support.upstream import PrivateCa
from tests.support.web import served
from toolpulse.calls import DAY
from toolpulse.config import Settings
from toolpulse.store import state
from toolpulse.store.sqlite import actions, incidents, tools
from toolpulse.web.pages.navigation import NAVIGATION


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
        expect(page.locator("#log li")).to_contain_text(["accepted", "unmuted", "in default for 4 h"])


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


def test_the_browsers_own_password_prompt_with_each_token(browser, tmp_path_factory):
    typed = []  # what the person gives each time that the prompt opens; None cancels it

    def answer(prompt):
        assert (prompt["authChallenge"]["scheme"], prompt["authChallenge"]["realm"]) == ("basic", "ToolPulse")
        password = typed.pop(0)
        given = {"response": "ProvideCredentials", "username": "maría", "password": password}
        reply = given if password else {"response": "CancelAuth"}
        devtools.send(
            "Fetch.continueWithAuth", {"requestId": prompt["requestId"], "authChallengeResponse": reply}
        )

    def go_on(paused):
        devtools.send("Fetch.continueRequest", {"requestId": paused["requestId"]})

    settings = copy_of_history(tmp_path_factory, web={"tokens": TOKENS})
    with served(settings) as client, tab(browser, client.base_url) as page:
        devtools = page.context.new_cdp_session(page)
        devtools.on("Fetch.authRequired", answer)
        devtools.on("Fetch.requestPaused", go_on)
        devtools.send("Fetch.enable", {"handleAuthRequests": True})
        typed += [SCRAPE, None]
        page.goto(tool_path(SEARCH))
        expect(page.locator("h1")).to_have_text("Sign in")

        typed += [READ]
        page.get_by_role("link", name="Sign in").click()
        page.locator(".rows a").click()
        page.get_by_role("button", name="Mute…").click()
        page.locator("#mute [name=reason]").fill("Planned work")
        typed += [READ, None]
        page.keyboard.press("Enter")
        expect(page.locator("#mute output")).to_contain_text("web.tokens.write")

        typed += [WRITE]
        page.locator("#mute .primary").click()
        expect(page.locator(".mute")).to_contain_text("by maría (write token): Planned work")
        page.wait_for_load_state()
        page.get_by_role("button", name="Unmute").click()
        expect(page.locator(".mute")).to_have_count(0)
        assert typed == []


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


def test_it_works_beneath_a_prefix_behind_nginx(browser, tmp_path_factory, tmp_path):
    settings = copy_of_history(tmp_path_factory, web={"tokens": TOKENS})
    signed_in = {"http_credentials": {"username": "maria", "password": WRITE}, "ignore_https_errors": True}
    with (
        served(settings) as client,
        nginx(
            tmp_path, PrivateCa(tmp_path), f"location /ops/pulse/ {{ proxy_pass {client.base_url}/; }}"
        ) as front,
        tab(browser, front.https, **signed_in) as page,
    ):
        page.goto("/ops/pulse/incidents/?q=rank")
        page.get_by_role("searchbox").fill("external")
        page.wait_for_url("**/ops/pulse/incidents?state=all&q=external")
        page.locator(".rows a").click()
        expect(page.locator(".hero")).to_have_css("border-left-width", "4px")
        assert page.request.get(page.get_by_role("link", name="JSON").last.evaluate("link => link.href")).ok
        page.get_by_role("button", name="Accept…").click()
        page.locator("#accept .primary").click()
        expect(page.locator(".hero .badge")).to_have_text(["page", "accepted"])
        page.locator(".hero .name").click()
        page.get_by_role("link", name="24 h").click()
        expect(page.locator(".tabs [aria-current]")).to_have_text("24 h")
        for name in NAVIGATION:
            page.locator(".top nav").get_by_role("link", name=name).click()
            expect(page).to_have_title(re.compile(name))
        assert page.goto("/ops/pulse/no/such/page").status == 404
        page.get_by_role("link", name="Back to the overview").click()
        expect(page.locator("h1")).to_have_text("1 open incident")
    asked = [line.split()[1] for line in (tmp_path / "calls.log").read_text().splitlines()]
    assert [path for path in asked if not path.startswith("/ops/pulse/")] == []


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """More of everything than one page holds."""
    settings = Settings(
        data_dir=tmp_path_factory.mktemp("crowded"),
        alerts={"webhook": {"url": "http://127.0.0.1:1", "secret": WRITE}},
    )
    with closing(state.connect(settings.data_dir)) as db, state.transaction(db):
        for n in range(230):
            tools.save(db, [stored.status(f"tool_{n:03}")])
            ended = {"resolved_at": stored.START + DAY, "resolution": "healed"} if n >= 16 else {}
            incidents.save(db, stored.incident(f"i{n:03}", f"tool_{n:03}", stored.START - n, **ended))
            reason = (
                f"The vendor of tool_{n:03} is rolling back its release, and has promised to be done by noon"
            )
            actions.append(
                db,
                "mute",
                actor="ops",
                tool="x",
                reason=reason,
                expires_at=1,
                at=0,
                detail={"environment": None},
            )
    with served(settings) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "rows", "total"),
    [
        ("/", "#tools tbody tr", 230),
        ("/incidents?state=resolved&q=rank", "#incidents li", 214),
        ("/activity", "#log li", 230),
    ],
)
def test_the_pager_leads_through_every_row_once(browser, crowded, path, rows, total):
    with tab(browser, crowded.base_url) as page:
        page.goto(path)
        seen = []
        for first in (1, 101, 201):
            if first > 1:
                page.get_by_role("link", name="Next").click()
            expect(page.locator(".pager")).to_contain_text(f"{first} to {min(first + 99, total)} of {total}")
            seen += [re.search(r"tool_\d+", row)[0] for row in page.locator(rows).all_inner_texts()]
        assert len(seen) == len(set(seen)) == total
        expect(page.get_by_role("link", name="Next")).to_have_count(0)
        page.get_by_role("link", name="Previous").click()
        expect(page.locator(".pager")).to_contain_text("101 to 200")
        if path != "/activity":
            page.get_by_role("searchbox").fill("tool_017")
            expect(page.locator(rows)).to_have_count(1)


def test_every_page_fits_a_phone_in_the_dark(browser, client, crowded):
    paths = ["/", "/incidents", tool_path(CUSTOMERS), tool_path(NEWCOMER)]
    paths += [incident_path(client, tool) for tool in (SEARCH, CUSTOMERS, MARKED_UP)]
    with tab(browser, client.base_url, **PHONE, color_scheme="dark") as page:
        for path in (*paths, f"{crowded.base_url}/activity", str(crowded.base_url)):
            assert page.goto(path).ok
            assert cut_off(page) == [], path
        expect(page.get_by_role("searchbox")).to_be_in_viewport()
        expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
