"""Writes probe files, and runs their probes in this process."""

import asyncio
import json
import threading
from contextlib import closing
from textwrap import dedent

import pytest

from tests.support.upstream import Upstream
from toolpulse.config import Settings
from toolpulse.monitor.live import Live
from toolpulse.monitor.monitor import open_monitor
from toolpulse.probe_runs import CheckResult, ProbeRun
from toolpulse.probes.definitions.loading import load
from toolpulse.probes.recording import record
from toolpulse.probes.runner import Runner
from toolpulse.store.sqlite import incidents
from toolpulse.store.state import connect

QUESTION = "What's the ARR for customer 4421?"


@pytest.fixture
def server():
    with Upstream() as server:
        yield server


def settings_in(folder, tools=None, **probes):
    quick = {"paths": [folder / "probes"], "retry_seconds": 0, "settle_seconds": 0}
    return Settings(data_dir=folder / "data", tools=tools or {}, probes=quick | probes)


def write(folder, content, name="support.yaml"):
    """`content` is text, or a mapping to be written as JSON, which is YAML too."""
    (folder / "probes").mkdir(exist_ok=True)
    file = folder / "probes" / name
    file.write_text(dedent(content) if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return file


def agent_file(url="http://127.0.0.1:1", expect=None, **shared):
    http = {"url": f"{url}/chat", "body": {"message": "{{question}}"}}
    probe = {"name": "arr", "ask": QUESTION, "expect": expect or {"contains": "ARR"}}
    return {"agent": "support", "http": http, "probes": [probe]} | shared


def probe_of(folder, content, settings=None, **variables):
    [probe] = load([write(folder, content)], settings or settings_in(folder), variables).checked()
    return probe


def run_probe(folder, content, settings=None, **variables):
    settings = settings or settings_in(folder)
    return asyncio.run(Runner(settings).run(probe_of(folder, content, settings, **variables)))


def in_turn(*replies):
    """A route that gives each reply once, and then the last again. A number is a status."""
    waiting = list(replies)

    def route(call):
        reply = waiting.pop(0) if waiting[1:] else waiting[0]
        if callable(reply):
            return reply(call)
        return call.reply("no", reply) if isinstance(reply, int) else call.reply(reply)

    return route


def never_answer(call):
    call.rfile.read(1)  # until the client hangs up


def completion(content=None, **message):
    usage = {"prompt_tokens": 170, "completion_tokens": 20}
    return {"choices": [{"message": {"role": "assistant", "content": content, **message}}], "usage": usage}


def a_run(probe, outcome, time, check="contains", **attributes):
    checks = [CheckResult(check, outcome, "this", "that")] if outcome in ("passed", "failed") else []
    usual = {"attempts": [outcome], "checks": checks, "summary": "expected this, but that"}
    return ProbeRun(
        id=f"{probe.name}{time}",
        time=time,
        probe=probe.name,
        environment=probe.environment,
        agent=probe.definition.agent,
        outcome=outcome,
        **usual | attributes,
    )


def file_runs(settings, *runs):
    """Records each pair of a probe and its run, and lets the real monitor file what they state."""
    with closing(connect(settings.data_dir)) as db:
        for probe, run in runs:
            record(db, settings.data_dir, probe, run)
    return filed(settings)


def filed(settings):
    """All incidents, oldest first, once the monitor has read the spool."""
    stop = threading.Event()
    stop.set()
    with open_monitor(settings, sends=False) as monitor:
        Live(monitor).run(stop)
        return sorted(incidents.load_all(monitor.store.db), key=lambda each: each.opened_at)
