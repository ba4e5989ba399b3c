"""A tool's page promises only what the monitor would raise, and names the rules that are in force."""

import json

import pytest

from tests.support.dashboard import ONSET
from tests.support.markup import by_id, page_of, table, text, texts
from tests.support.web import served
from toolpulse.calls import DAY, HOUR, MINUTE, Call
from toolpulse.config import Settings
from toolpulse.monitor.baselines import learned_pins, write_pin
from toolpulse.monitor.monitor import open_monitor

TYPE, ERRORS, VALUES = "A type change on every call", "Errors on 30% of calls", "A large shift in values"


def feed(settings, since, until, every=8 * MINUTE, price=int):
    with open_monitor(settings, sends=False) as monitor:
        monitor.ingest(
            [
                Call(
                    id=str(at),
                    source="log",
                    tool="shop",
                    time=at,
                    request={"n": at},
                    response={"price": price(at % 97)},
                )
                for at in range(int(ONSET + since), int(ONSET + until), every)
            ]
        )
        monitor.commit()


def page_with(folder, **rule):
    """Once a monitor has started with these settings, and before it has seen another call."""
    settings = Settings(data_dir=folder / "data", tools={"sh*": rule}, detection={"baselines": folder})
    feed(settings, 0, 0)
    with served(settings) as client:
        return page_of(client, "/tool", name="shop"), page_of(client, "/")


def promised(page):
    return [change for change, _ in table(by_id(page, "reach"))]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cover")
    feed(Settings(data_dir=folder / "data"), -2 * DAY, 0)
    return folder


def test_what_the_settings_ignore_is_not_promised(learned):
    assert {TYPE, ERRORS, VALUES} <= set(promised(page_with(learned)[0]))

    page, overview = page_with(learned, ignore=True)
    assert (promised(page), texts(page, "badge")) == ([], ["ignored"])
    assert "0 tools watched, 1 ignored" in text(overview)

    page, _ = page_with(
        learned, kinds={"type": "ignore"}, severity="warning", shadow=True, fields={"x": "notice"}
    )
    assert {TYPE, ERRORS} & set(promised(page)) == {ERRORS}
    assert [text(line) for line in by_id(page, "in-force")] == [
        "It is in shadow mode, so its incidents are recorded and never sent.",
        "No finding is louder than a warning, so it never pages.",
        "Findings of the kind type are ignored.",
        "Findings on x are notices.",
    ]


def test_a_pinned_tool_in_its_first_day_is_promised_its_shape_and_not_its_values(learned, tmp_path):
    write_pin(*learned_pins(Settings(data_dir=learned / "data"), None, None), tmp_path)
    settings = Settings(data_dir=tmp_path / "data", detection={"baselines": tmp_path})
    feed(settings, 0, 3 * HOUR, MINUTE)
    page, _ = page_with(tmp_path)
    assert {TYPE, ERRORS, VALUES} & set(promised(page)) == {TYPE, ERRORS}
    assert "pinned baseline" in text(by_id(page, "in-force"))
    feed(settings, 3 * HOUR, 3.25 * HOUR, MINUTE, price=str)
    assert texts(page_with(tmp_path)[0], "badge")[0] == "page"


def test_a_contract_is_named_while_the_tool_still_learns(tmp_path):
    (contract := tmp_path / "shop.json").write_text(json.dumps({"required": ["price"]}))
    settings = Settings(data_dir=tmp_path / "data", tools={"shop": {"contract": contract}})
    feed(settings, 0, HOUR)
    page, _ = page_with(tmp_path, contract=contract)
    assert "Its contract is already in force" in text(page)
    assert f"must meet the contract {contract}" in text(by_id(page, "in-force"))
