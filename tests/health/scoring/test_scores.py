import pytest

from tests.support.transcripts import MISSING, Claude, OpenClaw, agent_of, report_of

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture
def agents(tmp_path):
    return tmp_path / "agents"


def save(tmp_path, story, agent="scout", **options):
    """One transcript a letter: `x` has an error, `w` writes a file, and `r` only reads."""
    for letter in story:
        error = "it broke" if letter == "x" else None
        OpenClaw(**options).call("write" if letter == "w" else "read", error=error).save_under(
            tmp_path, agent
        )


def test_the_score_covers_the_last_twenty_and_the_counts_cover_all(tmp_path, agents):
    save(tmp_path, "x" * 5 + "wwwwwwwwrr" + "rrrrrxxxxx")
    agent = agent_of(agents)
    assert (agent.score, agent.tool_success, agent.productivity, agent.trend) == (0.75, 0.75, 0.4, -0.5)
    assert (agent.sessions, agent.tool_calls, agent.tool_errors) == (25, 25, 10)
    assert (agent.recent.sessions, agent.recent.errors) == (20, {"tool_error": 5})
    assert agent_of(agents, window=6).score == 1 / 6


def test_agents_and_models_are_scored_apart(tmp_path, agents):
    save(tmp_path, "ww", "builder", model="large")
    save(tmp_path, "xr", "scout", model="small")
    switched = OpenClaw(model="large").call()
    switched.model = "small"
    switched.crash("Overloaded").save_under(tmp_path)
    report = report_of(agents)
    assert [(agent.agent, agent.score) for agent in report.agents] == [("scout", 1 / 3), ("builder", 1)]
    assert [(model.model, model.score) for model in report.models] == [("small", 1 / 3), ("large", 1)]
    assert report.score == 3 / 5


def test_failures_that_raise_no_error_are_found(tmp_path, agents):
    OpenClaw().say('{"name": "write", "arguments": {"path": "a.md"}}').save_under(tmp_path)
    OpenClaw().say("All is well.").save_under(tmp_path)
    OpenClaw().call("read").say("All is well.").save_under(tmp_path)
    agent = agent_of(agents)
    assert (agent.score, agent.productivity, agent.errors) == (1, 0, {})
    assert agent.silent == {"call_as_text": 1, "no_tool_calls": 2, "no_file_changes": 1}
    assert [fix.summary for fix in agent.fixes] == ["1 tool call written out as chat text, and never run"]


def test_a_write_that_fails_changes_nothing(tmp_path, agents):
    OpenClaw().call("write", error="EACCES").save_under(tmp_path)
    assert agent_of(agents).productivity == 0


@pytest.mark.parametrize(("queries", "repeated"), [("aaa", 1), ("abab", None), ("abc", None)])
def test_only_the_same_failing_call_is_a_repeat(tmp_path, agents, queries, repeated):
    transcript = OpenClaw()
    for query in queries:
        transcript.call("search", {"q": query}, error="HTTP 500").call("read")
    transcript.save_under(tmp_path)
    assert agent_of(agents).silent.get("repeated_failure") == repeated


def test_the_top_line_says_what_to_fix(tmp_path, agents):
    (home := tmp_path / "scout").mkdir()
    for _ in range(4):
        transcript = OpenClaw(cwd=str(home))
        for day in range(103):
            transcript.call(
                "read", {"path": f"memory/{day}.md"}, error=MISSING.format(f"{home}/memory/{day}.md")
            )
        transcript.save_under(tmp_path)
    for _ in range(5):
        OpenClaw().call("write", {"path": "/etc/motd"}, error="EACCES: permission denied").save_under(
            tmp_path
        )
    OpenClaw().crash("Overloaded").save_under(tmp_path)
    report = report_of(agents)
    assert [(fix.cause, fix.summary) for fix in report.fixes] == [
        ("environment", "412 reads under `scout/memory/`, which doesn't exist"),
        ("permission", "5 writes of `/etc/motd`, where permission is denied"),
        ("model", "1 turn of `model-a` failed: Overloaded"),
    ]
    assert report.agents[0].causes == {"environment": 412, "permission": 5, "model": 1}
    assert [error.error_class for error in report.last_errors] == [
        "model_crash",
        *["EACCES"] * 5,
        *["ENOENT"] * 24,
    ]
    (home / "memory").mkdir()
    assert report_of(agents).fixes[0].summary == "412 reads under `scout/memory/`, of files that don't exist"


def test_messages_hold_no_secret_and_nothing_of_a_shape_only_tool(tmp_path, agents):
    transcript = OpenClaw().call("git", error=f"bad token {SECRET}").crash(f"bad token {SECRET}")
    transcript.call("read", error=MISSING.format(f"/a/{SECRET}/b")).call("records", error="Ada has no file")
    transcript.save_under(tmp_path)
    shown = repr(report_of(agents, tools={"records": {"shape_only": True}}))
    assert "bad token" in shown
    assert SECRET[-12:] not in shown
    assert "Ada" not in shown


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        (["/srv/shop/api", "/srv/billing/api", "/srv/web"], ["billing/api", "shop/api", "web"]),
        (["/a/src/api", "/b/src/api", "/b/api"], ["a/src/api", "b/api", "b/src/api"]),
        (["C:\\shop\\api", "D:\\shop\\api"], ["C:/shop/api", "D:/shop/api"]),
        (["/srv/api", "/srv/api/", "/srv/API2"], ["API2", "api"]),
        ([f"/tmp/job{n}/api" for n in range(6)] + ["/srv/shop/api"] * 2, ["api", "shop/api"]),
    ],
)
def test_projects_whose_folders_share_a_name_are_told_apart(tmp_path, folders, names):
    for n, folder in enumerate(folders):
        Claude(cwd=folder).call("Read").save(tmp_path / f"projects/{n}.jsonl")
    assert [agent.agent for agent in report_of(tmp_path / "projects").agents] == [
        f"claude-code:{n}" for n in names
    ]


def test_a_mistyped_folder_is_reported_and_scores_nothing(tmp_path, agents):
    save(tmp_path, "rr")
    report = report_of(agents, agents / "scuot/sessions")
    assert (report.score, [agent.agent for agent in report.agents], report.fixes) == (1, ["scout"], [])
    assert [each.problem for each in report.unreadable] == ["there is no such folder or file"]
