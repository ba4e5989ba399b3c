import base64
import json

import pytest

from tests.support.exchanges import new_decoder, replay
from toolpulse.calls import UNKNOWN


def entry(request=None, response=None, content=None, **more):
    content = {"mimeType": "application/json", "size": 8, "text": '{"a": 1}'} if content is None else content
    return {
        "startedDateTime": "2026-05-26T05:17:00.000+02:00",
        "time": 12.5,
        "request": {"method": "GET", "url": "https://api.example/items/7", "headers": []} | (request or {}),
        "response": {"status": 200, "headers": [], "content": content} | (response or {}),
    } | more


def archive(*entries, **options):
    return json.dumps({"log": {"version": "1.2", "creator": "x", "entries": entries}}, **options)


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "recording"
        path.write_bytes(text.encode())
        return replay(path)

    return load


@pytest.fixture
def one(load):
    def one(**parts):
        (call,), problems = load(archive(entry(**parts)))
        assert not problems
        return call

    return one


def test_an_entry_becomes_a_call_with_the_labels_in_its_headers(one):
    headers = [
        {"name": ":authority", "value": "api.example"},
        {"name": "X-ToolPulse-Agent", "value": "researcher"},
        ["traceparent", f"00-{'a' * 32}-{'b' * 16}-01"],
    ]
    call = one(request={"headers": headers, "url": "https://api.example/items/7?api_key=hunter2"})
    assert (call.source, call.time, call.duration_ms) == ("har", 1779765420.0, 12.5)
    assert (call.tool, call.agent, call.trace_id) == ("GET api.example/items/{id}", "researcher", "a" * 32)
    assert call.response == {"a": 1}
    assert "hunter2" not in repr(call)


def test_bodies_are_already_decompressed_and_decoded(one):
    headers = [["Content-Encoding", "gzip"], ["Content-Type", "application/json; charset=latin-1"]]
    encoded = {"text": base64.b64encode('["é"]'.encode("latin-1")).decode(), "encoding": "base64"}
    assert one(response={"headers": headers}, content=encoded).response == ["é"]
    assert one(response={"headers": headers}, content={"text": '["é"]'}).response == ["é"]


@pytest.mark.parametrize("content", [{"size": 0}, {"size": -1, "_file": "a.json"}, {"size": 90, "text": ""}])
def test_a_missing_body_is_unknown(one, content):
    call = one(content=content)
    assert (call.response, call.skipped) == (UNKNOWN, "not_recorded")


def test_an_empty_body_is_empty(one):
    assert one(content={"size": 0, "text": ""}).response == ""


def test_form_parameters_without_text(one):
    assert one(request={"postData": {"params": [{"name": "q", "value": "a b"}]}}).request == {"q": "a b"}


@pytest.mark.parametrize(
    ("response", "time", "error"),
    [
        ({"status": 0, "_error": "net::ERR_TIMED_OUT"}, None, "net::ERR_TIMED_OUT"),
        ({"status": -1}, -1, "no_response"),
    ],
)
def test_an_entry_without_a_response_is_an_error(one, response, time, error):
    call = one(response=response, content={}, time=time)
    assert (call.status, call.error, call.duration_ms, call.skipped) == (None, error, None, None)


def test_an_answer_that_broke_off_after_its_status_is_an_error(one):
    cut = "net::ERR_INCOMPLETE_CHUNKED_ENCODING"
    calls = [one(response={"_error": cut}), one(response={"_failureText": cut}), one(_error=cut)]
    assert [(call.status, call.error) for call in calls] == [(200, cut)] * 3
    assert not one(response={"_error": None}).failed


def test_a_redirect_is_joined_to_its_target_and_keeps_no_secret(load):
    target = "https://cdn.example/7?token=hunter2-hunter2"
    moved = entry(response={"status": 302, "redirectURL": target}, content={})
    followed = entry({"url": target}, startedDateTime="2026-05-26T05:17:00.020+02:00")
    (call,), _ = load(archive(moved, followed))
    assert (call.tool, call.response) == ("GET api.example/items/{id}", {"a": 1})
    assert "hunter2" not in repr(call)


def test_entries_go_through_the_protocols(one):
    post = {"mimeType": "application/json", "text": json.dumps({"query": "query Film { a }"})}
    call = one(request={"method": "POST", "url": "https://api.example/graphql", "postData": post})
    assert call.tool == "api.example/graphql Film"


@pytest.mark.parametrize(
    ("host", "reason"), [("vault.example", "passed_through"), ("api.openai.com", "model_traffic")]
)
def test_the_bodies_of_passed_through_hosts_are_left_out(tmp_path, host, reason):
    path = tmp_path / "recording"
    path.write_text(archive(entry({"url": f"https://{host}/v1/responses", "postData": {"text": "[1]"}})))
    (call,), _ = replay(path, decoder=new_decoder(proxy={"pass_through_hosts": ["vault.example"]}))
    assert (call.request, call.response, call.skipped) == (UNKNOWN, UNKNOWN, reason)


def test_an_inline_url_is_a_call_that_does_not_keep_its_content(one):
    assert "private" not in repr(one(request={"url": "data:text/plain,private"}))


def test_saving_another_way_changes_neither_calls_nor_ids(load):
    entries = [entry(startedDateTime="2026-05-27T00:00:00Z"), entry(), entry()]
    calls, _ = load(archive(*entries))
    assert len({call.id for call in calls}) == 3
    assert calls[0].time < calls[2].time
    assert load("\ufeff" + archive(*entries, indent=2, sort_keys=True).replace("\n", "\r\n")) == (calls, [])


def test_a_bad_entry_and_a_cut_end_are_reported_and_the_rest_loads(load):
    calls, (bad, cut) = load(archive({"startedDateTime": 1}, entry(), entry())[:-40])
    assert len(calls) == 1
    assert "entry 1 (line 1): it is not a HAR entry" in bad
    assert "cut short" in cut


def test_an_archive_pasted_with_a_remark_and_a_fence(load):
    text = archive(entry(), indent=1)
    assert load(f"// from staging\n```json\n{text}\n```\n") == load(text)


@pytest.mark.parametrize("between", ["", "\r\n\ufeff"])
def test_archives_that_were_joined_give_all_their_calls(load, between):
    calls, problems = load(between.join(archive(entry(time=time), indent=1) for time in (1, 2, 3)))
    assert ([call.duration_ms for call in calls], problems) == ([1, 2, 3], [])


def test_an_archive_in_a_legacy_encoding_loads_with_a_remark(tmp_path):
    text = archive(entry(content={"mimeType": "text/plain", "text": "café"}), ensure_ascii=False)
    (tmp_path / "old.har").write_bytes(text.encode("cp1252"))
    [_], [remark] = replay(tmp_path / "old.har")
    assert "not UTF-8" in remark
