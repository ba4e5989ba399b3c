import gzip

from mitmproxy import io
from mitmproxy.test import tflow

from tests.support.exchanges import new_decoder, replay
from toolpulse.calls import UNKNOWN


def dump(path, *flows):
    with path.open("wb") as file:
        writer = io.FlowWriter(file)
        for flow in flows:
            writer.add(flow)
    return path


def test_flows_become_calls(tmp_path):
    answered, failed, streamed = tflow.tflow(resp=True), tflow.tflow(err=True), tflow.tflow(resp=True)
    answered.request.url = "https://api.example/users/17?password=hunter2"
    answered.request.headers["X-ToolPulse-Session"] = "s-1"
    answered.response.content = b'{"a": 1}'
    answered.response.encode("br")
    streamed.response.raw_content = None
    decoder = new_decoder()
    path = dump(tmp_path / "flows", answered, failed, tflow.ttcpflow(), streamed)
    (first, second, third), problems = replay(path, decoder=decoder)
    assert not problems
    assert (first.tool, first.session, first.response) == ("GET api.example/users/{id}", "s-1", {"a": 1})
    assert (first.source, first.duration_ms) == ("mitmproxy", 3000)
    assert "hunter2" not in repr(first)
    assert (second.status, second.error) == (None, "connection_failed")
    assert (third.response, third.skipped) == (UNKNOWN, "not_recorded")
    assert decoder.take_counts()["dropped", "not_http"] == 1


def test_a_gzipped_dump_that_was_cut_short_loads_up_to_the_cut(tmp_path):
    path = dump(tmp_path / "flows", tflow.tflow(resp=True), tflow.tflow(resp=True))
    whole, _ = replay(path)
    path.write_bytes(gzip.compress(path.read_bytes()[:-50]))
    calls, (problem,) = replay(path)
    assert calls == whole[:1]
    assert "cut short" in problem
