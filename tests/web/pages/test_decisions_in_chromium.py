"""Accept, undo, mute and unmute in a browser, with the real monitor and a stand-in for PagerDuty."""

import random
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.browser import tab
from tests.support.dashboard import ONSET
from tests.support.web import served
from toolpulse.alerts.dispatcher import Dispatcher
from toolpulse.calls import DAY, HOUR, MINUTE, Call
from toolpulse.config import Settings
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.monitor.monitor import open_monitor
from toolpulse.shield import book
from toolpulse.shield.book import Book

WRAPPER, WIRE = "find_customer", "GET crm.example/customers"
NOW = ONSET + 30 * MINUTE


def traffic(since, until, every=2 * MINUTE, broken=("amount",)):
    rng = random.Random(since)
    for time in range(int(since), int(until), every):

        def call(tool, *fields, time=time, **more):
            body = {
                name: (str if name in broken and time >= ONSET else int)(rng.randint(1, 999))
                for name in fields
            }
            usual = {
                "id": f"{tool}{more.get('environment', '')}{time}",
                "source": "proxy",
                "session": f"s{time}",
            }
            return Call(tool=tool, time=float(time), request={"n": time}, response=body, **usual | more)

        yield call("invoices", "amount", "total", "tax")
        yield from (call("orders", "amount", environment=name) for name in ("production", "staging"))
        yield (wrapper := call(WRAPPER, "amount", source="sdk"))
        yield call(WIRE, "amount", parent_id=wrapper.id)


def feed(settings, calls):
    with open_monitor(settings, sends=True) as monitor:
        monitor.ingest(list(calls))
        monitor.commit()


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("decisions"))
    feed(settings, traffic(ONSET - 2.2 * DAY, ONSET, every=10 * MINUTE))
    return settings.data_dir


class Site:
    def __init__(self, settings, pagerduty, client, page):
        self.settings, self._pagerduty, self.client, self.page = settings, pagerduty, client, page

    def open(self, tool, environment="default"):
        query = {"tool": tool, "environment": environment}
        [incident] = self.client.get("/api/v1/incidents", params=query).json()["items"]
        self.page.goto(f"/incidents/{incident['id']}")
        return incident["id"]

    def press(self, button, reason=None):
        """Returns once the page has been loaded again."""
        if reason:
            self.page.locator("dialog[open] [name=reason]").fill(reason)
        pressed = self.page.get_by_role("button", name=button, exact=True)
        pressed.wait_for()
        self.page.wait_for_load_state()  # or the load of this page would be taken for that of the next
        with self.page.expect_event("load"):
            pressed.click()

    def mute(self):
        self.page.get_by_role("button", name="Mute…").click()
        self.press("Mute", "The vendor knows")

    def paging(self):
        """Once a monitor has started. Without one, a write withdraws alerts but opens none."""
        feed(self.settings, [])
        assert Dispatcher(self.settings).flush(30)
        return " ".join(dedup_key for _, dedup_key in self._pagerduty.open)

    def refresh(self):
        self.page.clock.fast_forward(31_000)


@pytest.fixture
def site(browser, learned, tmp_path):
    with ExitStack() as stack:
        pagerduty = stack.enter_context(PagerDutyStandIn())
        data = shutil.copytree(learned, tmp_path / "data")
        settings = Settings(data_dir=data, alerts={"pagerduty": pagerduty.settings})
        feed(settings, traffic(ONSET, NOW))
        client = stack.enter_context(served(settings))
        page = stack.enter_context(tab(browser, client.base_url))
        page.clock.install()
        yield Site(settings, pagerduty, client, page)


def expect_the_lead(page, field):
    expect(page.locator("h1")).to_contain_text(f"{field} changed from number to string")
    expect(page.locator("#sql")).to_contain_text(f"field = '{field}'")
    expect(page.locator("#after mark")).to_contain_text([f'"{field}": "'])
    expect(page.locator("#before mark")).to_contain_text([f'"{field}": '])
    expect(page.locator(".finding h3").first).to_contain_text(field)


