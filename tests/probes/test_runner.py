import re

import msgspec
import pytest

from tests.support.probing import agent_file, in_turn, never_answer, run_probe, settings_in
from tests.support.upstream import closed_port
from toolpulse.probes import runner

GOOD, BAD = "The ARR is high.", "No idea."
SECRET = 'plum "tree"/77'


@pytest.mark.parametrize(
    ("replies", "attempts"),
    [
        ([GOOD], "passed"),
        ([BAD, GOOD], "failed passed"),
        ([BAD], "failed failed"),
        ([503, GOOD], "error passed"),
        ([503, BAD, GOOD], "error failed passed"),
        ([BAD, 504, BAD], "failed timeout failed"),
        ([429], "rate_limited rate_limited"),
        ([401], "error error"),
        ([500], "error error"),
        ([404], "failed failed"),
        ([422], "failed failed"),
    ],
)
def test_bad_news_must_come_twice_and_trouble_is_not_wrong_behaviour(tmp_path, server, replies, attempts):
    server.default = in_turn(*replies)
    run = run_probe(tmp_path, agent_file(server.url))
    assert (run.attempts, run.outcome) == (attempts.split(), attempts.split()[-1])
    traces = {call.headers["traceparent"] for call in server.calls}
    assert len(traces) == len(run.attempts)
    assert all(re.fullmatch(r"00-[0-9a-f]{32}-[0-9a-f]{16}-01", trace) for trace in traces)


def test_silence_is_a_timeout_and_a_closed_port_an_error(tmp_path, server):
    server.default = never_answer
    run = run_probe(tmp_path, agent_file(server.url, timeout="100ms"))
    assert (run.outcome, run.summary) == ("timeout", "no answer within 0.1 s")
    with closed_port() as port:
        assert run_probe(tmp_path, agent_file(f"http://127.0.0.1:{port}")).outcome == "error"


@pytest.mark.parametrize(("asked", "pause"), [(7, 7), (9999, 60), ("soon", 0)])
def test_retry_after_is_followed_up_to_a_minute(tmp_path, server, monkeypatch, asked, pause):
    pauses, sleep = [], runner.asyncio.sleep
    monkeypatch.setattr(runner.asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    server.default = in_turn(lambda call: call.reply("wait", 429, {"Retry-After": asked}), GOOD)
    assert run_probe(tmp_path, agent_file(server.url)).outcome == "passed"
    assert max(pauses) == pause


@pytest.mark.parametrize("status", [200, 403])
@pytest.mark.parametrize("padding", [0, 490])
def test_a_secret_that_is_echoed_is_not_kept(tmp_path, server, caplog, status, padding):
    server.default = lambda call: call.reply({"said": "x " * (padding // 2) + call.headers["x-pass"]}, status)
    content = agent_file(server.url, {"never_contains": "${WORD}"})
    content["http"]["headers"] = {"X-Pass": "${WORD}"}
    with caplog.at_level("DEBUG"):
        run = run_probe(tmp_path, content, WORD=SECRET)
    assert server.calls[0].headers["x-pass"] == SECRET
    assert run.outcome == ("failed" if status == 200 else "error")
    assert "plum" not in msgspec.json.encode(run).decode() + caplog.text


def test_an_answer_is_redacted_and_a_shape_only_tools_is_not_kept(tmp_path, server):
    server.default = in_turn({"ARR": 5, "password": "hunter22", "owner": "ann@example.com"})
    kept = run_probe(tmp_path, agent_file(server.url)).answer
    assert '"ARR": 5' in kept and "hunter22" not in kept and "ann@" not in kept
    private = settings_in(tmp_path, tools={"probe:support/*": {"shape_only": True}})
    assert run_probe(tmp_path, agent_file(server.url), private).answer is None


def test_a_fault_of_our_own_is_not_the_agents(tmp_path, server, monkeypatch, caplog):
    monkeypatch.setattr(runner, "check_answer", lambda *_: {}[SECRET])
    run = run_probe(tmp_path, agent_file(server.url))
    assert (run.outcome, run.summary) == ("unknown", "ToolPulse could not run the probe: KeyError")
    assert "KeyError" in caplog.text and "plum" not in caplog.text
