"""These open `toolpulse.duckdb` as any DuckDB client would, with no ToolPulse code in between."""

import re
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from tests.support.programs import AGENT_PYTHON, missing
from tests.support.stored import START, calls, frame, incident, open_store, outcomes, query, status, window
from toolpulse.calls import HOUR
from toolpulse.store import store as store_module
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import actions, aliases, incidents, tools


def shell(folder):
    return duckdb.connect(folder / "toolpulse.duckdb", read_only=True)


def test_an_open_shell_blocks_nothing_and_sees_new_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store(Path("data")):
        pass
    monkeypatch.chdir("/")
    both = "SELECT (SELECT count(*) FROM calls), (SELECT count(*) FROM findings)"
    with shell(tmp_path / "data") as duck, open_store(tmp_path / "data") as store:
        for i in range(3):
            assert duck.execute(both).fetchone() == (2 * i, i)
            saved = incident(str(i))
            store.commit({"calls": calls(2, start=START + 2 * i)}, lambda db, s=saved: incidents.save(db, s))


def test_a_shell_never_sees_a_row_twice_or_misses_one_during_compaction(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "GRACE_SECONDS", 3600)
    committed, answers, done = [0], [], threading.Event()

    def read(duck):
        while not done.is_set():
            floor = committed[0]
            answers.append(
                (floor, *duck.execute("SELECT count(*), count(DISTINCT id) FROM calls").fetchone())
            )

    with open_store(tmp_path) as store, shell(tmp_path) as duck, ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read, duck)
        try:
            while (len(answers) < 25 or committed[0] < 200) and not reading.done():
                store.commit({"calls": calls(10, start=START + committed[0])})
                committed[0] += 10
                store.maintain(time.time() + 2 * HOUR)
        finally:
            done.set()
        reading.result()
    assert [answer for answer in answers if not answer[0] <= answer[1] == answer[2]] == []


def test_a_query_that_began_before_a_compaction_keeps_to_the_old_files(tmp_path):
    with open_store(tmp_path) as store, shell(tmp_path) as duck:
        store.commit({"calls": calls(2)})
        store.commit({"calls": calls(2, start=START + 2)})
        duck.execute("BEGIN; SELECT now()::VARCHAR")
        store.maintain(time.time() + 2 * HOUR)
        assert duck.execute("SELECT count(*) FROM calls").fetchone() == (4,)


def test_a_query_is_repeated_when_compaction_removes_a_file_beneath_it(tmp_path):
    attempts = []

    def work(duck):
        listed = [str(path) for path in tmp_path.glob("tables/calls/2*/*.parquet")]
        if not attempts:
            with open_store(tmp_path) as store:
                store.maintain(time.time() + 2 * HOUR)
        attempts.append(len(listed))
        return duck.execute("SELECT count(*) FROM read_parquet(?)", [listed]).fetchone()

    with open_store(tmp_path) as store:
        store.commit({"calls": calls(2)})
        store.commit({"calls": calls(2, start=START + 2)})
    with Reader(tmp_path) as reader:
        assert reader.run(work) == (4,)
    assert attempts == [2, 1]


@pytest.mark.parametrize("name", ["moved", "it's [odd]* tool=x", "données"])
def test_the_views_follow_a_moved_folder(tmp_path, name):
    with open_store(tmp_path / "first") as store:
        store.commit({"calls": calls(3)})
    shutil.move(tmp_path / "first", tmp_path / name)
    assert query(tmp_path / name, "SELECT tool, count(*) FROM calls GROUP BY 1") == [("search", 3)]
    with shell(tmp_path / name) as duck:
        assert duck.execute("SELECT count(*) FROM calls").fetchone() == (3,)


@pytest.mark.parametrize(
    "part", ["toolpulse.duckdb", "published/files.jsonl", "tables/calls/empty/columns.parquet"]
)
@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: path.write_text("junk" * 9)], ids=["gone", "junk"]
)
def test_disposable_files_are_rebuilt(tmp_path, part, harm):
    with open_store(tmp_path) as store:
        store.commit({"calls": calls(3)})
    harm(tmp_path / part)
    assert query(tmp_path, "SELECT count(*) FROM calls") == [(3,)]