def test_accept_takes_only_what_its_dialog_showed_and_can_be_undone(site):
    page, incident = site.page, site.open("invoices")
    page.get_by_role("button", name="Accept…").click()
    feed(site.settings, traffic(NOW, NOW + 20 * MINUTE, broken=("amount", "total")))
    site.refresh()
    expect(page.locator("#accept li")).to_contain_text(["amount"])
    site.press("Accept")
    expect(page.locator(".hero .badge")).to_have_text(["page"])
    expect(page.locator(".finding .badge")).to_have_text(["page", "page", "accepted"])
    expect_the_lead(page, "total")
    assert incident in site.paging()

    page.get_by_role("button", name="Accept…").click()
    site.press("Accept", "Our agents cope")
    expect(page.locator(".hero .badge")).to_have_text(["page", "accepted"])
    assert incident not in site.paging()

    expect(page.locator(".mute")).to_contain_text("2 changes accepted")
    site.press("Undo accept")
    expect(page.locator(".hero .badge")).to_have_text(["page"])
    expect_the_lead(page, "amount")
    assert incident in site.paging()

    page.get_by_role("link", name="Activity").click()
    expect(page.locator("#log li")).to_contain_text(
        ["undid an accept for invoices", "Our agents cope", "Amount"], ignore_case=True
    )
    page.locator("#log li").last.get_by_role("link", name="changed from number").click()
    assert page.url.endswith(incident)


def test_accept_is_refused_once_what_was_shown_has_gone(site):
    page, incident = site.page, site.open("invoices")
    page.get_by_role("button", name="Accept…").click()
    feed(site.settings, traffic(NOW, NOW + 2 * HOUR, broken=("total",)))
    page.locator("#accept .primary").click()
    expect(page.locator("#accept output")).to_contain_text("has changed since it was shown")
    assert incident in site.paging()


def test_a_refresh_moves_the_whole_page_off_a_field_that_healed(site):
    page = site.page
    site.open("invoices")
    expect_the_lead(page, "amount")
    callers = page.locator("#agents + .card").inner_text()
    page.get_by_text("All fields").focus()
    page.keyboard.press("Enter")
    feed(site.settings, traffic(NOW, NOW + 2 * HOUR, broken=("total",)))
    site.refresh()
    expect_the_lead(page, "total")
    expect(page.locator(".finding .badge")).to_have_text(["page", "page", "healed"])
    expect(page.locator("#schema > .diff")).to_contain_text("total")
    assert page.locator("#agents + .card").inner_text() != callers
    expect(page.locator("#all-fields table").first).to_be_visible()
    expect(page.get_by_text("All fields")).to_be_focused()


def test_a_mute_covers_a_wrapper_and_its_request_and_ranks_below_what_pages(site):
    page, incident = site.page, site.open(WIRE)
    assert site.open(WRAPPER) == incident
    assert incident in site.paging()
    site.mute()
    expect(page.locator(".hero .badge")).to_have_text(["page", "muted"])
    assert incident not in site.paging()

    page.goto("/")
    expect(page.locator(".open-incident .badge", has_text="muted")).to_have_count(1)
    expect(page.locator(".open-incident").last).to_contain_text("muted")
    page.get_by_role("searchbox").fill("muted")
    expect(page.locator(".open-incident")).to_have_count(1)
    expect(page.locator(".tools tbody tr")).to_have_count(2)
    page.locator(".tools").get_by_role("link", name=WIRE).click()
    site.press("Unmute")
    assert incident in site.paging()


def test_an_unmute_on_staging_leaves_production_muted(site):
    page, ids = site.page, {}
    for environment in ("production", "staging"):
        ids[environment] = site.open("orders", environment)
        site.mute()
    page.get_by_role("link", name="Activity").click()
    expect(page.locator(".mute")).to_contain_text(["muted in production", "muted in staging"])
    page.go_back()
    site.press("Unmute")
    assert [name for name, incident in ids.items() if incident in site.paging()] == ["staging"]

    page.goto("/tool?name=orders")
    expect(page.locator(".hero .tabs a")).to_have_text(["production page muted", "staging page"])
    expect(page.locator(".hero [aria-current]")).to_contain_text("staging")
    page.get_by_role("link", name="Activity").click()
    expect(page.locator("#log li")).to_contain_text(
        ["unmuted orders in staging", "muted orders in staging for 4 h", "muted orders in production for 4 h"]
    )


def test_one_button_on_a_phone_turns_the_shield_on_and_one_turns_it_off(site):
    def shielded():
        return [rule.tool for rule in Book(book.read(site.settings.data_dir)).rules(None)]

    site.page.set_viewport_size({"width": 375, "height": 667})
    site.open("invoices")
    expect(site.page.locator("#shield")).to_contain_text("number amount")
    expect(site.page.locator("#affected")).to_contain_text("15 reached an agent")
    assert site.page.evaluate("document.documentElement.scrollWidth") <= 375
    site.press("Turn the shield on")
    expect(site.page.locator("#shield")).to_contain_text("Up. It repairs")
    assert shielded() == ["invoices"]
    site.press("Turn the shield off")
    assert shielded() == []
    site.page.goto("/activity")
    expect(site.page.locator("main")).to_contain_text("turned the shield on for")
