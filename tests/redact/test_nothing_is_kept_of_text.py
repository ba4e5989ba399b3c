"""The same for answers that are text, whose fields, labels and short replies are stored too."""

import json
import time
from functools import partial

import pytest

from tests.support.demo import rows
from tests.support.planting import IN_TRANSIT, TEXTS, Planted
from tests.support.searching import everything, leaks
from tests.support.texts import WRITERS
from toolpulse.config import Settings
from toolpulse.demo.pagerduty import PagerDutyStandIn
from toolpulse.monitor.replay import replay

LEARNED, BROKEN, GAP = 160, 12, 600
SENT = [*IN_TRANSIT, "argument"]


def records(planted, n, rank):
    command = list(TEXTS)[n % len(TEXTS)]
    return [
        {
            "rank": rank,
            "password": planted["column"],
            "label": label,
            "value": value,
            "echo": planted[SENT[n % len(SENT)]],
            "note": "ran " + TEXTS[command].format(planted[command]),
        }
        for label, value in [("password", planted["pair"]), ("status", "open")]
    ]


def fields_change(write, planted, n, broken):
    return write(records(planted, n, f"#{n}" if broken else n))


def reply_takes_over(write, planted, n, broken):
    """The reply is short enough to be quoted in the page."""
    if broken:
        return write([{"user": "ops", "password": planted["column"]}, {"user": "app", "password": "none"}])
    return f"Tide {n} rose by {n % 7} feet. " * 30


def within_json(planted, n, broken):
    users = [{"password": planted["column"], "user": user} for user in ("ops", "app")]
    answer = {name: write(users) for name, (write, _) in WRITERS.items()}
    table = {"columns": ["user", "password"], "rows": [["ops", f"{planted['cell']}{n}"]]}
    return answer | {"table": table, "rank": str(n) if broken else n}


def error_text_takes_over(planted, n, broken):
    if broken:
        return "Error: {argument} and {bearer} may not mysql -uroot -p{mysql} app".format_map(planted)
    return f"Tide {n} rose by {n % 7} feet. " * 30


def labels_change(planted, n, broken):
    """Its headings, labels and keys are what it was sent."""
    lines = [f"# {planted['argument']}", f"{planted['bearer']}: yes", f"{planted['parameter']}=1"]
    return "\n".join([f"Tide {n} rose by {n % 7} feet. " * 30, *lines])


TOOLS = {
    **{f"{name} fields": partial(fields_change, write) for name, (write, _) in WRITERS.items()},
    **{f"{name} reply": partial(reply_takes_over, write) for name, (write, _) in WRITERS.items()},
    "within JSON": within_json,
    "error text": error_text_takes_over,
    "labels": labels_change,
}


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder, start = tmp_path_factory.mktemp("texts"), time.time() - (LEARNED + BROKEN) * GAP
    secrets = {tool: (Planted(f"before {tool}"), Planted(f"after {tool}")) for tool in TOOLS}
    with (folder / "log").open("w") as log:
        for n in range(LEARNED + BROKEN):
            for tool, answer in TOOLS.items():
                planted = secrets[tool][n >= LEARNED]
                call = {"time": start + n * GAP, "session": f"s{n}", "tool": tool}
                call |= {"url": f"https://log.example/?{planted.query()}", "headers": planted.headers()}
                call |= {"request": {"q": f"q{n}", "password": planted["argument"]}}
                print(json.dumps(call | {"response": answer(planted, n, n >= LEARNED)}), file=log)
    with PagerDutyStandIn() as pagerduty:
        settings = Settings(data_dir=folder / "data", alerts={"pagerduty": pagerduty.settings})
        replay(settings, [folder / "log"], sends=True)
    found = rows(settings.data_dir, "SELECT DISTINCT tool FROM findings")
    return secrets, everything(settings), {tool for (tool,) in found}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_change_in_a_text_is_told_without_a_secret(replayed, tool):
    secrets, places, changed = replayed
    found = {
        (position, place.split()[0].rpartition("/data/")[2])
        for planted in secrets[tool]
        for position, secret in planted.items()
        for _, place in leaks([secret], places)
    }
    assert found == set()
    assert tool in changed or tool == "labels"