def test_failed_means_an_error_or_a_status_from_400(tmp_path):
    cases = [{"status": None}, {"status": 399}, {"status": 400}, {"status": None, "error": "timeout"}]
    with open_store(tmp_path) as store:
        for i, case in enumerate(cases):
            store.commit({"calls": calls(1, start=START + i, **case)})
    assert query(tmp_path, "SELECT list(failed ORDER BY time) FROM calls") == [([False, False, True, True],)]


def test_views_show_rows_under_todays_names(tmp_path):
    def rename(db):
        aliases.add_field(db, "/u/17", "default", "response", "p.x", "p.*")
        aliases.add_tool(db, "/u/17", "/u/{id}")
        incidents.save(db, incident(tool="/u/17"))

    with open_store(tmp_path) as store:
        for tool, path in (("/u/17", "p.x"), ("/u/{id}", "p.*")):
            counts = frame("outcomes", outcomes(START, path, "type", {"number": 2}, tool))
            windows = frame("windows", [window(START, tool)])
            store.commit({"calls": calls(2, tool), "windows": windows, "outcomes": counts})
        store.commit({}, rename)
    assert query(tmp_path, "SELECT count(*) FROM calls WHERE tool = '/u/{id}'") == [(4,)]
    assert query(tmp_path, "SELECT tool, calls FROM windows") == [("/u/{id}", 20)]
    assert query(tmp_path, "SELECT tool, field, types FROM fields") == [("/u/{id}", "p.*", {"number": 4})]
    assert query(tmp_path, "SELECT tool FROM findings") == [("/u/{id}",)]


def test_fields_gathers_each_aspect(tmp_path):
    rows = (
        outcomes(START, "score", "type", {"number": 6, "null": 2})
        + outcomes(START, "score", "presence", {"present": 8, "absent": 2})
        + outcomes(START, "score", "number", {"2": 3, "-1.41": 1, "0": 2})
    )
    with open_store(tmp_path) as store:
        store.commit({"outcomes": frame("outcomes", rows)})
    assert query(tmp_path, "SELECT calls, absent, null_share, number_bins, formats FROM fields") == [
        (8, 2, 0.25, {-1.41: 1, 0: 2, 2: 3}, None)
    ]


def test_state_written_without_a_monitor_reaches_the_views(tmp_path):
    with open_store(tmp_path) as store:
        tools.save(store.db, [status()])
        actions.append(store.db, "mute", actor="ops", detail={"field": "rank"})
        assert query(tmp_path, "SELECT state, detail->>'field' FROM tools, actions") == [("watching", "rank")]


def test_every_view_and_column_is_documented(tmp_path):
    page = (Path(__file__).parents[3] / "docs/sql.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", page, re.DOTALL | re.MULTILINE))
    columns = query(tmp_path, "SELECT table_name, column_name FROM duckdb_columns() WHERE NOT internal")
    assert len(columns) > 100
    assert [(view, name) for view, name in columns if f"`{name}`" not in sections.get(view, "")] == []
    for example in re.findall(r"```sql\n(.*?)```", page, re.DOTALL):
        query(tmp_path, example)


def test_duckdb_1_4_0_reads_every_view_of_an_upgraded_folder(tmp_path):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    script = """
import duckdb, sys
assert duckdb.__version__ == "1.4.0"
shell = duckdb.connect(sys.argv[1], read_only=True)
for (view,) in shell.execute("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall():
    shell.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {view}").fetchall()
print(shell.execute("SELECT tool, count(*) FROM calls GROUP BY tool").fetchall())
"""
    with open_store(tmp_path) as store:
        store.commit({"calls": calls(3)}, lambda db: aliases.add_tool(db, "search", "find"))
    with duckdb.connect(tmp_path / "toolpulse.duckdb") as earlier_release:
        earlier_release.execute("CREATE OR REPLACE VIEW calls AS SELECT 'gone' AS tool")
    (tmp_path / "published/views.sha256").write_text("the views of an earlier release")
    with open_store(tmp_path):
        pass
    printed = subprocess.check_output([AGENT_PYTHON, "-c", script, tmp_path / "toolpulse.duckdb"], text=True)
    assert printed == "[('find', 3)]\n"
