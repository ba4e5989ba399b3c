import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow.parquet as pq

from tests.support.stored import START, calls, frame, incident, open_store, outcomes, query, status, window
from toolpulse.calls import HOUR, WINDOW
from toolpulse.store import state
from toolpulse.store.purge import purge
from toolpulse.store.sqlite import actions, aliases, incidents, tools

SECRET = "ada-lovelace-was-here"


def rows_of(tool, marker, at=START):
    return {
        "calls": calls(3, tool, start=at, url=marker),
        "windows": frame("windows", [window(at, tool, schema={"title": marker})]),
        "outcomes": frame("outcomes", outcomes(at, "name", "value", {marker: 3}, tool)),
        "examples": frame("examples", [{"time": at, "tool": tool, "response": marker}]),
    }


def files_holding(folder, text):
    def content(path):
        return (
            str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()
        )

    # Closing a descriptor of the state would drop this process's SQLite locks, so a copy is read.
    copy = folder.with_name("copy")
    subprocess.run(["cp", "-R", folder, copy], check=True)
    found = [path.name for path in copy.rglob("*") if path.is_file() and text.encode() in content(path)]
    shutil.rmtree(copy)
    return found


def test_a_purged_tool_is_in_no_file_when_the_purge_returns(tmp_path):
    folder = tmp_path / "data"

    def change(db):
        aliases.add_tool(db, "crm/17", "crm")
        aliases.add_field(db, "crm", "default", "response", SECRET, "*")
        incidents.save(db, incident("gone", "crm/17", story=SECRET))
        incidents.save(db, incident("kept"))
        tools.save(db, [status("crm", host=SECRET), status()])

    with open_store(folder) as store:
        store.commit(rows_of("crm/17", SECRET), change)
        store.commit(rows_of("crm", SECRET))
        store.commit(rows_of("search", "harmless"))
        while store.maintain(time.time() + 2 * HOUR):
            pass
        assert files_holding(folder, SECRET)
        removed = purge(folder, actor="ops", tool="crm")
        assert files_holding(folder, SECRET) == []
        (action,) = actions.since(store.db)
    assert (removed["calls"], removed["examples"], removed["incidents"]) == (6, 2, 1)
    assert (action.action, action.detail["tool"], action.detail["since"]) == ("purge", "crm", None)
    for view in ("calls", "windows", "fields", "examples", "incidents", "tools"):
        assert query(folder, f"SELECT DISTINCT tool FROM {view}") == [("search",)]


def test_the_command_also_removes_what_the_monitor_learned(tmp_path):
    lines = (
        {"time": START + i, "tool": tool, "request": {"q": i}, "response": {key: key}}
        for i in range(20)
        for tool, key in (("crm", SECRET), ("search", "harmless"))
    )
    (tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, lines)))
    folder = tmp_path / "data"

    def run(*arguments):
        subprocess.run([sys.executable, "-m", "toolpulse", *arguments, "--data-dir", folder], check=True)

    def checkpoint_names():
        with closing(state.connect(folder)) as db:
            return [name for (name,) in db.execute("SELECT namespace || key FROM checkpoints")]

    run("replay", tmp_path / "calls.jsonl")
    assert any("crm" in name for name in checkpoint_names())
    run("purge", "crm", "--yes")
    assert files_holding(folder, SECRET) == []
    assert not any("crm" in name for name in checkpoint_names())
    assert query(folder, "SELECT tool, calls FROM tools") == [("search", 20)]


def test_a_range_takes_its_calls_and_the_windows_and_incidents_that_touch_it(tmp_path):
    with open_store(tmp_path) as store:
        for i in range(3):
            at = START + i * WINDOW
            store.commit(rows_of("search", "x", at))
            incidents.save(store.db, incident(str(i), onset=at, resolved_at=at + 60))
        tools.save(store.db, [status()])
    purge(tmp_path, actor="ops", since=START + WINDOW + 1, until=START + 2 * WINDOW)
    assert query(tmp_path, "SELECT count(*) FROM calls") == [(7,)]
    assert query(tmp_path, f"SELECT epoch(window_start) - {START} FROM windows ORDER BY 1") == [(0,), (1800,)]
    assert query(tmp_path, "SELECT id FROM incidents ORDER BY 1") == [("0",), ("2",)]
    assert query(tmp_path, "SELECT count(*) FROM tools") == [(1,)]


def test_a_dry_run_only_counts(tmp_path):
    with open_store(tmp_path) as store:
        store.commit(rows_of("crm", SECRET))
    assert purge(tmp_path, actor="ops", tool="crm", dry_run=True)["calls"] == 3
    assert query(tmp_path, "SELECT (SELECT count(*) FROM calls), (SELECT count(*) FROM actions)") == [(3, 0)]


def test_rows_that_the_writer_still_held_are_not_stored_afterwards(tmp_path):
    with open_store(tmp_path) as store:
        purge(tmp_path, actor="ops", tool="crm")
        store.commit(rows_of("crm", SECRET), lambda db: incidents.save(db, incident(tool="crm")))
        assert query(tmp_path, "SELECT tool FROM calls UNION ALL SELECT tool FROM incidents") == []
        store.commit({"calls": calls(2, "crm", start=time.time())})
    assert query(tmp_path, "SELECT count(*) FROM calls") == [(2,)]


def test_a_purge_beside_commits_and_compaction_takes_nothing_else(tmp_path):
    done = threading.Event()

    def write(store):
        written = 0
        while not done.is_set():
            store.commit({"calls": calls(5, start=START + written)})
            written += 5
            store.maintain(time.time() + 2 * HOUR)
        return written

    with open_store(tmp_path) as store, ThreadPoolExecutor(1) as pool:
        for i in range(8):
            store.commit({"calls": calls(5, "crm", start=START + 5 * i)})
        writing = pool.submit(write, store)
        try:
            assert purge(tmp_path, actor="ops", tool="crm")["calls"] == 40
        finally:
            done.set()
        written = writing.result()
    assert query(tmp_path, "SELECT tool, count(*) FROM calls GROUP BY 1") == [("search", written)]
