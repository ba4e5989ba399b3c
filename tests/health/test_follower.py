"""The follower and the real monitor, stepped by hand."""

import shutil
import threading
import time
from contextlib import ExitStack, closing

import pytest

from tests.support.demo import rows
from tests.support.markup import page_of, text, texts
from tests.support.transcripts import DIALECTS, Claude, OpenClaw, database, git, store, workspace
from tests.support.waiting import wait_for
from tests.support.web import served
from toolpulse.calls import DAY, Call
from toolpulse.config import Settings
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.transcripts.reader import Reader
from toolpulse.health import follower, saved
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor
from toolpulse.monitor.replay import replay
from toolpulse.spool.folder import list_segments
from toolpulse.spool.reader import SpoolReader
from toolpulse.store.purge import purge
from toolpulse.store.sqlite import health, incidents
from toolpulse.store.state import connect


class Rig:
    def __init__(self, folder, cleanup):
        self.folder, self.data_dir, self._cleanup = folder, folder / "data", cleanup
        (folder / "agents").mkdir()
        self.db, self.stop = cleanup.enter_context(closing(connect(self.data_dir))), threading.Event()
        self.restart()

    def restart(self, spool=None, tools=None, **health):
        health = {"folders": [self.folder / "agents"], "refresh_seconds": 0.1} | health
        self.settings = Settings(data_dir=self.data_dir, health=health, spool=spool or {}, tools=tools or {})
        self.follower = self._cleanup.enter_context(
            closing(follower.Follower(self.settings, self.db, self.stop))
        )

    def report(self):
        self.follower.step()
        return saved.published(self.db, self.settings.health).report

    def counts(self):
        [agent] = self.report().agents
        return agent.sessions, agent.tool_calls, agent.tool_errors

    def calls(self):
        records = SpoolReader(self.data_dir / "spool", {}, self.settings.spool).read(2**30)
        return [item for item in Decoder(self.settings).decode(records) if isinstance(item, Call)]

    def incidents(self):
        self.follower.step()
        with open_monitor(self.settings, sends=False) as monitor:
            Live(monitor).step()
        return incidents.load_all(self.db)

    def add(self, story, agent="scout"):
        for letter in story:
            recent().call(error="it broke" if letter == "x" else None).save_under(self.folder, agent)


def recent(dialect=OpenClaw):
    transcript = dialect(start=time.time() - 60)
    time.sleep(0.001)  # so that the next is later
    return transcript


@pytest.fixture
def rig(tmp_path):
    with ExitStack() as cleanup:
        yield Rig(tmp_path, cleanup)


@pytest.fixture
def lines_read(monkeypatch):
    lines, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda reader, line: lines.append(line) or read(reader, line))
    return lines


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_file_that_grows_in_any_pieces_gives_each_call_once(rig, dialect):
    transcript = (
        recent(dialect).call("read", {"path": "é"}).call("fetch", error="it broke").crash("No").call("write")
    )
    content = transcript.text.encode()
    with (rig.folder / "agents/run.jsonl").open("wb", buffering=0) as file:
        for start in range(0, len(content), 190):
            file.write(content[start : start + 190])
            assert not (report := rig.report()).unreadable
            assert not report.bad_lines
            rig.restart()
    assert rig.report().agents[0].errors == {"tool_error": 1, "model_crash": 1}
    assert rig.counts() == (1, 3, 1)
    calls = sorted(rig.calls(), key=lambda call: call.time)
    assert [(call.tool, call.error) for call in calls] == [
        ("read", None),
        ("fetch", "it broke"),
        ("write", None),
    ]
    assert calls[0].request == {"path": "é"}


def test_only_what_is_new_is_read_even_after_a_restart(rig, lines_read):
    in_file, in_rows = recent().call().call(), recent().call().call()
    file = in_file.save_under(rig.folder)
    with closing(database(rig.folder / "agents/scout/agent/openclaw-agent.sqlite")) as db:
        store(db, in_rows)
        store(db, recent().call())
        assert rig.counts() == (3, 5, 0)
        lines_read.clear()
        rig.restart()
        assert (rig.counts(), lines_read) == ((3, 5, 0), [])
        file.write_text(in_file.call(error="it broke").text)
        store(db, in_rows.call())
        assert (rig.counts(), len(lines_read)) == ((3, 7, 1), 4)


def test_a_file_that_is_rewritten_archived_or_deleted_counts_once(rig):
    transcript = recent().call(answer="long " * 99).call(error="it broke")
    file = transcript.save_under(rig.folder)
    assert rig.counts() == (1, 2, 1)
    del transcript.entries[2:4]
    transcript.call(answer="longer " * 199).save(file)
    assert rig.counts() == (1, 3, 1)
    archive = file.rename(f"{file}.reset.2026-05-26T03-17-00.000Z")
    assert rig.counts() == (1, 3, 1)
    archive.unlink()
    assert (rig.counts(), len(rig.calls())) == ((1, 3, 1), 3)


def test_old_history_is_scored_but_kept_from_detection(rig):
    OpenClaw(start=time.time() - 2 * DAY).call("old").save_under(rig.folder)
    recent().call("new").save_under(rig.folder)
    assert (rig.counts(), [call.tool for call in rig.calls()]) == ((2, 2, 0), ["new"])


