"""The same transcript gives the same counts, wherever it lies and however it was saved."""

import gzip
import json
from contextlib import closing

import pytest
import zstandard

from tests.support.transcripts import DIALECTS, OpenClaw, agent_of, counts_of, database, report_of, store

SAVINGS = {
    "bom": lambda run: run.text.encode("utf-8-sig"),
    "crlf": lambda run: run.text.replace("\n", "\r\n").encode(),
    "blank lines": lambda run: ("\n" + run.text.replace("\n", "\n \n")).encode(),
    "no last newline": lambda run: run.text.rstrip().encode(),
    "utf-16": lambda run: run.text.encode("utf-16"),
    "an array": lambda run: json.dumps(run.entries).encode(),
    "pretty": lambda run: "\n".join(json.dumps(entry, indent=2) for entry in run.entries).encode(),
    "gzip": lambda run: gzip.compress(run.text.encode()),
    "zstd frames": lambda run: b"".join(
        zstandard.compress(line) for line in run.text.encode().splitlines(True)
    ),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agents/scout/agent/openclaw-agent.sqlite"


def failing():
    return OpenClaw().call().call(error="it broke")


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_as_people_save_it(tmp_path, dialect, saving):
    (file := tmp_path / "run").write_bytes(SAVINGS[saving](dialect().call().call(error="é\u2028broke")))
    report = report_of(file)
    assert (report.agents[0].tool_calls, [error.message for error in report.last_errors]) == (2, ["é"])
    assert not (report.unreadable or report.bad_lines)


def test_a_database_is_read_while_its_writer_has_it_open_and_after(tmp_path, path):
    with closing(database(path)) as db:
        store(db, failing())
        store(db, OpenClaw().call())
        agent = agent_of(tmp_path / "agents")
        assert (agent.agent, agent.sessions, agent.tool_calls, agent.tool_errors) == ("scout", 2, 3, 1)
    before = snapshot(tmp_path)
    assert counts_of(path) == (2, 3, 1)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("kept", [("", "-wal"), ("", "-wal", "-shm")])
def test_a_database_left_by_a_crash_is_read_without_being_changed(tmp_path, path, kept):
    (folder := tmp_path / "left").mkdir()
    with closing(database(path)) as db:
        store(db, failing())
        for ending in kept:
            (folder / f"{path.name}{ending}").write_bytes(path.with_name(path.name + ending).read_bytes())
    before = snapshot(folder)
    assert counts_of(folder) == (1, 2, 1)
    assert snapshot(folder) == before


def test_copies_in_archives_and_the_database_count_once(tmp_path, path):
    moved, archived, cold = failing(), failing(), failing()
    file = moved.save_under(tmp_path)
    packed = zstandard.compress(file.read_bytes())
    file.with_name(f"{file.name}.reset.2026-05-26T03-17-00.000Z.zst").write_bytes(packed)
    file.with_name(f"{cold.id}.jsonl.deleted.2026-05-27T03-17-00.000Z").write_text(cold.text)
    for skipped in ("trajectory", f"checkpoint.{moved.id}"):
        failing().save(file.with_name(f"{moved.id}.{skipped}.jsonl"))
    file.with_name("sessions.json").write_text("{}")
    with closing(database(path)) as db:
        store(db, moved)
        blob = zstandard.compress(archived.text.encode())
        db.execute("INSERT INTO session_transcript_archives VALUES (?, ?)", (archived.id, blob))
    assert counts_of(tmp_path / "agents") == (3, 6, 3)


def test_a_database_from_before_transcripts_holds_none(path):
    with closing(database(path)) as db:
        db.executescript("DROP TABLE transcript_events; DROP TABLE session_transcript_archives")
    report = report_of(path)
    assert (report.agents, report.unreadable, report.score) == ([], [], None)


def test_a_damaged_row_or_line_is_counted_and_the_rest_is_read(tmp_path, path):
    with closing(database(path)) as db:
        store(db, failing())
        db.execute("UPDATE transcript_events SET event_zstd = x'00ff00ff00ff' WHERE seq = 1")
    (file := tmp_path / "run.jsonl").write_text(failing().text.replace("\n", '\n{"type": "mess\n', 1))
    report = report_of(path, file)
    assert report.bad_lines == {str(path): 1, str(file): 1}
    assert [(agent.tool_calls, agent.tool_errors) for agent in report.agents] == [(2, 1), (2, 1)]


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress])
@pytest.mark.parametrize("calls", [1, 600])
def test_an_archive_that_is_cut_short_is_never_healthy(tmp_path, pack, calls):
    transcript = OpenClaw()
    for _ in range(calls):
        transcript.call()
    packed = pack(transcript.text.encode())
    (file := tmp_path / "run.jsonl.zst").write_bytes(packed[: len(packed) * 3 // 4])
    report = report_of(file)
    assert "cut short" in report.unreadable[0].problem
    assert (report.score, report.agents[0].outcomes) == (0, ["unreadable"])


def test_a_damaged_database_is_never_healthy(tmp_path, path):
    with closing(database(path)) as db:
        store(db, failing())
    path.write_bytes(path.read_bytes()[:100] + b"\xff" * 8000)
    agent = agent_of(tmp_path / "agents")
    assert (agent.agent, agent.score, agent.outcomes) == ("scout", 0, ["unreadable"])
