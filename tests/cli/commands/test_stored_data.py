"""The commands that read, export, purge and back up stored data."""

import csv
import gzip
import json
import stat

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from tests.support.stored import START, calls, frame, incident, open_store, outcomes, query, status, window
from toolpulse.calls import WINDOW
from toolpulse.cli.app import build
from toolpulse.errors import ToolPulseError
from toolpulse.findings import Reach
from toolpulse.store.sqlite import counters, incidents, tools

ODD = "[red]crm\x1b[0m's"
FORMULA = '=SUM(1,2) "x"\nmore'


def invoke(folder, *arguments, input=None):
    given = [*map(str, arguments), "--data-dir", str(folder)]
    result = CliRunner().invoke(build(), given, input=input, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def fill(folder):
    def change(db):
        reach = [Reach("a type change", 13), Reach("a small shift", None)]
        tools.save(db, [status(calls=200, errors=2, calls_per_day=9600, fields=3, reach=reach)])
        tools.save(db, [status(ODD, state="learning", needs="149 more calls", calls=1, fields_dropped=7)])
        incidents.save(db, incident(onset=START + WINDOW, story="It broke.", sql="SELECT 1\nFROM calls"))
        incidents.save(db, incident("0ld", ODD, resolved_at=START + 60, resolution="healed"))
        counters.add(db, "overflow", 12, "tools")

    rows = []
    for at, kind in ((START, "number"), (START + WINDOW, "string")):
        rows += outcomes(at, "rank", "type", {kind: 100})
        rows += outcomes(at, "title", "type", {"string": 80})
        rows += outcomes(at, "title", "presence", {"present": 80, "absent": 20})
        rows += outcomes(at, "title", "length", {"16": 40, "32": 40})
    windows = [
        window(START, calls=100, schema={"type": "object"}),
        window(START + WINDOW, calls=100, empties=30),
    ]
    with open_store(folder) as store:
        store.commit({"calls": calls(4), "windows": frame("windows", windows)}, change)
        store.commit({"calls": calls(1, ODD, START + 9, error=FORMULA), "outcomes": frame("outcomes", rows)})
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize(
    "command", [["tools"], ["incidents"], ["schema", "x"], ["diff", "x"], ["sql", "FROM calls"]]
)
def test_a_folder_without_data_is_explained_and_not_created(tmp_path, command):
    assert "has no data yet" in invoke(tmp_path / "none", *command)
    assert json.loads(invoke(tmp_path / "none", *command, "--json")) == []
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("command", [["tools"], ["schema"], ["diff"], ["purge"], ["incidents", "--tool"]])
def test_a_mistyped_tool_gets_a_suggestion(folder, command):
    with pytest.raises(ToolPulseError, match="Did you mean 'search'"):
        invoke(folder, *command, "Serach")


def test_tools_shows_state_needs_reach_and_losses(folder):
    shown = " ".join(invoke(folder, "tools").split())
    assert "search watching page 200 9,600 1.0% 0% 0% 2026-05-20 00:00:00Z" in shown
    assert r"[red]crm\x1b[0m's learning" in shown
    for expected in ("needs 149 more calls", "a type change about 13 s", "(tools): 12", "7 sightings"):
        assert expected in shown
    (document,) = json.loads(invoke(folder, "tools", "search", "--json"))
    assert (document["calls"], document["open_incidents"]) == (200, ["a1b2c3"])


def test_incidents_lists_the_open_ones_unless_asked_for_all(folder):
    assert [i["id"] for i in json.loads(invoke(folder, "incidents", "--json"))] == ["a1b2c3"]
    assert [i["id"] for i in json.loads(invoke(folder, "incidents", "--all", "--json"))] == ["a1b2c3", "0ld"]
    assert "0ld page healed" in " ".join(invoke(folder, "incidents", "--all", "--tool", ODD).split())


def test_one_incident_is_told_in_full(folder):
    shown = invoke(folder, "incidents", "a1")
    assert "  SELECT 1\n  FROM calls\n" in shown
    assert "It broke." in shown
    assert (
        "Before number After string Share 100% of 12 calls (baseline 0%) Onset 2026-05-20 00:15:00Z, "
        "detected 2026-05-20 00:15:13Z Agents researcher"
    ) in " ".join(shown.split())


def test_schema_shows_each_field(folder):
    assert invoke(folder, "schema", "search").splitlines()[:5] == [
        "search: 200 calls, 2026-05-20 00:00:00Z to 2026-05-20 00:30:00Z",
        "",
        "Response  Type                    Present  Usual values (ranges are rough)",
        "rank      number 50%, string 50%     100%",
        "title     string                      80%  16 to 45 characters",
    ]
    document = json.loads(invoke(folder, "schema", "search", "--until", "2026-05-20T00:15", "--json"))
    assert document["schemas"]["response"]["type"] == "object"
    assert document["fields"][0]["shares"] == {"type": {"number": 1}}
    with pytest.raises(ToolPulseError, match="no calls in that range"):
        invoke(folder, "schema", "search", "--since", "2027-01-01")


@pytest.mark.parametrize("arguments", [["search"], ["--incident", "a1"]])
def test_diff_names_the_field_and_the_rates(folder, arguments):
    shown = " ".join(invoke(folder, "diff", *arguments).split())
    assert "After type response rank number string Rate" in shown
    assert "Empty answers 0% 30%" in shown
    assert json.loads(invoke(folder, "diff", *arguments, "--json"))["incident"] == "a1b2c3"


def test_sql_prints_a_table_or_json(folder):
    counts = "SELECT tool, count(*) AS n FROM calls GROUP BY 1 ORDER BY 2"
    assert invoke(folder, "sql", counts).splitlines()[1:] == [r"[red]crm\x1b[0m's  1", "search             4"]
    from_input = invoke(folder, "sql", "-", "--json", input=f"\ufeff{counts};\r\n")
    assert json.loads(from_input) == [{"tool": ODD, "n": 1}, {"tool": "search", "n": 4}]
    assert json.loads(invoke(folder, "sql", "FROM calls LIMIT 0", "--json")) == []


def test_export_writes_each_format(folder, tmp_path):
    for name in ("calls.parquet", "calls.csv", "calls.jsonl.gz"):
        invoke(folder, "export", tmp_path / name, "--since", "2026-05-20T00:00:02")
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    assert pq.read_table(tmp_path / "calls.parquet")["error"].to_pylist() == [None, None, FORMULA]
    lines = [
        json.loads(line) for line in gzip.decompress((tmp_path / "calls.jsonl.gz").read_bytes()).splitlines()
    ]
    assert (lines[0]["time"], lines[2]["error"]) == ("2026-05-20T00:00:02.000000+00:00", FORMULA)
    with (tmp_path / "calls.csv").open(newline="") as file:
        assert [row["error"] for row in csv.DictReader(file)] == ["", "", f"'{FORMULA}"]
    assert json.loads(invoke(folder, "export", "-", "--tool", ODD))["failed"] is True


@pytest.mark.parametrize(
    ("name", "message"),
    [("taken.csv", "--force"), ("calls.xlsx", "--format"), ("no/calls.csv", "Cannot write")],
)
def test_export_refuses_a_bad_target(folder, tmp_path, name, message):
    (tmp_path / "taken.csv").write_text("mine")
    with pytest.raises(ToolPulseError, match=message):
        invoke(folder, "export", tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_purge_needs_a_selection_and_consent(tmp_path):
    fill(tmp_path)
    with pytest.raises(ToolPulseError, match="Say what to purge"):
        invoke(tmp_path, "purge", "--yes")
    with pytest.raises(ToolPulseError, match=r"would delete 4 calls.*--yes"):
        invoke(tmp_path, "purge", "search")
    assert invoke(tmp_path, "purge", "search", "--yes").startswith("Deleted 4 calls, 0 examples, 1 incident ")
    assert invoke(tmp_path, "purge", "search", "--yes").startswith("Deleted 0 calls")
    assert query(tmp_path, "SELECT tool FROM calls") == [(ODD,)]


def test_a_restored_backup_answers_as_the_original_does(folder, tmp_path):
    assert invoke(folder, "backup", tmp_path / "b.tar").startswith("Saved 5 calls")
    assert invoke(tmp_path / "new", "restore", tmp_path / "b.tar").startswith("Restored 5 calls")
    for command in (["tools"], ["diff", "search"], ["sql", "FROM calls ORDER BY id"]):
        assert invoke(tmp_path / "new", *command) == invoke(folder, *command)