def test_transcripts_wait_rather_than_crowd_live_traffic_out_of_the_spool(rig):
    transcript = recent()
    for _ in range(30):
        transcript.call("search", answer="x" * 100_000)
    transcript.save_under(rig.folder)
    rig.restart(spool={"max_megabytes": 1})
    (thread := threading.Thread(target=rig.follower.step, daemon=True)).start()
    reader, records = SpoolReader(rig.data_dir / "spool", {}, rig.settings.spool), []

    def drained():
        assert sum(each.st_size for each in list_segments(rig.data_dir / "spool").values()) < 0.75 * 2**20
        records.extend(reader.read(2**30))
        reader.release(reader.cursors())
        return len(records) == 30

    wait_for(drained, 60)
    thread.join()
    assert not reader.take_losses()


def test_a_low_score_opens_one_incident_until_it_has_well_recovered(rig):
    rig.restart(window=10)
    rig.add("xxxx")
    rig.add("rrrrrx", "builder")
    assert not rig.incidents()
    rig.add("x")
    [incident] = rig.incidents()
    assert (incident.tool, incident.severity, incident.agents) == ("agent:scout", "warning", ["scout"])
    assert (
        incident.title == "5 of the last 5 transcripts failed; fix first: 5 calls to `read` failed: it broke"
    )
    rig.add("rrrrr")
    rig.restart(window=10)
    assert [each.resolved_at for each in rig.incidents()] == [None]
    rig.add("r")
    assert [each.resolution for each in rig.incidents()] == ["healed"]


def test_a_rule_makes_a_low_score_page(rig):
    rig.restart(tools={"agent:scout": {"kinds": {"agent_health": "page"}}})
    rig.add("xxxxx")
    assert [incident.severity for incident in rig.incidents()] == ["page"]


def test_an_agent_that_nobody_runs_opens_no_incident(rig, monkeypatch):
    rig.add("xxxxx")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 2 * DAY)
    assert not rig.incidents()


def test_a_stale_backup_opens_an_incident_until_it_is_pushed(rig, monkeypatch):
    monkeypatch.setattr(follower, "WORKSPACES_EVERY", 0)
    rig.restart(workspaces=[folder := workspace(rig.folder / "scout", unpushed_hours_ago=30)])
    [incident] = rig.incidents()
    assert (incident.tool, incident.title) == (
        f"workspace:{folder}",
        "the backup is stale, with 1 unpushed commit",
    )
    git(folder, "push", "origin", "main")
    assert [each.resolution for each in rig.incidents()] == ["healed"]


def test_a_workspace_that_git_cannot_check_twice_opens_an_incident(rig, monkeypatch):
    monkeypatch.setattr(follower, "WORKSPACES_EVERY", 0)
    rig.restart(workspaces=[rig.folder / "gone"])
    assert not rig.incidents()
    assert "can't be checked" in rig.incidents()[0].title


def test_a_folder_taken_out_of_the_settings_leaves_nothing_open(rig):
    rig.add("xxxxx")
    assert [each.resolved_at for each in rig.incidents()] == [None]
    assert health.has_leftovers(rig.db)
    rig.restart(folders=[])
    assert rig.incidents()[0].resolved_at
    assert not health.has_leftovers(rig.db)


@pytest.mark.parametrize("named", ["agents", "agents/scout"])
def test_an_agent_whose_folder_is_deleted_counts_no_more(rig, named):
    rig.restart(folders=[rig.folder / named, rig.folder / "agents/builder"])
    rig.add("xxxxx")
    rig.add("rr", "builder")
    assert [each.resolved_at for each in rig.incidents()] == [None]
    shutil.rmtree(rig.folder / "agents/scout")
    report = rig.report()
    assert (report.score, report.fixes, report.last_errors) == (1, [], [])
    assert [(each.agent, each.is_gone) for each in report.agents] == [("builder", False), ("scout", True)]
    assert rig.incidents()[0].resolved_at
    with served(rig.settings) as client:
        page = page_of(client, "/agents")
    assert ("gone" in texts(page, "badge"), "Nothing is at" in text(page)) == (True, named != "agents")


def test_each_of_two_projects_of_one_name_has_its_own_incident_and_route(rig):
    for n in range(10):
        transcript = Claude(cwd=f"/srv/{('shop', 'billing')[n % 2]}/api", start=time.time() - 60 + n)
        transcript.call("Fetch", error="it broke" if n % 2 else None).save(rig.folder / f"agents/{n}.jsonl")
    [incident] = rig.incidents()
    assert incident.tool == "agent:claude-code:billing/api"
    assert rows(rig.data_dir, incident.sql)
    with served(rig.settings) as client:
        assert client.get("/api/agents/claude-code:shop/api/health").json()["score"] == 1


def test_a_purge_takes_a_tools_messages_and_leaves_the_counts(rig):
    recent().call("records", error="Ada has no file").call("search", error="HTTP 500").save_under(rig.folder)
    assert len(rig.report().last_errors) == 2
    purge(rig.data_dir, actor="test", tool="records")
    assert ([error.tool for error in rig.report().last_errors], rig.counts()) == (["search"], (1, 2, 2))
    assert b"Ada" not in b"".join(file.read_bytes() for file in rig.data_dir.glob("state*"))


def test_calls_that_a_replay_stored_are_not_stored_again_by_following(rig):
    rig.add("..x")
    replay(rig.settings, list((rig.folder / "agents").rglob("*.jsonl")))
    rig.add(".")
    rig.incidents()
    assert rows(rig.data_dir, "SELECT count(*), count(DISTINCT id) FROM calls") == [(4, 4)]
