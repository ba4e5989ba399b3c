import json

from tests.support.probing import in_turn, run_probe, settings_in
from tests.support.upstream import PrivateCa, Upstream
from toolpulse.config import Settings
from toolpulse.probes.targets.client import MAX_ANSWER_BYTES

ODD = 'a "b" & c/d?'


def ask(folder, url, settings=None, **http):
    probe = {"name": "p", "arguments": {"q": ODD, "n": 5}, "expect": {"contains": "ok"}}
    return run_probe(folder, {"tool": "t", "http": {"url": url} | http, "probes": [probe]}, settings)


def test_values_are_escaped_for_where_they_go(tmp_path, server):
    ask(tmp_path, server.url + "/s?q={{q}}")
    ask(tmp_path, server.url, body={"q": "Say {{q}}", "n": "{{n}}"})
    ask(
        tmp_path,
        server.url,
        body='{"q": "{{q}}"}',
        headers={"Content-Type": "application/json"},
        method="put",
    )
    ask(
        tmp_path,
        server.url,
        body={"q": "{{q}}"},
        headers={"content-type": "application/x-www-form-urlencoded"},
    )
    query, as_json, as_text, form = server.calls
    assert (query.method, query.path) == ("GET", "/s?q=a%20%22b%22%20%26%20c%2Fd%3F")
    assert (as_json.method, json.loads(as_json.body)) == ("POST", {"q": f"Say {ODD}", "n": 5})
    assert (as_text.method, json.loads(as_text.body)) == ("PUT", {"q": ODD})
    assert form.body == b"q=a+%22b%22+%26+c%2Fd%3F"


def test_the_answer_is_taken_from_its_path(tmp_path, server):
    server.default = in_turn({"turns": [{"text": "hm"}, {"text": "ok"}]})
    assert ask(tmp_path, server.url, answer="turns[-1].text").answer == "ok"
    run = ask(tmp_path, server.url, answer="reply")
    assert (run.outcome, run.summary) == (
        "failed",
        "there is nothing at `reply` in the response, which has turns",
    )


def test_a_streamed_answer_is_joined(tmp_path, server):
    def stream(call):
        call.start_stream()
        for data in ('{"role": "a"}', '{"delta": "o"}', '{"delta": "k"}', "[DONE]"):
            call.chunk(f"data: {data}\n\n".encode())

    server.default = stream
    assert ask(tmp_path, server.url, answer="delta").answer == "ok"


def test_a_redirect_is_not_followed_and_a_huge_answer_not_read(tmp_path, server):
    server.routes["/moved"] = lambda call: call.reply("", 307, {"Location": "/elsewhere"})
    server.routes["/huge"] = lambda call: call.reply(b"x" * (MAX_ANSWER_BYTES + 1))
    assert ask(tmp_path, server.url + "/moved").summary == "HTTP 307"
    assert ask(tmp_path, server.url + "/huge").summary == "the answer is larger than 4 MiB"
    assert {call.path for call in server.calls} == {"/moved", "/huge"}


def test_certificates_are_verified_against_the_proxys_roots(tmp_path):
    root, usual = PrivateCa(tmp_path), settings_in(tmp_path)
    trusting = Settings(data_dir=usual.data_dir, proxy={"upstream_roots": [root.file]})
    with Upstream(tls=root.server_context()) as server:
        assert [ask(tmp_path, server.url, each).outcome for each in (usual, trusting)] == ["error", "passed"]
