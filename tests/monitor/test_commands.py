"""Replay, and the commands that act on what it found, as a user runs them."""

import json
import shutil
from copy import deepcopy
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from benchmarks.simulation import changed, each_item, set_field
from tests.support.histories import ONSET, after, before, healthy, write_log
from toolpulse.calls import HOUR
from toolpulse.cli.app import build
from toolpulse.errors import ToolPulseError

CALLS = changed(healthy(per_day=600), set_field("position", str), ONSET)
CONTRACT = {"properties": {"items": {"items": {"properties": {"position": {"type": "integer"}}}}}}


class User:
    def __init__(self, folder):
        self.folder = folder

    def run(self, *words, data="data", code=0):
        result = CliRunner().invoke(build(), [*map(str, words), "--data-dir", str(self.folder / data)])
        if isinstance(result.exception, ToolPulseError):
            assert code == 2, result.exception
            return str(result.exception)
        assert result.exit_code == code, (result.output, result.exception)
        return result.stdout

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options))

    def replay(self, calls, **options):
        return self.json("replay", self.log(calls), **options)

    def log(self, calls):
        return write_log(self.folder / "calls.jsonl", calls)

    def pages(self, **options):
        return [i for i in self.json("incidents", "--all", **options) if i["paged_at"]]

    def configure(self, text):
        (self.folder / "toolpulse.toml").write_text(text)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        User(folder).replay(before(CALLS, ONSET))
    return folder / "data"


@pytest.fixture
def user(tmp_path, monkeypatch, learned):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(learned, tmp_path / "data")
    return User(tmp_path)


def test_a_replay_in_two_parts_pages_as_one_does_and_a_third_adds_nothing(user):
    user.replay(after(CALLS, ONSET))
    assert user.replay(CALLS, data="whole")["counts"] == {}
    [page], [same] = user.pages(), user.pages(data="whole")
    assert (page["id"], page["paged_at"], page["story"]) == (same["id"], same["paged_at"], same["story"])
    assert user.replay(CALLS)["already_stored"] == len(CALLS)
    for view, total in (("calls", "count(*)"), ("windows", "sum(calls)")):
        assert user.json("sql", f"SELECT {total} AS n FROM {view}") == [{"n": len(CALLS)}]
    assert {row["outcome"] for row in user.json("sql", page["sql"])} == {"number", "string"}


def test_a_bad_line_is_reported_and_the_rest_loads(user):
    log = user.log(CALLS[:3])
    log.write_text(log.read_text() + "{oops\n")
    result = user.json("replay", log, data="new")
    assert (result["calls"], result["problems"]) == (3, 1)


def test_a_new_tool_says_what_it_needs_and_a_known_one_what_it_can_detect(user):
    user.replay(CALLS[:40], data="new")
    [new], [known] = user.json("tools", data="new"), user.json("tools")
    assert new["state"] == "learning"
    assert "more sessions" in new["needs"]
    assert (known["state"], len(known["reach"])) == ("watching", 5)


def test_accept_resolves_at_once_is_recorded_and_holds(user):
    user.replay(after(CALLS, ONSET, ONSET + 2 * HOUR))
    [page] = user.pages()
    user.run("accept", page["id"][:6], "--reason", "planned")
    assert user.json("incidents") == []
    assert user.json("sql", "SELECT action, reason FROM actions") == [
        {"action": "accept", "reason": "planned"}
    ]
    assert "already ended" in user.run("accept", page["id"], code=2)
    assert "No incident or finding" in user.run("accept", "zzz", code=2)
    user.replay(CALLS)
    assert [page["resolution"] for page in user.pages()] == ["accepted"]


def test_accepting_one_finding_leaves_the_others(user):
    user.replay(changed(after(CALLS, ONSET), set_field("listed", len), ONSET))
    first, second = user.pages()[0]["findings"]
    user.run("accept", first["id"])
    [incident] = user.json("incidents")
    assert [f["id"] for f in incident["findings"] if not f["ended_at"]] == [second["id"]]


def test_a_mute_needs_a_reason_and_holds_until_it_is_ended(user):
    assert "needs a reason" in user.run("mute", "catalogue", code=2)
    assert "Did you mean" in user.run("mute", "catalog", "--reason", "x", code=2)
    user.run("mute", "catalogue", "--field", "items", "--for", "2h", "--reason", "migration")
    assert [mute["reason"] for mute in user.json("mute")] == ["migration"]
    user.replay(CALLS)
    assert user.pages() == []
    user.run("unmute", "catalogue")
    assert (len(user.pages()), user.json("mute")) == (1, [])


