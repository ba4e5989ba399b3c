import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.stored import START, incident, status
from toolpulse.errors import ToolPulseError
from toolpulse.store import documents, state
from toolpulse.store.sqlite import actions, aliases, checkpoints, counters, incidents, tools


@pytest.fixture
def db(tmp_path):
    with closing(state.connect(tmp_path)) as connection:
        yield connection


def test_a_new_folder_is_for_its_owner_alone(tmp_path):
    state.connect(tmp_path / "a" / "data").close()
    assert stat.S_IMODE((tmp_path / "a/data").stat().st_mode) == 0o700
    assert stat.S_IMODE((tmp_path / "a/data/state.sqlite").stat().st_mode) == 0o600


def test_many_may_create_the_folder_at_once(tmp_path):
    def count(_):
        with closing(state.connect(tmp_path / "data")) as db:
            counters.add(db, "opened")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count, range(8)))
    with closing(state.connect(tmp_path / "data")) as db:
        assert counters.read(db) == {"opened": {"": 8}}


def test_importing_the_state_loads_no_heavy_package():
    script = "import sys, toolpulse.store.documents, toolpulse.store.sqlite.incidents; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"duckdb", "pyarrow", "numpy", "pydantic"} & set(loaded)


def test_a_newer_format_is_refused(tmp_path, db):
    db.execute("PRAGMA user_version = 99")
    with pytest.raises(ToolPulseError, match=r"format 99.*Upgrade ToolPulse"):
        state.connect(tmp_path)


def test_a_damaged_state_file_is_named(tmp_path):
    (tmp_path / "state.sqlite").write_text("not a database" * 100)
    with pytest.raises(ToolPulseError, match=r"state\.sqlite is damaged"):
        state.connect(tmp_path)


def test_a_migration_takes_a_snapshot_first_and_runs_once(tmp_path, db, monkeypatch):
    counters.add(db, "n", 2)
    before = state.format_version()
    steps = [
        lambda db, _: db.execute("UPDATE counters SET value = value * 10"),
        lambda db, _: db.execute("UPDATE counters SET value = value + 1"),
    ]
    monkeypatch.setattr(state, "MIGRATIONS", [*state.MIGRATIONS, steps])
    state.connect(tmp_path).close()
    state.connect(tmp_path).close()
    assert counters.read(db) == {"n": {"": 21}}
    (snapshot,) = (tmp_path / "snapshots").iterdir()
    with closing(sqlite3.connect(snapshot)) as old:
        assert counters.read(old) == {"n": {"": 2}}
        assert old.execute("PRAGMA user_version").fetchone() == (before,)


def test_a_failed_migration_changes_nothing(tmp_path, db, monkeypatch):
    def migrate(db, _):
        db.execute("DROP TABLE counters")
        raise RuntimeError

    before = state.format_version()
    monkeypatch.setattr(state, "MIGRATIONS", [*state.MIGRATIONS, [migrate]])
    with pytest.raises(RuntimeError):
        state.connect(tmp_path)
    assert counters.read(db) == {}
    assert db.execute("PRAGMA user_version").fetchone() == (before,)


def test_an_inner_transaction_can_fail_alone(db):
    with state.transaction(db):
        counters.add(db, "outer")
        with pytest.raises(ValueError, match="cannot fall"), state.transaction(db):
            counters.add(db, "inner")
            counters.add(db, "inner", -1)
    assert counters.read(db) == {"outer": {"": 1}}


def test_checkpoints_keep_namespaces_apart(db):
    checkpoints.put_many(db, "a", {"x": b"1", "y": b"2", "z": b"3"})
    checkpoints.put(db, "a", "x", b"4")
    checkpoints.put(db, "b", "x", b"5")
    checkpoints.delete(db, "a", ["y"])
    assert dict(checkpoints.items(db, "a")) == {"x": b"4", "z": b"3"}
    checkpoints.delete_namespace(db, "a")
    assert (checkpoints.get(db, "a", "x"), checkpoints.get(db, "b", "x")) == (None, b"5")


def test_incidents_are_found_by_a_unique_prefix(db):
    for saved in (incident("ab1"), incident("ab12", resolved_at=START + 60), incident("c%")):
        incidents.save(db, saved)
    assert incidents.find(db, "ab1") == incident("ab1")
    assert incidents.find(db, "c").id == "c%"
    assert [i.id for i in incidents.load_open(db)] == ["ab1", "c%"]
    with pytest.raises(ToolPulseError, match="2 incidents start with 'ab'"):
        incidents.find(db, "ab")
    with pytest.raises(ToolPulseError, match="No incident"):
        incidents.find(db, "%")


def test_alias_chains_resolve_and_loops_end(db):
    aliases.add_field(db, "a", "prod", "response", "p.x", "p.*")
    aliases.add_tool(db, "a", "b")
    aliases.add_tool(db, "b", "c")
    incidents.save(db, incident(tool="a"))
    assert aliases.load_tools(db) == {"a": "c", "b": "c"}
    assert aliases.load_fields(db) == {("c", "prod", "response"): {"p.x": "p.*"}}
    assert len(incidents.load_for_tool(db, "c")) == 1
    aliases.add_tool(db, "c", "a")
    assert aliases.load_tools(db) == {"b": "a", "c": "a"}


def test_actions_are_followed_by_id(db):
    first = actions.append(db, "mute", actor="ops", tool="search", expires_at=START)
    second = actions.append(db, "accept", actor="ops", detail={"finding": "f1"})
    assert actions.since(db) == [first, second]
    assert actions.since(db, first.id) == [second]


def test_tools_are_kept_per_environment(db):
    tools.save(db, [status(), status(environment="staging")])
    tools.save(db, [status(calls=5)])
    tools.delete(db, "search", "staging")
    assert tools.load_all(db) == [status(calls=5)]


def test_a_number_that_json_lacks_does_not_make_state_unreadable(db):
    tools.save(db, [status(drift_score=float("inf"), divergence=float("nan"))])
    (loaded,) = tools.load_all(db)
    assert (loaded.drift_score, loaded.divergence) == (sys.float_info.max, 0)


def test_documents_have_iso_times():
    document = documents.incident_document(incident())
    assert (document["paged_at"], document["resolved_at"]) == ("2026-05-20T00:00:13.000+00:00", None)
    assert document["findings"][0]["detected_at"] == "2026-05-20T00:00:13.000+00:00"
