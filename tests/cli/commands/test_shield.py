"""`toolpulse shield` and `toolpulse affected`, on a text tool and a JSON one."""

import csv
import io
import json
import shutil

import pytest

from tests.support.commands import toolpulse
from tests.support.histories import write_log
from tests.support.sessions import listing, record, sessions
from toolpulse.errors import ToolPulseError
from toolpulse.shield import book

REFUSAL = "Sorry, the daily allowance is spent."


def quoted(rng, asked):
    return record(rng, asked) | {"id": str(rng.randrange(999))}


TEXTS = sessions(listing, 50, {30: lambda *_: REFUSAL, 46: listing}, agent="=helper")
RECORDS = sessions(record, 45, {30: quoted})


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shield")
    for name, calls in {"search": TEXTS, "lookup": RECORDS}.items():
        for call in calls:
            call.tool = name
        toolpulse("replay", write_log(folder / f"{name}.jsonl", calls), "--data-dir", folder / name)
    return folder


def command(folder, name, *words):
    [incident] = json.loads(toolpulse("incidents", "--all", "--json", "--data-dir", folder).stdout)
    return toolpulse(name, incident["id"], *words, "--data-dir", folder).stdout


def test_exactly_the_refused_calls_of_a_text_tool_are_listed(stored):
    refused = [call.session for call in TEXTS if call.response == REFUSAL]
    listed = json.loads(command(stored / "search", "affected", "--json"))
    assert [call["session"] for call in listed["calls"]] == refused
    assert (listed["totals"]["sessions"], listed["totals"]["first"]) == (16, listed["calls"][0]["time"])
    table = list(csv.DictReader(io.StringIO(command(stored / "search", "affected", "--csv"))))
    assert [(row["session"], row["agent"]) for row in table] == [(session, "'=helper") for session in refused]
    assert f"{len(refused)} reached an agent" in command(stored / "search", "affected")


def test_the_rule_is_shown_and_switched_with_no_monitor_running(stored, tmp_path):
    folder = shutil.copytree(stored / "lookup", tmp_path / "data")
    shown = command(folder, "shield")
    assert "rule:   number id" in shown and 'before: {"id": "' in shown
    assert book.read(folder) == b""
    assert "Up. It repairs" in command(folder, "shield", "--on", "--reason", "until the deploy")
    assert b"number id" in book.read(folder)
    assert json.loads(command(folder, "shield", "--off", "--json"))["shield"]["mode"] == "off"
    assert book.read(folder) == b""
    logged = toolpulse(
        "sql", "SELECT action, reason FROM actions ORDER BY id", "--json", "--data-dir", folder
    )
    assert [[*row.values()] for row in json.loads(logged.stdout)] == [
        ["shield_on", "until the deploy"],
        ["shield_off", ""],
    ]
    with pytest.raises(ToolPulseError, match="not a rule"):
        command(folder, "shield", "--rule", "round id")