def test_an_export_is_stable_leaves_out_a_break_and_protects_from_the_first_calls(user):
    user.replay(
        changed(after(CALLS, ONSET), each_item(lambda item: item.update(cost=item.pop("price"))), ONSET)
    )
    [written] = user.json("baseline", "export")
    text = (user.folder / written["file"]).read_text()
    user.run("baseline", "export", "catalogue")
    assert (user.folder / "baselines/catalogue.baseline.json").read_text() == text
    fields = json.loads(text)["response"]
    assert list(fields) == sorted(fields)
    assert fields["items[*].position"]["types"] == {"number": 1}
    assert "items[*].cost" not in fields
    user.replay(after(CALLS, ONSET)[:4], data="new")
    assert user.pages(data="new")[0]["findings"][0]["field"] == "items[*].position"
    user.replay(healthy(per_day=600, seed=2, days=1), data="well")
    assert (user.pages(data="well"), user.json("tools", data="well")[0]["state"]) == ([], "pinned")


@pytest.mark.parametrize("place", [300, -1])
def test_a_field_seen_once_is_exported_as_optional(user, place):
    calls = deepcopy(before(CALLS, ONSET))
    [call for call in calls if not call.failed][place].response["note"] = "once"
    user.replay(calls)
    user.run("baseline", "export")
    user.run("check", user.log(calls))
    user.replay(calls, data="new")
    assert user.pages(data="new") == []


def test_an_export_right_after_an_accept_allows_the_new_form(user):
    calls = before(CALLS, ONSET) + after(CALLS, ONSET)[:30]
    user.replay(calls)
    user.run("accept", user.pages()[0]["id"])
    user.run("baseline", "export")
    user.run("check", user.log(calls))
    user.replay(after(CALLS, ONSET), data="new")
    assert user.pages(data="new") == []


def test_check_tells_of_lines_and_baselines_that_it_could_not_use(user, caplog):
    user.replay(before(CALLS, ONSET))
    user.run("baseline", "export")
    (user.folder / "baselines/other.baseline (1).json").write_text('{"toolpulse_baseline": 1}')
    log = user.log(CALLS[:20])
    log.write_text(log.read_text() + "\n{cut\n")
    user.run("check", log, "--junit", "report.xml", code=2)
    assert len(list(ElementTree.parse(user.folder / "report.xml").iter("error"))) == 1
    assert "other.baseline (1).json is not used" in caplog.text


def test_on_call_can_look_and_bypass_while_the_settings_have_a_mistake(user):
    user.replay(CALLS)
    user.configure('[tools.catalogue]\nseverity = "warn"')
    assert len(user.pages()) == 1
    assert "bypass is on" in user.run("bypass", "on")


def test_check_passes_fails_and_writes_junit(user):
    assert "Nothing was checked" in user.run("check", user.log(CALLS[:50]), code=2)
    user.run("baseline", "export")
    assert user.json("check", user.log(CALLS[:200]))[0]["result"] == "passed"
    log = user.log(after(CALLS, ONSET)[:1])
    user.run("check", log, "--junit", "out/report.xml", code=1)
    [failure] = ElementTree.parse(user.folder / "out/report.xml").iter("failure")
    assert failure.get("message").startswith("response items[*].position: string, not number")
    user.configure('[tools.catalogue]\nreads = ["items[*].name"]')
    assert "warning: response items[*].position" in user.run("check", log)


@pytest.mark.parametrize("setting", ['contract = "answer.json"', 'model = "models.py:Page"'])
def test_a_contract_pages_on_the_first_violation_and_fails_a_check(user, setting):
    (user.folder / "answer.json").write_text("\ufeff" + json.dumps(CONTRACT))
    (user.folder / "models.py").write_text(
        "from pydantic import BaseModel\n"
        "class Item(BaseModel):\n    position: int\n"
        "class Page(BaseModel):\n    items: list[Item]\n"
    )
    user.configure(f"[tools.catalogue]\n{setting}")
    good, bad = before(CALLS, ONSET), after(CALLS, ONSET)[:1]
    user.replay([*good[-20:], *bad, *after(healthy(per_day=600), ONSET + HOUR)], data="new")
    [page] = user.pages(data="new")
    assert [(f["kind"], f["field"]) for f in page["findings"]] == [("contract", "items[*].position")]
    assert page["resolution"] == "healed"
    assert user.json("check", user.log(bad), code=1)[0]["violations"][0]["against"] == "contract"


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('{"toolpulse_baseline": 1,\n "tool": }', "line 2, column 10"),
        ('{"toolpulse_baseline": 2, "tool": "t", "calls": 5}', "at toolpulse_baseline"),
        (
            '{"toolpulse_baseline": 1, "tool": "t", "calls": 5, '
            '"response": {"a": {"calls": 5, "types": {"int": 1}}}}',
            "at response > a > types > int",
        ),
    ],
)
def test_a_bad_baseline_names_the_file_and_the_place(user, text, place):
    (user.folder / "baselines").mkdir()
    (user.folder / "baselines/t.baseline.json").write_text(text)
    assert f"t.baseline.json: {place}" in user.run("replay", user.log(CALLS[:1]), code=2)


