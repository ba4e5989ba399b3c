"""Tool-use checks, given what was and what could have been seen."""

import threading
import time
from contextlib import closing

import pytest

from tests.support.exchanges import decode_one, exchange
from tests.support.probing import agent_file, probe_of, run_probe, settings_in
from tests.support.waiting import wait_for
from toolpulse.capture.local import spool_writer
from toolpulse.monitor import live
from toolpulse.probes.checks.observed_calls import ObservedCall, ObservedCalls
from toolpulse.probes.checks.tool_use import check_tool_use
from toolpulse.probes.definitions.model import Expect
from toolpulse.store import state
from toolpulse.store.sqlite import counters, tools

CRM, MAIL = ObservedCall("crm/lookup", "sdk", "support"), ObservedCall("mail", "sdk", "support")
KNOWN = {"earlier": [CRM], "fresh": True}
USES, NEVER, ORDER = {"uses": "lookup"}, {"never_uses": "mail"}, {"in_order": ["lookup", "mail"]}


@pytest.mark.parametrize(
    ("expect", "observed", "verdict"),
    [
        (USES, ObservedCalls(traced=[CRM]), "passed"),
        ({"uses": "crm/*"}, ObservedCalls(traced=[CRM]), "passed"),
        (USES, ObservedCalls(**KNOWN), "failed"),
        (USES, ObservedCalls(earlier=[CRM]), "failed"),
        (USES, ObservedCalls(traced=[MAIL], known=[CRM.tool]), "failed"),
        (USES, ObservedCalls(others=[CRM._replace(agent="sales")], **KNOWN), "failed"),
        (USES, ObservedCalls(), "unknown"),
        (USES, ObservedCalls(traced=[MAIL]), "unknown"),  # perhaps a misspelt name
        (USES, ObservedCalls(others=[CRM], **KNOWN), "unknown"),  # perhaps a dropped trace
        (USES, ObservedCalls(earlier=[CRM._replace(source="mcp")]), "unknown"),  # the proxy is down
        (USES, ObservedCalls(why_unseen="the bypass is on", **KNOWN), "unknown"),
        (NEVER, ObservedCalls(traced=[CRM]), "passed"),
        (NEVER, ObservedCalls(**KNOWN), "passed"),
        (NEVER, ObservedCalls(traced=[MAIL], why_unseen="calls were dropped"), "failed"),
        (NEVER, ObservedCalls(), "unknown"),
        (NEVER, ObservedCalls(earlier=[CRM]), "unknown"),  # too long ago to vouch for today
        (NEVER, ObservedCalls(traced=[CRM], others=[MAIL]), "unknown"),
        (NEVER, ObservedCalls(traced=[CRM], why_unseen="calls were dropped"), "unknown"),
        (ORDER, ObservedCalls(traced=[MAIL, CRM, CRM, MAIL]), "passed"),
        (ORDER, ObservedCalls(traced=[MAIL, CRM]), "failed"),
        (ORDER, ObservedCalls(traced=[MAIL, CRM], why_unseen="calls were dropped"), "unknown"),
    ],
)
def test_what_could_not_be_seen_is_unknown(expect, observed, verdict):
    [result] = check_tool_use(Expect(**expect), observed.calls, observed.doubt)
    assert result.verdict == verdict


@pytest.mark.parametrize("expect", [USES, NEVER])
def test_without_a_monitor_tool_use_never_passes(tmp_path, server, expect):
    run = run_probe(tmp_path, agent_file(server.url, expect))
    assert run.outcome == "unknown"
    assert "no monitor is running" in run.summary


def test_only_a_probes_trace_marks_a_call(tmp_path):
    trace = probe_of(tmp_path, agent_file()).new_trace_id()
    assert [decode_one(exchange(trace_id=each)).probe for each in (trace, "a" * 32)] == [True, False]


def test_tool_use_is_read_from_what_the_monitor_stores(tmp_path, server):
    settings, stop, plan = settings_in(tmp_path), threading.Event(), ["lookup", "mail"]

    def agent(call):
        trace = call.headers["traceparent"].split("-")[1]
        for tool in plan:
            record = exchange(tool=tool, trace_id=trace, time=time.time(), id=trace + tool)
            spool_writer(settings.data_dir).append(record)
        spool_writer(settings.data_dir).flush()
        call.reply("done")

    server.default = agent
    with closing(state.connect(settings.data_dir)) as db:
        (monitor := threading.Thread(target=live.serve, args=(settings, stop))).start()
        try:
            wait_for(lambda: counters.read_gauges(db).get("heartbeat"))
            run = run_probe(tmp_path, agent_file(server.url, ORDER | {"never_uses": "refund"}))
            assert (run.outcome, run.tools) == ("passed", plan)
            plan.clear()
            run = run_probe(tmp_path, agent_file(server.url, NEVER))
            assert (run.outcome, run.summary) == (
                "unknown",
                "expected no call to `mail`, but the proxy is not running",
            )
        finally:
            stop.set()
            monitor.join()
        assert tools.load_all(db) == []