def test_backtest_shows_both_what_would_go_and_what_was_ignored(user):
    user.configure('[tools.catalogue.fields]\n"items[*].listed" = "ignore"')
    user.replay(changed(after(CALLS, ONSET), set_field("listed", len), ONSET + 4 * HOUR))
    assert [comparison["change"] for comparison in user.json("backtest")] == ["same"]
    user.configure('[tools.catalogue.fields]\n"items[*].position" = "warning"')
    assert [comparison["change"] for comparison in user.json("backtest")] == ["quieter", "louder"]
    assert "1 page with these settings, against 1 raised" in user.run("backtest")
    assert len(user.pages()) == 1


def test_purging_a_tool_leaves_nothing_that_was_learned_of_it(user):
    user.replay(after(CALLS, ONSET))
    user.run("purge", "catalogue", "--yes")
    assert user.json("tools") == user.json("incidents", "--all") == user.json("backtest") == []
    user.replay(after(CALLS, ONSET))
    assert (user.json("tools")[0]["calls"], user.pages()) == (len(after(CALLS, ONSET)), [])


def test_an_undone_accept_reopens_the_incident_and_unlearns_the_change(user):
    user.replay(after(CALLS, ONSET, ONSET + HOUR))
    [page] = user.pages()
    assert "Nothing of" in user.run("accept", page["id"], "--undo", code=2)
    user.run("accept", page["id"])
    user.replay(after(CALLS, ONSET + HOUR, ONSET + 5 * HOUR))
    assert "Reopened for catalogue" in user.run("accept", page["id"], "--undo")
    assert [incident["id"] for incident in user.json("incidents")] == [page["id"]]
    [written] = user.json("baseline", "export", "--output", "elsewhere")
    exported = json.loads((user.folder / written["file"]).read_text())
    assert exported["response"]["items[*].position"]["types"] == {"number": 1}
    user.replay(after(healthy(per_day=600), ONSET + 5 * HOUR))
    assert [page["resolution"] for page in user.pages()] == ["healed"]


def test_an_unmute_of_one_environment_leaves_the_other_muted(user):
    for environment in ("staging", "default"):
        user.run("mute", "catalogue", "--environment", environment, "--reason", "migration")
    user.replay(CALLS)
    user.run("unmute", "catalogue", "--environment", "staging")
    assert ([mute["environment"] for mute in user.json("mute")], user.pages()) == (["default"], [])


def test_an_export_in_a_tools_first_window_calls_no_argument_new(user):
    first = after(healthy(per_day=600), ONSET - 200)[:3]
    user.replay(first, data="new")
    user.run("baseline", "export", data="new")
    user.replay(after(CALLS, first[-1].time + 1, ONSET + HOUR), data="other")
    [page] = user.pages(data="other")
    assert (page["origin"], {finding["side"] for finding in page["findings"]}) == ("tool", {"response"})


def test_an_export_works_while_any_tool_has_a_contract(user):
    (user.folder / "answer.json").write_text(json.dumps(CONTRACT))
    user.replay([replace(call, tool="other") for call in before(CALLS, ONSET)[-20:]])
    user.configure('[tools.other]\ncontract = "answer.json"')
    assert len(user.json("baseline", "export", "catalogue")) == 1
    assert len(user.json("baseline", "export")) == 2


def test_a_misspelled_kind_fails_the_check_but_stops_no_monitor(user, caplog):
    user.configure('[tools.catalogue]\nkinds = { latncy = "page" }')
    assert "Did you mean 'latency'?" in user.run("config", "check", code=2)
    user.replay(CALLS[:1])
    assert "latncy" in caplog.text


def test_exporting_one_tool_needs_no_contract_of_another(user):
    (user.folder / "answer.json").write_text(json.dumps(CONTRACT))
    user.configure('[tools."*"]\ncontract = "answer.json"')
    assert len(user.json("baseline", "export")) == 1
